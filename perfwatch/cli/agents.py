from functools import partial
from typing import Annotated

import typer

from perfwatch.cli import asking, options, output

app = typer.Typer()


@app.callback(invoke_without_command=True)
def list_agents(
    context: typer.Context, project: options.Project = None, as_json: options.Json = False
) -> None:
    """Show a project's agents, and release a quarantined GPU."""
    if asking.hand_down(context, project, as_json):
        return
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.fleet import agent_lines
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import agents

        found = every(partial(archive.call, project, agents.list_agents))
        asking.show_lines(
            found, as_json, agent_lines, "No agents. `perfwatch agent --server URL` starts one."
        )


@app.command()
def release(
    device: Annotated[str, typer.Argument(metavar="UUID", help="As `perfwatch agents` shows it.")],
    project: options.Project = None,
) -> None:
    """Give a quarantined GPU jobs again. As it is now becomes its normal."""
    with asking.about(project) as (archive, project):
        from perfwatch.model.agent import Release
        from perfwatch.tracking.operations import agents

        archive.call(project, agents.release_device, options.from_flags(Release, device=device))
        output.tell(f"{device} is released.")
