import re
from functools import partial
from typing import Annotated

import typer

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError

app = typer.Typer(no_args_is_help=True, help="Set absolute limits on latency, energy and cost.")


@app.command("set")
def set_budget(
    metric: Annotated[str, typer.Argument(metavar="METRIC", help="As `perfwatch series` shows it, or cost.")],
    limit: Annotated[str, typer.Argument(metavar="LIMIT", help="With its unit: 200ms, 3J, '$0.50'.")],
    case: Annotated[str, typer.Option(metavar="GLOB", help="A case, a benchmark or a pattern.")] = "*",
    testbed: Annotated[str, typer.Option(metavar="GLOB")] = "*",
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Raise an alert when a metric stays past a limit: above it, or below where higher is better."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.analysis.cost.tokens import COST_METRIC, COST_UNIT
        from perfwatch.model.project import BudgetTerms
        from perfwatch.report.numbers import counted
        from perfwatch.tracking.operations import budgets

        typed = re.fullmatch(
            r"\$?(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\d\s.,].*)?", limit.strip(), re.I
        )
        if typed is None or not (typed[2] or metric == COST_METRIC):
            raise PerfwatchError(
                f"write the limit as a number and a unit, such as 200ms or 2.5J, not {limit!r}"
            )
        unit = COST_UNIT if metric == COST_METRIC and typed[2] in (None, "$", "/M", "/M tokens") else typed[2]
        terms = options.from_flags(
            BudgetTerms, metric=metric, limit=float(typed[1]), unit=unit, case=case, testbed=testbed
        )
        budget = archive.call(project, budgets.set_budget, terms)
        if as_json:
            asking.show_as_json(budget)
        else:
            applies = counted(budget.series, "case") if budget.series else "no case that is stored so far"
            output.tell(f"Budget {budget.id} applies to {applies}.")


@app.command("list")
def list_budgets(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show a project's budgets."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import budgets

        found = every(partial(archive.call, project, budgets.list_budgets))
        rows = [
            (str(b.id), b.metric, f"{b.limit:g} {b.unit}", b.case, b.testbed, str(b.series)) for b in found
        ]
        asking.show_list(
            found, as_json, ("id", "metric", "limit", "case", "testbed", "series"), rows, "No budgets."
        )


@app.command()
def remove(
    budget_id: Annotated[int, typer.Argument(metavar="ID", help="As `budget list` shows it.")],
    project: options.Project = None,
) -> None:
    """Remove a budget. Its alerts are withdrawn."""
    with asking.about(project) as (archive, project):
        from perfwatch.tracking.operations import budgets

        archive.call(project, budgets.remove_budget, budget_id)
        output.tell(f"Budget {budget_id} is removed.")
