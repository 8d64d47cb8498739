"""A history on a scale where equal ratios are equal distances, and robust summaries of parts of it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RESOLUTION = 1e-9  # closer values are equal, so that rounding error is never taken for a signal
MAD_TO_DEVIATION = 1.4826
_ZERO_DISTANCE = 7.0  # zero has no logarithm: it lies this far below the smallest other value
_STRAY_SHARE = 0.02  # so few values of the other sign are taken for faults, not for the metric's range


@dataclass(frozen=True)
class History:
    indexes: NDArray[np.intp]  # in the input, which may have gaps
    values: Floats
    logs: Floats  # rising with the values; logarithms of them, up to a constant, away from zero


def as_history(values: ArrayLike) -> History:
    given = np.asarray(values, dtype=np.float64)
    if given.ndim != 1:
        raise ValueError("a history has one value for each commit")
    indexes = np.flatnonzero(np.isfinite(given))
    present = given[indexes]
    return History(indexes, present, np.rint(_logs(present) / RESOLUTION) * RESOLUTION)


def _logs(values: Floats) -> Floats:
    if not values.any():
        return values
    if values.min() > 0:
        return np.log(values) - math.log(values[0])
    nonzero = values != 0
    sizes = np.log(np.abs(values[nonzero]))
    both_signs = min((values > 0).mean(), (values < 0).mean()) > _STRAY_SHARE
    # Noise that straddles zero is additive, so there the scale is linear up to a typical value.
    unit = median(sizes) if both_signs else sizes.min() - _ZERO_DISTANCE
    logs = np.zeros(len(values))
    logs[nonzero] = np.sign(values[nonzero]) * np.logaddexp(0, sizes - unit)
    return logs


def median(values: Floats) -> float:
    """Several times faster than NumPy's on short arrays."""
    return middle(np.sort(values))


def middle(ordered: Floats) -> float:
    return float(ordered[(len(ordered) - 1) // 2]) / 2 + float(ordered[len(ordered) // 2]) / 2


def deviation(residuals: Floats) -> float:
    """The standard deviation of the noise's core, whatever its tails."""
    return max(MAD_TO_DEVIATION * median(np.abs(residuals)), RESOLUTION)


def ranks(values: Floats) -> NDArray[np.intp]:
    """Twice each value's rank from zero, so that ties can share theirs as a whole number."""
    order = values.argsort()
    ordered = values[order]
    doubled = np.empty(len(values), dtype=np.intp)
    doubled[order] = ordered.searchsorted(ordered, "left") + ordered.searchsorted(ordered, "right") - 1
    return doubled


def running_sums(values: Floats) -> Floats:
    """Element i is the sum of values[:i]."""
    sums = np.zeros(len(values) + 1)
    values.cumsum(out=sums[1:])
    return sums


def relative_change(before: float, after: float) -> float | None:
    if before == 0 or not 0 < after / before < math.inf:
        return None
    return after / before - 1
