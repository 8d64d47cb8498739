"""Moves from one measured commit to the next that are worth an experiment, however short the history."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

FEWEST_MOVES = 8  # with fewer, the spread between a run's processes stands for the noise
MOVES_CONTEXT = 50
# A high quantile, since a second mode leaves most moves small; not the highest, which real steps are among.
_USUAL_QUANTILE = 0.85
_USUAL_MOVES = 3.0
# Three standard errors of the difference between two medians of four, in deviations of one process.
_PROCESS_DEVIATIONS = 2.5
_RETURNED_SHARE = 0.5


class Jump(NamedTuple):
    at: int  # the index of the first value after it
    returns: bool  # it only undoes the jump just before, which may have been a spike


def find_jumps(
    values: Sequence[float], spreads: Sequence[float | None], threshold: float, proven: Collection[int] = ()
) -> list[Jump]:
    """Among the latest commits. `spreads` are the standard deviations between each one's processes.

    The moves to the `proven` indexes are no noise. Taken for it, a few would hide the next of their size.
    """
    start = max(0, len(values) - MOVES_CONTEXT - 1)
    recent = np.array(values[start:])
    if len(recent) < 2 or not (recent > 0).all():
        return []
    moves = np.diff(np.log(recent))
    known = [
        spread / value for value, spread in zip(recent, spreads[start:], strict=True) if spread is not None
    ]
    usual = np.array([move for at, move in enumerate(moves.tolist(), start + 1) if at not in proven])
    if len(usual) >= FEWEST_MOVES:
        # Noise goes both ways. Large moves that all go one way are steps, however many there are.
        both_ways = min(usual.max(), -usual.min())
        noise = _USUAL_MOVES * min(np.quantile(np.abs(usual), _USUAL_QUANTILE, method="lower"), both_ways)
    elif known:
        noise = _PROCESS_DEVIATIONS * float(np.median(known))
    else:
        return []
    jumps: list[Jump] = []
    for at in np.flatnonzero(np.abs(moves) > max(noise, math.log1p(threshold))).tolist():
        follows = bool(jumps) and jumps[-1] == Jump(start + at, returns=False)
        returns = follows and abs(moves[at] + moves[at - 1]) < _RETURNED_SHARE * abs(moves[at - 1])
        jumps.append(Jump(start + at + 1, bool(returns)))
    return jumps
