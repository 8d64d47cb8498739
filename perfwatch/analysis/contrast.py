"""How surely two neighbouring stretches of a history lie at different levels."""

import numpy as np
from scipy.special import gammaln

from perfwatch.analysis.levels import Floats, deviation, middle, ranks

SHORTEST_STRETCH = 4  # up to three odd values in a row are spikes
CLEAR_DEVIATIONS = 7.0
CLEAR_EVIDENCE = 30.0
STRAY_SHARE = 0.08
CUT_PENALTY = 1.5  # for having tried every cut
RANK_BONUS = 1.5
CORRELATION_PRIOR = 10
CORRELATION_BIAS = 3.0
LARGEST_CORRELATION = 0.9


def evidence(before: Floats, after: Floats) -> float:
    """Roughly minus the logarithm of the chance that noise alone sets them so far apart."""
    low, high = np.sort(before), np.sort(after)
    if middle(low) > middle(high):
        before, after, low, high = -before, -after, -low[::-1], -high[::-1]
    distance = middle(high) - middle(low)
    halfway = middle(low) + distance / 2
    under, over = int(high.searchsorted(halfway, "right")), len(low) - int(low.searchsorted(halfway))
    if min(len(low) - over, len(high) - under) < SHORTEST_STRETCH:
        return 0.0
    residuals = np.concatenate((before - middle(low), after - middle(high)))
    ranked = max(_rank_sum_evidence(low, high), _cut_evidence(low, high)) / inflation(residuals)
    if over <= STRAY_SHARE * len(low) and under <= STRAY_SHARE * len(high):
        if distance > CLEAR_DEVIATIONS * deviation(residuals):
            return max(ranked, CLEAR_EVIDENCE)
    return ranked


def inflation(residuals: Floats) -> float:
    """How many commits are worth one independent observation, given that neighbours share their luck."""
    count = len(residuals)
    centred = ranks(residuals) - (count - 1.0)
    total = float(centred @ centred)
    if not total:
        return 1.0
    correlation = float(centred[1:] @ centred[:-1]) / total + CORRELATION_BIAS / count
    correlation = min(max(correlation, 0.0), LARGEST_CORRELATION)
    return (1 + correlation) / (1 - correlation)


def _rank_sum_evidence(low: Floats, high: Floats) -> float:
    """Mann and Whitney's test, which is the keener for a small shift between long stretches."""
    pairs = len(low) * len(high)
    wins = int((low.searchsorted(high, "left") + low.searchsorted(high, "right")).sum()) / 2
    return (wins - pairs / 2) ** 2 / (pairs * (len(low) + len(high) + 1) / 6) + RANK_BONUS


def _cut_evidence(low: Floats, high: Floats) -> float:
    """Fisher's exact test at the value that best parts them: the keener for short stretches and for modes."""
    n, m = len(low), len(high)
    if m <= n:
        low_above, high_above = n - low.searchsorted(high), m - high.searchsorted(high)
    else:
        low_above, high_above = n - low.searchsorted(low, "right"), m - high.searchsorted(low, "right")
    factorials = gammaln(np.arange(1.0, n + m + 2))
    above = low_above + high_above
    surprise = (
        factorials[low_above]
        + factorials[n - low_above]
        + factorials[high_above]
        + factorials[m - high_above]
        - factorials[above]
        - factorials[n + m - above]
    )
    return float(surprise.max() + factorials[n + m] - factorials[n] - factorials[m]) - CUT_PENALTY
