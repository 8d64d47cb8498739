from functools import partial
from typing import Annotated

import typer

from perfwatch.cli import asking, options, output

app = typer.Typer(
    no_args_is_help=True, help="Say where the service sends alerts: Slack, e-mail or a webhook."
)
TargetId = Annotated[int, typer.Argument(metavar="ID", help="As `notify list` shows it.")]


@app.command()
def add(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="slack://…, mailtos://… or jsons://…, as in Apprise.")
    ],
    project: options.Project = None,
) -> None:
    """Send the alerts that are raised from now on to this target."""
    with asking.about(project) as (archive, project):
        from perfwatch.model.project import TargetRequest
        from perfwatch.tracking.operations import targets

        archive.catch_up(project)  # so that it does not hear of old history
        target = archive.call(project, targets.add_target, options.from_flags(TargetRequest, url=url))
        output.tell(f"Target {target.id} is {target.url}. `perfwatch notify test {target.id}` tries it.")


@app.command("list")
def list_targets(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show the targets, and how their messages fare."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import targets

        found = every(partial(archive.call, project, targets.list_targets))
        rows = [[*map(str, (t.id, t.url, t.sent, t.waiting, t.given_up, t.last_error or ""))] for t in found]
        asking.show_list(
            found, as_json, ("id", "target", "sent", "waiting", "given up", "last error"), rows, "No targets."
        )


@app.command("test")
def send_test(target_id: TargetId, project: options.Project = None) -> None:
    """Queue a test message."""
    with asking.about(project) as (archive, project):
        from perfwatch.tracking.operations import targets

        archive.call(project, targets.test_target, target_id)
        output.tell("Queued. `perfwatch serve` sends it, and `perfwatch notify list` shows how that went.")


@app.command()
def remove(target_id: TargetId, project: options.Project = None) -> None:
    """Remove a target, with its unsent messages."""
    with asking.about(project) as (archive, project):
        from perfwatch.tracking.operations import targets

        archive.call(project, targets.remove_target, target_id)
        output.tell(f"Target {target_id} is removed.")
