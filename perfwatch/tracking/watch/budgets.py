"""Which series a budget applies to."""

import re

from perfwatch.analysis.cost.tokens import COST_METRIC, COST_UNIT
from perfwatch.model.project import BudgetTerms
from perfwatch.model.units import to_base
from perfwatch.tracking.timeline import TrackedCase, is_named

_FOR_EACH = re.compile("/(request|token|call)$")


def limit_in(unit: str | None, budget: BudgetTerms) -> float | None:
    """None if the budget is of another dimension."""
    base, factor = to_base(budget.unit)
    # The J of energy_per_request are what people call J/request.
    same = unit in (base, _FOR_EACH.sub("", base)) or _FOR_EACH.sub("", unit or "") == base
    return budget.limit * factor if same else None


def selects(budget: BudgetTerms, case: TrackedCase) -> bool:
    return case.matches(budget.case) and is_named(case.testbed, budget.testbed)


def unit_limited(budget: BudgetTerms, case: TrackedCase) -> str | None:
    """The unit of the case's metric that the budget names, if it has that metric."""
    if not selects(budget, case):
        return None
    if budget.metric in case.members:
        return case.series(budget.metric).unit
    has_rate = any(case.series(metric).unit == "tokens/s" for metric in case.members)
    return COST_UNIT if budget.metric == COST_METRIC and has_rate else None
