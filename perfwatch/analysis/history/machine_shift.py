"""Whether an old commit, measured again, shows that the machine has changed."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

SHIFTED_SHARE = 0.5
USUAL_QUANTILE = 0.95


def has_shifted(processes: Sequence[float], past: Sequence[float], expected: float) -> bool:
    """`past` is its series up to and including its own earlier result.

    It must surely have come half the way to `expected`, and further than the series used to go: the end of
    a spike or of a fast spell is no change.
    """
    if len(processes) < 2 or expected == past[-1]:
        return False
    sign = math.copysign(1, expected - past[-1])
    error = float(np.std(processes, ddof=1)) / math.sqrt(len(processes))
    least = sign * float(np.mean(processes)) - float(stdtrit(len(processes) - 1, 0.975)) * error
    half_way = sign * (past[-1] + SHIFTED_SHARE * (expected - past[-1]))
    return least > max(half_way, float(np.quantile(sign * np.array(past), USUAL_QUANTILE, method="higher")))
