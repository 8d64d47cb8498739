"""When a case has warmed up. Apart from timing, so that it can be tested with plain numbers."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

STILL_FALLING = 0.01


def is_steady(times: Sequence[float]) -> bool:
    """True once the latest third of the turns is no quicker than the third before it.

    Noise passes within a few turns. Compilers, caches and rising clocks do not.
    """
    third = max(1, len(times) // 3)
    if len(times) < 2 * third:
        return False
    return median(times[-third:]) >= (1 - STILL_FALLING) * median(times[-2 * third : -third])
