"""Where a series is past an absolute limit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

POINTS_TO_BREACH = 3
POINTS_TO_RECOVER = 3
POINTS_TO_RECOVER_NARROWLY = 20
CLEAR_MARGIN = 3  # typical differences between neighbours


class Breach(NamedTuple):
    start: int
    end: int | None  # the first value back within the limit, or None while it lasts


def find_breaches(values: Sequence[float], ceiling: float) -> list[Breach]:
    """It is harder to leave a breach than to enter one, so that noise at the limit raises one alert."""
    series = np.asarray(values, dtype=float)
    if len(series) < POINTS_TO_BREACH:
        return []
    margin = CLEAR_MARGIN * np.median(np.abs(np.diff(series)))
    starts = _starts_of_runs(series > ceiling, POINTS_TO_BREACH)
    ends = np.union1d(
        _starts_of_runs(series <= ceiling - margin, POINTS_TO_RECOVER),
        _starts_of_runs(series <= ceiling, POINTS_TO_RECOVER_NARROWLY),
    )
    breaches = []
    while len(starts):
        ends = ends[ends > starts[0]]
        breaches.append(Breach(int(starts[0]), int(ends[0]) if len(ends) else None))
        starts = starts[starts > ends[0]] if len(ends) else starts[:0]
    return breaches


def _starts_of_runs(holds: np.ndarray, length: int) -> np.ndarray:
    counts = np.concatenate([[0], np.cumsum(holds)])
    return np.flatnonzero(counts[length:] - counts[:-length] == length)
