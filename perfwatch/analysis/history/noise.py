"""How far a series scatters from commit to commit, whatever steps it has."""

import math
import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from perfwatch.analysis.history.levels import Floats

FEWEST_VALUES = 6
NOISE_COMMITS = 100  # how far back a series' present noise is read from
LEVEL_WIDTH = 31  # commits
BAND_DEVIATIONS = 2
_MEDIAN_MOVE = math.sqrt(2) * statistics.NormalDist().inv_cdf(0.75)  # between two values, in deviations


def relative_noise(values: Sequence[float]) -> float | None:
    """The standard deviation of the logarithms. None of too few values, or of any that is not positive."""
    if len(values) < FEWEST_VALUES or min(values) <= 0:
        return None
    return statistics.median(abs(b - a) for a, b in pairwise(map(math.log, values))) / _MEDIAN_MOVE


def noise_band(values: Floats, starts: Iterable[int]) -> tuple[Floats, Floats] | None:
    """Where about 95% of the values should lie. A new level begins at each index in `starts`."""
    if len(values) < FEWEST_VALUES:
        return None
    stretches = np.split(values, sorted({start for start in starts if 0 < start < len(values)}))
    usual = relative_noise(values.tolist())
    levels, widths = [], []
    for stretch in stretches:
        if len(stretch) > LEVEL_WIDTH:
            level = median_filter(stretch, LEVEL_WIDTH, mode="reflect")
        else:
            level = np.full(len(stretch), np.median(stretch))
        # A short stretch says little of its own noise.
        if usual is not None and len(stretch) <= LEVEL_WIDTH:
            deviation = usual * level
        else:
            moves = np.abs(np.diff(stretch if len(stretch) > LEVEL_WIDTH else values))
            deviation = np.full(len(stretch), np.median(moves) / _MEDIAN_MOVE)
        levels.append(level)
        widths.append(BAND_DEVIATIONS * deviation)
    middle, width = np.concatenate(levels), np.concatenate(widths)
    return middle - width, middle + width
