import re
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.model.alert import Alert, State
    from perfwatch.tracking.archive import Archive

STATES = "open, acknowledged, accepted, machine-change, false-alarm or fixed"
Shown = TypeVar("Shown", bound="Alert")

app = typer.Typer()
Number = Annotated[int, typer.Argument(metavar="NUMBER", help="As `perfwatch alerts` shows it.")]


@app.callback(invoke_without_command=True)
def list_alerts(
    context: typer.Context,
    project: options.Project = None,
    state: Annotated[str | None, typer.Option("--state", metavar="STATE", help=f"Only {STATES}.")] = None,
    withdrawn: Annotated[
        bool, typer.Option("--withdrawn", help="Add those that history no longer shows.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show and triage a project's alerts, the newest commit first."""
    if asking.hand_down(context, project, as_json):
        return
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.alerts import listing_lines
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import alerts

        wanted = _state(state)
        archive.catch_up(project)
        found = every(partial(archive.call, project, alerts.list_alerts, state=wanted, withdrawn=withdrawn))
        if as_json:
            asking.show_as_json([_whole(archive, project, alert) for alert in found])
        elif found:
            output.show(listing_lines(found))
        else:
            output.tell(f"No {f'{state} ' if state else ''}alerts. `perfwatch series` shows what is watched.")
        if not found:
            asking.warn_of_unwatched_history(archive, project)


@app.command()
def show(number: Number, project: options.Project = None, as_json: options.Json = False) -> None:
    """Show an alert's changes, suspects, explanation and audit trail."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.alerts import detail_lines
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import alerts

        archive.catch_up(project)
        alert = _whole(archive, project, archive.call(project, alerts.get_alert, number))
        events = every(partial(archive.call, project, alerts.list_alert_events, number))
        if as_json:
            asking.show_as_json(dict(alert) | {"events": events})
        else:
            output.show(detail_lines(alert, events))


@app.command()
def triage(
    number: Number,
    state: Annotated[str | None, typer.Option("--state", metavar="STATE", help=f"{STATES}.")] = None,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Who looks into it.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    link: Annotated[str | None, typer.Option(metavar="URL", help="To an issue or a fix.")] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Set an alert's state, owner, note or link. An empty value clears one."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.model.alert import Triage
        from perfwatch.report.terminal.alerts import listing_lines
        from perfwatch.tracking.operations import alerts

        body = options.edit_from_flags(Triage, state=_state(state), owner=owner, note=note, link=link)
        alert = archive.call(project, alerts.triage_alert, number, body)
        if as_json:
            asking.show_as_json(_whole(archive, project, alert))
        else:
            output.show(listing_lines([alert]))


@app.command()
def suspicions(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show the changes that history is not yet conclusive about."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.alerts import CHANGE_COLUMNS, change_cells
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import alerts

        archive.catch_up(project)
        found = every(partial(archive.call, project, alerts.list_suspicions))
        rows = [(each.commit[:8], *change_cells(each)) for each in found]
        asking.show_list(found, as_json, ("commit", *CHANGE_COLUMNS), rows, "No suspicions.")


@app.command()
def investigations(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show which suspicions agents are testing, and what came of the others."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.fleet import investigation_lines
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import jobs

        found = every(partial(archive.call, project, jobs.list_investigations))
        asking.show_lines(found, as_json, investigation_lines, "No investigations.")


@app.command()
def reinvestigate(
    number: Annotated[int, typer.Argument(metavar="ID", help="As `alerts investigations` shows it.")],
    project: options.Project = None,
) -> None:
    """Have agents test an investigation's suspicions once more."""
    with asking.about(project) as (archive, project):
        from perfwatch.tracking.operations import jobs

        output.tell(f"Investigation {archive.call(project, jobs.retry_investigation, number).id} is open.")


def _state(typed: str | None) -> "State | None":
    from perfwatch.model.alert import STATES as KNOWN

    for state in KNOWN:
        if state == re.sub("[- ]", "_", (typed or "").lower()):
            return state
    if typed is not None:
        raise PerfwatchError(f"--state: give {STATES}")
    return None


def _whole(archive: "Archive", project: str, alert: Shown) -> Shown:
    """With all its changes."""
    from perfwatch.tracking.archive import every
    from perfwatch.tracking.operations.alerts import list_alert_changes

    if not alert.withdrawn and len(alert.changes) < sum(alert.counts.values()):
        alert.changes = every(partial(archive.call, project, list_alert_changes, alert.number))
    return alert
