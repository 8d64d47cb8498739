"""How surely two neighbouring stretches of a history lie at different levels."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from perfwatch.analysis.history.levels import Floats, deviation, middle, ranks

SHORTEST_STRETCH = 4  # up to three odd values in a row are spikes
CONTEXT = 300  # commits on each side; more would add time and little power

# Ranks cannot tell a shove from a nudge, so in a short history they are never sure. A shift of this many
# deviations is conclusive, provided that the longer stretch hardly ever visits the other's level.
_CLEAR_DEVIATIONS = 7.0
_CLEAR_EVIDENCE = 15.0
_STRAYS_IN_LONGER = 0.08
_STRAYS_IN_SHORTER = 0.25

_CUT_PENALTY = 1.5  # for having tried every cut
_NORMAL_TAIL = 1.5  # what z² ÷ 2 leaves out of the logarithm of a normal tail
_CORRELATION_DOUBT = 4.0  # divided by the count: few values understate their correlation
_LARGEST_CORRELATION = 0.9
_LOG_FACTORIALS = gammaln(np.arange(2 * CONTEXT + 1) + 1.0)


def evidence(before: Floats, after: Floats) -> float:
    """Roughly minus the logarithm of the chance that noise alone sets them so far apart."""
    before, after = before[-CONTEXT:], after[:CONTEXT]
    shorter, longer = (np.sort(side) for side in sorted((before, after), key=len))
    distance = middle(shorter) - middle(longer)
    halfway = middle(longer) + distance / 2
    strays_in_shorter = np.count_nonzero((shorter - halfway) * distance <= 0)
    if len(shorter) < 2 * SHORTEST_STRETCH and len(shorter) - strays_in_shorter < SHORTEST_STRETCH:
        return 0.0
    ranked = _ranked_evidence(shorter, longer) / inflation(before, after)
    if ranked >= _CLEAR_EVIDENCE:
        return ranked
    is_clear = (
        strays_in_shorter <= _STRAYS_IN_SHORTER * len(shorter)
        and np.count_nonzero((longer - halfway) * distance >= 0) <= _STRAYS_IN_LONGER * len(longer)
        and abs(distance)
        > _CLEAR_DEVIATIONS * deviation(np.concatenate((shorter - middle(shorter), longer - middle(longer))))
    )
    return _CLEAR_EVIDENCE if is_clear else ranked


def inflation(*stretches: Floats) -> float:
    """How many commits are worth one independent observation, given that neighbours share their luck."""
    lagged = total = 0.0
    for side in stretches:
        centred = (ranks(side) + 1) / len(side) - 1
        lagged += float(centred[1:] @ centred[:-1])
        total += float(centred @ centred)
    if not total:
        return 1.0
    correlation = lagged / total + _CORRELATION_DOUBT / sum(map(len, stretches))
    correlation = min(max(correlation, 0.0), _LARGEST_CORRELATION)
    return (1 + correlation) / (1 - correlation)


def _ranked_evidence(shorter: Floats, longer: Floats) -> float:
    """The stronger of two tests on sorted values, neither of which assumes a shape for the noise."""
    m, n = len(shorter), len(longer)
    under, not_over = longer.searchsorted(shorter, "left"), longer.searchsorted(shorter, "right")
    # Mann and Whitney's is the keener for a small shift between long stretches.
    lead = int((under + not_over).sum()) - m * n
    by_sum = lead**2 / (2 * m * n * (m + n + 1) / 3) + _NORMAL_TAIL

    # Fisher's, at the value that best parts the two, is the keener for a short stretch and for modes.
    if lead > 0:
        of_longer, of_shorter = n - under, m - shorter.searchsorted(shorter, "left")
    else:
        of_longer, of_shorter = not_over, shorter.searchsorted(shorter, "right")
    surprises = _log_ways(m + n, of_longer + of_shorter) - _log_ways(n, of_longer) - _log_ways(m, of_shorter)
    return max(by_sum, float(surprises.max()) - _CUT_PENALTY)


def _log_ways(total: int, chosen: NDArray[np.intp]) -> Floats:
    ways: Floats = _LOG_FACTORIALS[total] - _LOG_FACTORIALS[chosen] - _LOG_FACTORIALS[total - chosen]
    return ways
