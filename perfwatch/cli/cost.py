import re
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.model.cost import Per
    from perfwatch.tracking.archive import Archive

NO_CASES = "no case on the default branch that counts tokens or requests"


class Command(TyperCommand):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        """So that --month=2026-04 works, though --month is a flag."""
        parted = [arg.split("=", 1) if arg.startswith("--month=") else [arg] for arg in args]
        return super().parse_args(context, [part for parts in parted for part in parts])


def cost(
    # A flag and an argument, because Typer has no options whose value may be left out.
    which_month: Annotated[
        str | None, typer.Argument(metavar="YYYY-MM", help="With --month; by default this month.")
    ] = None,
    month: Annotated[
        bool, typer.Option("--month", help="The traffic's modelled cost in a month, and why it changed.")
    ] = False,
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="With --month: markdown (default) or csv."),
    ] = None,
    slo: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=LIMIT", help="Find the cheapest case within, say, ttft_p99=200ms."),
    ] = None,
    per: Annotated[
        str | None, typer.Option(metavar="UNIT", help="With --slo: cheapest per token (default) or request.")
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="One case at each commit, at that day's prices and today's.")
    ] = False,
    case: Annotated[str | None, typer.Option(metavar="GLOB", help="Only these cases or benchmarks.")] = None,
    testbed: Annotated[str | None, typer.Option(metavar="GLOB", help="Only these testbeds.")] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Show what each case costs, the cheapest within an SLO, or a month's figure."""
    with asking.about(project, as_json) as (archive, project):
        if month + bool(slo) + history > 1:
            raise PerfwatchError("give only one of --month, --slo and --history")
        if not month and (which_month or form):
            raise PerfwatchError(f"{'--format' if form else repr(which_month)} goes with --month")
        if per and not slo:
            raise PerfwatchError("--per goes with --slo")
        if month and (case or testbed):
            raise PerfwatchError("--month is for the whole traffic mix, so it takes no --case or --testbed")
        if month:
            _show_month(archive, project, which_month, form, as_json)
        elif slo:
            _show_cheapest(archive, project, slo, _per(per), case or "*", testbed or "*", as_json)
        else:
            _show_cases(archive, project, history, case or "*", testbed or "*", as_json)


def _show_cases(
    archive: "Archive", project: str, history: bool, case: str, testbed: str, as_json: bool
) -> None:
    from perfwatch.report.terminal.cost import cost_lines, history_lines
    from perfwatch.tracking.archive import every
    from perfwatch.tracking.operations import costs

    found = every(lambda limit, offset: archive.call(project, costs.list_costs, limit, offset, case, testbed))
    if history:
        if len(found) != 1:
            raise PerfwatchError(
                f"--history shows one case, and {len(found)} match; choose by --case and --testbed"
            )
        series = found[0].series
        points = every(
            lambda limit, offset: archive.call(project, costs.list_cost_points, series, limit, offset)
        )
        return asking.show_as_json(points) if as_json else output.show(history_lines(found[0], points))
    if as_json:
        return asking.show_as_json(found)
    if not found:
        return _tell_of_no_cases(case, testbed)
    output.show(cost_lines(found))
    if any("has no price" in (each.reason or "") for each in found):
        output.tell("`perfwatch price set` says what a testbed costs.", "dim")
    return None


def _show_cheapest(
    archive: "Archive", project: str, slo: list[str], per: "Per", case: str, testbed: str, as_json: bool
) -> None:
    from perfwatch.model.cost import OBJECTIVE, Cheapest
    from perfwatch.report.terminal.cost import cheapest_lines
    from perfwatch.tracking.archive import every
    from perfwatch.tracking.operations import costs

    objectives = [each.strip() for given in slo for each in given.split(",")]
    for objective in objectives:
        if not re.fullmatch(OBJECTIVE, objective):
            raise PerfwatchError(
                f"--slo: give a metric, a limit and its unit, such as ttft_p99=200ms, not {objective[:60]!r}"
            )
    archive.catch_up(project)  # analysis knows which cases are no longer measured
    pages: list[Cheapest] = []

    def page_at(limit: int, offset: int) -> Cheapest:
        joined = ",".join(objectives)
        pages.append(archive.call(project, costs.find_cheapest, joined, limit, offset, case, testbed, per))
        return pages[-1]

    items = every(page_at)
    answer = pages[0].model_copy(update={"items": items})
    if as_json:
        return asking.show_as_json(answer)
    return output.show(cheapest_lines(answer, per)) if items else _tell_of_no_cases(case, testbed)


def _show_month(archive: "Archive", project: str, month: str | None, form: str | None, as_json: bool) -> None:
    from rich.text import Text

    from perfwatch.model.cost import MONTH
    from perfwatch.report.month import as_csv, as_markdown
    from perfwatch.tracking.operations import costs

    if month is not None and not re.fullmatch(MONTH, month):
        raise PerfwatchError(f"--month: give it as YYYY-MM, not {month[:60]!r}")
    render = {"markdown": as_markdown, "md": as_markdown, "csv": as_csv}.get((form or "markdown").lower())
    if render is None or (form and as_json):
        raise PerfwatchError("--format: give markdown or csv, or else --json")
    archive.catch_up(project)  # the month heeds the alerts' triage
    answer = archive.call(project, costs.get_monthly_cost, month)
    if as_json:
        asking.show_as_json(answer)
    else:
        output.show([Text(render(answer))])
    if answer.dollars is None:
        needs = "`perfwatch traffic set`, and `perfwatch price set --since` its first day or earlier"
        output.tell(f"A month needs measured cases, {needs}.", "yellow")
        raise typer.Exit(output.EXIT_UNJUDGED)


def _per(text: str | None) -> "Per":
    if text in ("request", "requests"):
        return "request"
    if text in (None, "token", "tokens"):
        return "token"
    raise PerfwatchError("--per: give token or request")


def _tell_of_no_cases(case: str, testbed: str) -> None:
    filtered = "" if case == testbed == "*" else " and matches --case and --testbed; a * stands for any text"
    output.tell(f"There is {NO_CASES}{filtered}.")
