"""Least-squares fits of a ramp (flat, then sloping, then flat), to tell a slide from a step.

A ramp leaves the old level at `start` and is at the new one from `end` on, so `start == end` is a step.
A lead is twice the logarithm of the ratio between two fits' likelihoods.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perfwatch.analysis.history.contrast import inflation
from perfwatch.analysis.history.levels import RESOLUTION, Floats, deviation, median, running_sums

SHORTEST_RAMP = 6  # commits; a quicker move is a step, though several commits may share the blame
_SHORTEST_OPEN_RAMP = 4  # one that is still under way may yet grow long
_AGE_PER_WIDTH = 5  # a move spread over a few commits is a step once it has lain still this much longer
_CLIPPED_AT = 2.0  # deviations beyond both levels, so that spikes decide nothing
_PARAMETERS = 3  # two levels and a place
_REACHES = np.array(sorted({round(1.35**power) - 1 for power in range(40)}))  # of ramps, from a step
_BEND_COST = 4.0  # in lead; or noise would shave the ends off a slide that fills the history
_GRID = 32  # starts and ends tried in each pass of a search


@dataclass(frozen=True)
class Ramp:
    start: int
    end: int
    level: float  # before the start
    size: float
    lead: float  # over the best step


def abruptness(logs: Floats, index: int) -> tuple[float, float]:
    """The lead of a step at `index` over ramps that may go on beyond either end of `logs`, then over all."""
    count = len(logs)
    clipped = _clipped(logs[:index], logs[index:])
    starts = np.append(index - _REACHES[: _REACHES.searchsorted(index - 1)], 1)[:, None]
    ends = np.append(index + _REACHES[: _REACHES.searchsorted(count - 1 - index)], count - 1)
    misfits, widths = _misfits(clipped, starts, ends), ends - starts + 1

    step = misfits[widths < min(2 + (count - index) // _AGE_PER_WIDTH, SHORTEST_RAMP)].min()
    is_open = ((starts == 1) | (ends == count - 1)) & (widths >= _SHORTEST_OPEN_RAMP)
    open_ramp = misfits[is_open].min()
    any_ramp = misfits[is_open | (widths >= SHORTEST_RAMP)].min()
    return _lead(step, open_ramp, count), _lead(step, any_ramp, count)


def stairs_lead(*stretches: Floats) -> float:
    """The lead of a level for each stretch over one ramp through them all."""
    clipped = _clipped(*stretches)
    count = len(clipped)
    edges = np.cumsum([len(stretch) for stretch in stretches[:-1]])
    starts = np.linspace(1, edges[0], _GRID // 2).astype(np.intp)[:, None]
    ends = np.linspace(edges[-1], count - 1, _GRID // 2).astype(np.intp)
    ramp = _misfits(clipped, starts, ends).min()
    return _lead(sum(float(part.var()) * len(part) for part in np.split(clipped, edges)), ramp, count)


def fit_ramp(logs: Floats) -> Ramp:
    """The best ramp of any width, sought on ever finer grids."""
    count = len(logs)
    start, end, reach = count // 2, count // 2, count // 2
    while reach:
        spacing = -(-2 * reach // _GRID)
        offsets = spacing * np.arange(-_GRID // 2, _GRID // 2 + 1)
        starts = (start + offsets).clip(1, count - 1)[:, None]
        ends = np.maximum((end + offsets).clip(1, count - 1), starts)
        bends = (starts > 1).astype(int) + (ends < count - 1)
        costs = _misfits(logs, starts, ends) * (1 + _BEND_COST * bends / count)
        row, column = divmod(int(costs.argmin()), len(offsets))
        start, end = int(starts[row, 0]), int(ends[row, column])
        reach = 2 * spacing if spacing > 1 else 0

    shape = ramp_shape(np.arange(count), start, end)
    centred = shape - shape.mean()
    size = float(centred @ logs / (centred @ centred))
    level = float(logs.mean() - size * shape.mean())
    if end - start + 1 < SHORTEST_RAMP:
        return Ramp(start, end, level, size, lead=0.0)
    residuals, places = logs - level - size * shape, np.arange(1, count)
    lead = _lead(float(residuals @ residuals), _misfits(logs, places, places).min(), count)
    return Ramp(start, end, level, size, lead / inflation(np.rint(residuals / RESOLUTION)))


def ramp_shape(commits: NDArray[np.intp], start: int, end: int) -> Floats:
    """From 0 before `start` to 1 at `end`."""
    return ((commits - start + 1) / (end - start + 1)).clip(0, 1)


def _clipped(*stretches: Floats) -> Floats:
    levels = np.array([median(stretch) for stretch in stretches])
    margins = _CLIPPED_AT * np.array(
        [deviation(s - level) for s, level in zip(stretches, levels, strict=True)]
    )
    return np.concatenate(stretches).clip(min(levels - margins), max(levels + margins))


def _misfits(logs: Floats, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> Floats:
    """The sum of squares that each ramp leaves unexplained."""
    count = len(logs)
    centred = logs - logs.sum() / count
    # A ramp is the mean of the steps at start..end, so running sums of running sums give all fits at once.
    twice = running_sums(running_sums(centred))
    width = ends - starts + 1.0
    covariance = (twice[ends + 1] - twice[starts]) / width
    total = count - (starts + ends) / 2
    squares = count - ends + (width - 1) * (2 * width - 1) / (6 * width)
    misfits: Floats = centred @ centred - covariance**2 / (squares - total**2 / count)
    return misfits


def _lead(misfit: float, rival: float, count: int) -> float:
    return (count - _PARAMETERS) * math.log(max(rival, RESOLUTION**2) / max(misfit, RESOLUTION**2))
