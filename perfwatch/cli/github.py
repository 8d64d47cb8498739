import re
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.store.database import Database

app = typer.Typer(no_args_is_help=True, help="Link a project to its GitHub repository.")


@app.command()
def link(
    repository: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="Or its URL.")],
    project: Annotated[str | None, typer.Option(metavar="NAME", help="By default OWNER/NAME.")] = None,
    pull_requests: Annotated[
        bool | None, typer.Option(help="Whether agents measure them. Turn it off where the Action does.")
    ] = None,
    testbed: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Each that must measure them. By default, any one."),
    ] = None,
    workflow: Annotated[
        str | None, typer.Option(metavar="FILE", help="To dispatch when jobs wait, such as agent.yml.")
    ] = None,
    repository_id: Annotated[
        int | None,
        typer.Option("--id", min=1, max=2**63 - 1, help="If there are no credentials to ask with."),
    ] = None,
    default_branch: Annotated[str | None, typer.Option(metavar="BRANCH", help="Likewise.")] = None,
    as_json: options.Json = False,
) -> None:
    """Link a project, or change its link; an empty value clears one. This takes access to the database."""
    with output.reporting_errors(as_json):
        from perfwatch.model.github import Link
        from perfwatch.settings import Settings
        from perfwatch.tracking.pulls.access import GitHub
        from perfwatch.tracking.pulls.linking import link_project

        repository = re.sub(r"^(\w+://[^/]+/|[^/]+:)|(\.git)?/?$", "", repository.strip())
        if not re.fullmatch(r"[\w-][\w.-]*/\.*[\w-][\w.-]*", repository, re.ASCII):
            raise PerfwatchError("name the repository as OWNER/NAME, or by its URL")
        given = options.edit_from_flags(
            Link,
            repository=repository,
            repository_id=repository_id or 0,
            default_branch=default_branch,
            pull_requests=pull_requests,
            testbeds=testbed and list(dict.fromkeys(filter(None, testbed))),
            workflow=workflow and workflow.rpartition("/")[2],
        )
        options.check_project_name(repository if project is None else project)
        project = link_project(_database(), GitHub(Settings()), project, given)
    show(project, as_json)


@app.command()
def show(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show the link, when GitHub was last heard from, and what is going wrong."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.github import link_lines
        from perfwatch.tracking.operations.pulls import get_link

        found = archive.call(project, get_link)
        if as_json:
            asking.show_as_json(found)
        else:
            output.show(link_lines(project, found))


@app.command()
def unlink(project: options.Project = None) -> None:
    """End the link, and forget its pull requests' approvals and acceptances. Results stay."""
    with asking.about(project) as (archive, project):
        from perfwatch.tracking.operations.pulls import get_link
        from perfwatch.tracking.pulls.linking import unlink_project

        database, found = _database(), archive.call(project, get_link)
        unlink_project(database, project)
        output.tell(f"{project} is no longer linked to {found.repository}.")


def _database() -> "Database":
    from perfwatch.settings import Settings
    from perfwatch.store.database import Database

    settings = Settings()
    if settings.server:
        raise PerfwatchError("a link is changed where the database is: unset PERFWATCH_SERVER there")
    return Database.open(settings.database_url)
