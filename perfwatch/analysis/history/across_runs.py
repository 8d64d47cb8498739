"""How far two commits differ, when they were measured at different times."""

import math
from typing import NamedTuple

from perfwatch.analysis.difference import Difference

# A median move between commits tells about as much as this share of their number would as a variance.
_MEDIAN_EFFICIENCY = 0.37
_ERROR_OF_A_MEDIAN = math.sqrt(math.pi / 2)  # in those of a mean


class Summary(NamedTuple):
    value: float  # the median of the trials
    spread: float | None
    trials: int


def difference_apart(base: Summary, head: Summary, noise: float | None, noise_from: int) -> Difference:
    """Trials of one run share the machine's state, so their spread can be far less than that between runs.

    The error is the larger of what the trials show, and the series' `noise` over `noise_from` commits.
    Without that noise there is none.
    """
    if base.value <= 0 or head.value <= 0:
        return Difference(base.value, head.value, head.value - base.value, False, None, 0)
    errors = [] if noise is None else [(math.sqrt(2) * noise, _MEDIAN_EFFICIENCY * (noise_from - 1))]
    if errors and base.spread and head.spread:
        within = ((side.spread or 0) / math.sqrt(side.trials) / side.value for side in (base, head))
        errors.append((_ERROR_OF_A_MEDIAN * math.hypot(*within), 2 * (min(base.trials, head.trials) - 1)))
    error, freedom = max(errors, default=(None, 0.0))
    return Difference(
        base.value, head.value, math.log(head.value) - math.log(base.value), True, error, freedom
    )
