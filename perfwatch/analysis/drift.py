"""Slow movement that no step explains. docs/detection.md explains the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from perfwatch.analysis.changes import Change
from perfwatch.analysis.levels import as_history, deviation, median
from perfwatch.analysis.ramps import SHORTEST_RAMP, explained, shape

DEFAULT_LIMIT = 0.03


@dataclass(frozen=True)
class Drift:
    start: int  # about where the slide began
    index: int  # the first index at which it was conclusively past the limit
    before: float  # the anchor's level
    after: float  # the level that the slide has reached, with settled steps divided out
    change: float
    returned: int | None  # the index from which the actual level was back at the anchor's


def find_drifts(
    values: ArrayLike, changes: Sequence[Change], *, limit: float = DEFAULT_LIMIT, pinned: bool = False
) -> list[Drift]:
    history = as_history(values)
    count = len(history.values)
    if count < 2 * SHORTEST_RAMP or history.values.min() <= 0:
        return []
    logs = np.log(history.values)
    for change in changes:
        if change.settled and change.change is not None:
            logs[history.indexes >= change.index] -= math.log1p(change.change)
    grid = np.unique(np.linspace(1, count - 1, 100).astype(np.intp))
    starts, ends = (grid[i] for i in np.triu_indices(len(grid)))
    best = explained(logs, starts, ends).argmax()
    start, end = int(starts[best]), int(ends[best])
    ramp = shape(count, start, end)
    size, level = np.polyfit(ramp, logs, 1)
    past = abs(size) * ramp > math.log1p(limit) + 3 * deviation(np.diff(logs) - median(np.diff(logs)))
    if end - start < SHORTEST_RAMP or not past.any():
        return []
    at = history.indexes
    return [
        Drift(
            int(at[start]),
            int(at[past.argmax()]),
            math.exp(level),
            math.exp(level + size),
            math.expm1(size),
            None,
        )
    ]
