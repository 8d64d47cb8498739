from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.model.series import CaseName, Series

app = typer.Typer()
_CASE = "A case as `perfwatch series` shows it, or a benchmark, for all its cases."


@app.callback(invoke_without_command=True)
def list_series(
    context: typer.Context,
    project: options.Project = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="A part of the case's name.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    testbed: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    as_json: options.Json = False,
) -> None:
    """Show a project's series and their history, and join a renamed case to its past."""
    if asking.hand_down(context, project, as_json):
        return
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.history import SERIES_COLUMNS, series_cells
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import series

        archive.catch_up(project)
        found = every(
            partial(archive.call, project, series.list_series, search=search, metric=metric, testbed=testbed)
        )
        hint = "No such series. `perfwatch run` and `perfwatch import` store history."
        asking.show_list(found, as_json, SERIES_COLUMNS, map(series_cells, found), hint)


@app.command()
def show(
    series_id: Annotated[int, typer.Argument(metavar="ID", help="As `perfwatch series` shows it.")],
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="By default the default one.")] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Show a series commit by commit, with its changes, gaps and changes of environment."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.history import point_lines
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import series

        archive.catch_up(project)
        found = archive.call(project, series.get_series, series_id)
        points = every(partial(archive.call, project, series.list_points, series_id, branch=branch))
        changes = every(partial(archive.call, project, series.list_series_changes, series_id))
        if as_json:
            asking.show_as_json(dict(found) | {"points": points, "changes": changes})
        else:
            output.show(point_lines(found, points, changes))


@app.command()
def join(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_CASE)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="What it was renamed to.")],
    project: options.Project = None,
) -> None:
    """Make a case's history the past of another. `series part` undoes it."""
    with asking.about(project) as (archive, project):
        from perfwatch.model.series import AliasRequest
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import series

        stored = every(partial(archive.call, project, series.list_series))
        olds, news = _cases_named(old, stored), _cases_named(new, stored)
        pairs = [(before, after) for before in olds for after in news]
        if len(pairs) > 1:
            pairs = [(before, after) for before, after in pairs if before.params == after.params]
        if not pairs:
            raise PerfwatchError(
                f"their cases' parameters differ, so join each by its whole name, as {olds[0]}"
            )
        for before, after in pairs:
            alias = archive.call(project, series.join_cases, AliasRequest(old=before, new=after))
            output.tell(f"Alias {alias.id}: {after} continues {before}.")


@app.command()
def aliases(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show which cases are joined."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import series

        found = every(partial(archive.call, project, series.list_aliases))
        rows = [(str(alias.id), str(alias.old), str(alias.new)) for alias in found]
        asking.show_list(found, as_json, ("id", "old", "new"), rows, "No cases are joined.")


@app.command()
def part(
    alias_id: Annotated[int, typer.Argument(metavar="ID", help="As `series aliases` shows it.")],
    project: options.Project = None,
) -> None:
    """Undo a join."""
    with asking.about(project) as (archive, project):
        from perfwatch.tracking.operations import series

        alias = archive.call(project, series.part_cases, alias_id)
        output.tell(f"{alias.old} and {alias.new} are apart again.")


def _cases_named(name: str, stored: list["Series"]) -> list["CaseName"]:
    from perfwatch.model.series import CaseName

    found = [each for each in stored if each.case == name] or [
        each for each in stored if each.benchmark == name
    ]
    if not found:
        raise PerfwatchError(f"`perfwatch series` shows no case or benchmark {name!r}")
    return list(
        {each.case: CaseName(benchmark=each.benchmark, params=each.params) for each in found}.values()
    )
