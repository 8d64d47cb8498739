"""Absolute limits on latency, energy and cost."""

from perfwatch.errors import ConflictError
from perfwatch.model.fields import Id, Limit, Offset, Page
from perfwatch.model.project import Budget, BudgetTerms
from perfwatch.store import budgets
from perfwatch.tracking.operations.operation import Visit, operation
from perfwatch.tracking.watch.budgets import limit_in, unit_limited

MOST_BUDGETS = 1000


@operation("GET", "budgets", "read")
def list_budgets(visit: Visit, limit: Limit = 100, offset: Offset = 0) -> Page[Budget]:
    stored = list(budgets.budgets_of(visit.connection, visit.project.id).items())
    return Page(items=[_shown(visit, *each) for each in stored[offset : offset + limit]], total=len(stored))


@operation("POST", "budgets", "admin")
def set_budget(visit: Visit, body: BudgetTerms) -> Budget:
    """It replaces a budget on the same metric, case and testbed."""
    units = sorted({unit for case in visit.timeline.cases if (unit := unit_limited(body, case))})
    if units and all(limit_in(unit, body) is None for unit in units):
        raise ConflictError(f"unit: {body.metric} is in {units[0]}, which {body.unit} does not convert to")
    stored = budgets.budgets_of(visit.connection, visit.project.id)
    for budget_id, terms in stored.items():
        if (terms.metric, terms.case, terms.testbed) == (body.metric, body.case, body.testbed):
            budgets.remove(visit.connection, visit.project.id, budget_id)
            break
    else:
        if len(stored) >= MOST_BUDGETS:
            raise ConflictError(
                f"a project has {MOST_BUDGETS:,} budgets at most; a pattern covers many cases"
            )
    return _shown(visit, budgets.add(visit.connection, visit.project.id, body), body)


@operation("DELETE", "budgets/{budget_id}", "admin")
def remove_budget(visit: Visit, budget_id: Id) -> Budget:
    return _shown(visit, budget_id, budgets.remove(visit.connection, visit.project.id, budget_id))


def _shown(visit: Visit, budget_id: int, terms: BudgetTerms) -> Budget:
    count = sum(limit_in(unit_limited(terms, case), terms) is not None for case in visit.timeline.cases)
    return Budget(**dict(terms), id=budget_id, series=count)
