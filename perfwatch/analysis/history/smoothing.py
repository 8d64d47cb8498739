"""A history's level with the noise taken out."""

import math

import numpy as np

from perfwatch.analysis.history.levels import RESOLUTION, Floats, deviation, running_sums

_REACH = 3  # neighbours on each side: enough to outvote three spikes in a row
MEDIAN_WIDTH = 2 * _REACH + 1
_SPIKE_DEVIATIONS = 3.0
_SLOPE_ALLOWANCE = 1.5


def running_medians(logs: Floats) -> Floats:
    """Element i is the median of logs[i : i + MEDIAN_WIDTH]."""
    windows = logs[np.arange(len(logs) - MEDIAN_WIDTH + 1)[:, None] + np.arange(MEDIAN_WIDTH)]
    return np.sort(windows)[:, _REACH]


def running_levels(medians: Floats, width: int) -> Floats:
    """Element i is the mean of medians[i : i + width]."""
    sums = running_sums(medians)
    return (sums[width:] - sums[:-width]) / width


def without_spikes(logs: Floats) -> Floats:
    """Hampel's filter: a value far from the median of its neighbours is replaced by that median."""
    padded = np.pad(running_medians(logs), 3 * _REACH, mode="edge")
    local = padded[2 * _REACH : -2 * _REACH]
    # The first and last values of a slide lie far from their neighbours' median, yet are no spikes.
    movement = np.abs(padded[4 * _REACH :] - padded[: -4 * _REACH])
    noise = deviation(np.diff(logs)) / math.sqrt(2)
    allowed = _SPIKE_DEVIATIONS * noise + _SLOPE_ALLOWANCE * movement + RESOLUTION
    return np.where(np.abs(logs - local) > allowed, local, logs)
