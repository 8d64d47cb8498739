"""Where a step between two stretches lies, and how large it is, each with its doubt."""

import math
from typing import NamedTuple

import numpy as np

from perfwatch.analysis.history.levels import RESOLUTION, Floats, deviation, median

_NORMAL_95 = 1.96
_MOST_QUANTILES = 64  # stand for a longer stretch, whose pairs would be too many
_SHORTEST_REACH, _LONGEST_REACH = 32, 160  # commits searched on each side
_REACH_PER_VARIANCE = 30  # doubt about the place grows as (noise ÷ step)²
_GAP_QUANTILE = 0.3  # of the distances between neighbours: low enough to lie within one mode
_BANDWIDTH_PER_GAP = 2.5
_BANDWIDTH_PER_STEP = 0.02  # the least, for values without noise
_NEAREST = 5  # commits that stand for a sliding stretch
_SLID_MOVES = 1.0  # typical moves between commits, by which all of them miss the stretch's level
_MOVES_CONTEXT = 30  # commits that say what a typical move is
_SUREST_POINT = 8.0  # log odds; any one value may be a spike
_LEFT_OUT = 0.01  # of the probability, at each end of the plausible range


class Place(NamedTuple):
    """The first commit of a new level."""

    earliest: int
    likeliest: int
    latest: int


def shift(before: Floats, after: Floats, inflation: float = 1.0) -> tuple[float, float, float]:
    """Hodges and Lehmann's estimate, and its 95% interval.

    A difference of medians would leap whenever one median moved to the other of two modes.
    """
    distances = np.sort(_thinned(after)[:, None] - _thinned(before), axis=None)
    n, m = len(before), len(after)
    margin = _NORMAL_95 * math.sqrt(inflation * (n + m + 1) / (12 * n * m))
    outside = int(max(0.5 - margin, 0) * (len(distances) - 1))
    centre = (distances[(len(distances) - 1) // 2] + distances[len(distances) // 2]) / 2
    return float(centre), float(distances[outside]), float(distances[-1 - outside])


def _thinned(values: Floats) -> Floats:
    if len(values) <= _MOST_QUANTILES:
        return values
    return np.sort(values)[np.arange(1, 2 * _MOST_QUANTILES, 2) * len(values) // (2 * _MOST_QUANTILES)]


def level_commits(outwards: Floats) -> int:
    """How many commits beside a step show its level there: all of them, unless they slide away from it."""
    if len(outwards) < 2 * _NEAREST:
        return len(outwards)
    nearest, level = outwards[:_NEAREST], median(outwards)
    distance = max(nearest.min() - level, level - nearest.max())
    moves = np.diff(outwards[:_MOVES_CONTEXT])
    has_slid = distance > _SLID_MOVES * math.sqrt(moves @ moves / len(moves))
    return _NEAREST if has_slid else len(outwards)


def locate(logs: Floats, start: int, index: int, end: int, inflation: float) -> Place:
    """Weighs each place near `index` by its likelihood under the noise's own distribution."""
    size = shift(logs[start:index], logs[index:end])[0]
    flat = np.concatenate((logs[start:index], logs[index:end] - size))
    noise = deviation(flat - median(flat)) / max(abs(size), RESOLUTION)
    reach = int(min(max(_REACH_PER_VARIANCE * inflation * noise**2, _SHORTEST_REACH), _LONGEST_REACH))
    first, last = max(index - reach, start), min(index + reach, end)
    near, flat = logs[first:last], flat[first - start : last - start]

    gaps = np.sort(np.abs(flat[1:] - flat[:-1]))
    typical_gap = gaps[int(_GAP_QUANTILE * len(gaps))]
    bandwidth = max(_BANDWIDTH_PER_GAP * typical_gap, _BANDWIDTH_PER_STEP * abs(size), RESOLUTION)
    odds_of_old = np.log(_density(near, flat, bandwidth) / _density(near - size, flat, bandwidth))
    fits = odds_of_old.clip(-_SUREST_POINT, _SUREST_POINT).cumsum()[:-1]
    likeliest = int(fits.argmax())
    chances = np.exp((fits - fits[likeliest]) / inflation).cumsum()
    earliest, latest = chances.searchsorted((_LEFT_OUT * chances[-1], (1 - _LEFT_OUT) * chances[-1])).tolist()
    return Place(*(first + 1 + at for at in (min(earliest, likeliest), likeliest, max(latest, likeliest))))


def _density(values: Floats, sample: Floats, bandwidth: float) -> Floats:
    """Up to a factor, with a heavy-tailed kernel. No value vouches for itself."""
    kernel = 1 / (1 + ((values / bandwidth)[:, None] - sample / bandwidth) ** 2)
    kernel.flat[:: len(sample) + 1] = 0
    return np.asarray(np.einsum("ij,ij->i", kernel, kernel))
