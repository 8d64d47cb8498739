"""Steps that dwarf every other move near them. They need no level stretch on either side."""

import numpy as np

from perfwatch.analysis.history.contrast import SHORTEST_STRETCH
from perfwatch.analysis.history.levels import RESOLUTION, Floats

# Gaps are measured in the root mean square of the moves between commits, which grows with spikes and
# with a second mode as well as with ordinary noise.
_CANDIDATE_GAP = 3.0  # against the moves inside the two short stretches
_LEAP_GAP = 4.5  # against the moves in the context, other candidates left out
_CONTEXT = 50  # commits on each side: enough to meet a second mode


def find_leaps(logs: Floats) -> list[int]:
    """The first index after each leap."""
    span = SHORTEST_STRETCH
    if len(logs) < 2 * span:
        return []
    windows = np.array([logs[offset : len(logs) - span + 1 + offset] for offset in range(span)])
    lows, highs = windows.min(axis=0), windows.max(axis=0)
    gaps = np.maximum(lows[span:] - highs[:-span], lows[:-span] - highs[span:])
    inner = ((windows[1:] - windows[:-1]) ** 2).mean(axis=0)
    inner_move = np.sqrt((inner[span:] + inner[:-span]) / 2)
    candidates = span + np.flatnonzero(gaps > _CANDIDATE_GAP * (inner_move + RESOLUTION))

    squares = (logs[1:] - logs[:-1]) ** 2
    is_noise = np.ones(len(squares), dtype=bool)
    is_noise[candidates - 1] = False
    leaps = []
    for index in candidates.tolist():
        near = slice(max(index - _CONTEXT, 0), index + _CONTEXT)
        if gaps[index - span] > _LEAP_GAP * np.sqrt(squares[near][is_noise[near]].mean()):
            leaps.append(index)
    return leaps


def commits_after_leap(logs: Floats) -> int:
    """How many of the latest commits have leapt away, while too few to make a stretch.

    Counted with the stretch before them, the first commits of a revert would unsettle its step.
    """
    for count in range(min(SHORTEST_STRETCH - 1, len(logs) - SHORTEST_STRETCH), 0, -1):
        before, latest = logs[-count - SHORTEST_STRETCH : -count], logs[-count:]
        gap = max(latest.min() - before.max(), before.min() - latest.max())
        if gap > _CANDIDATE_GAP * (np.sqrt((np.diff(before) ** 2).mean()) + RESOLUTION):
            return count
    return 0
