"""A history on a scale where equal ratios are equal distances, and robust summaries of parts of it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

Floats = NDArray[np.float64]

RESOLUTION = 1e-9  # closer values are equal, so that rounding error is never taken for a signal
_MAD_TO_DEVIATION = 1.4826
_ZERO_DISTANCE = 12.0  # zero has no logarithm: it lies this far below the smallest other value
_STRAY_SHARE = 0.02  # so few values of the other sign are taken for faults, not for the metric's range


@dataclass(frozen=True)
class History:
    indexes: NDArray[np.intp]  # in the input, which may have gaps
    values: Floats
    logs: Floats  # rising with the values; logarithms of them, up to a constant, away from zero
    straddles_zero: bool  # if so, ratios mean little


def as_history(values: ArrayLike) -> History:
    given = np.asarray(values, dtype=np.float64)
    if given.ndim != 1:
        raise ValueError("a history has one value for each commit")
    indexes = np.flatnonzero(np.isfinite(given))
    present = given[indexes]
    rarer_sign = min(int((present > 0).sum()), int((present < 0).sum()))
    straddles_zero = rarer_sign > _STRAY_SHARE * len(present)
    logs = np.rint(_logs(present, straddles_zero) / RESOLUTION) * RESOLUTION
    return History(indexes, present, logs, straddles_zero)


def _logs(values: Floats, straddles_zero: bool) -> Floats:
    if not values.any():
        return values
    if values.min() > 0:
        return np.log(values) - math.log(values[0])
    nonzero = values != 0
    sizes = np.log(np.abs(values[nonzero]))
    # Noise that straddles zero is additive, so there the scale is linear up to a typical value.
    unit = median(sizes) if straddles_zero else sizes.min() - _ZERO_DISTANCE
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
    return max(_MAD_TO_DEVIATION * median(np.abs(residuals)), RESOLUTION)


def ranks(values: Floats) -> NDArray[np.intp]:
    """Twice each value's rank from zero, so that ties can share theirs as a whole number."""
    order = values.argsort()
    ordered = values[order]
    doubled = np.empty(len(values), dtype=np.intp)
    doubled[order] = ordered.searchsorted(ordered, "left") + ordered.searchsorted(ordered, "right") - 1
    return doubled


def normal_scores(values: Floats) -> Floats:
    """Centred normal quantiles in the values' order, so that no tail or mode weighs more than its rank."""
    scores: Floats = ndtri((ranks(values) + 1) / (2 * len(values)))
    scores -= scores.sum() / len(values)
    return scores


def running_sums(values: Floats) -> Floats:
    """Element i is the sum of values[:i]."""
    sums = np.zeros(len(values) + 1)
    values.cumsum(out=sums[1:])
    return sums
