from functools import partial
from typing import Annotated

import typer

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError

app = typer.Typer(no_args_is_help=True, help="Create projects, and change their settings.")
Named = Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default this repository's.")]


@app.command()
def create(name: Annotated[str, typer.Argument(metavar="NAME", help="Such as acme/engine.")]) -> None:
    """Create a private project. This takes access to the database; no token can."""
    with output.reporting_errors():
        from perfwatch.settings import Settings
        from perfwatch.store.database import Database
        from perfwatch.store.projects import lock_project

        options.check_project_name(name)
        settings = Settings()
        if settings.server:
            raise PerfwatchError("a project is created where the database is: unset PERFWATCH_SERVER there")
        database = Database.open(settings.database_url)
        with database.writing() as connection:
            lock_project(connection, name)
        output.tell(f"{name} is in {database}. `perfwatch token create --scope admin` makes its admin.")


@app.command("list")
def list_projects(as_json: options.Json = False) -> None:
    """Show the projects that you may read."""
    with output.reporting_errors(as_json):
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive

        found = open_archive(Settings()).projects()
        rows = [(p.name, "public" if p.settings.public else "private", p.default_branch or "") for p in found]
        asking.show_list(found, as_json, ("project", "access", "default branch"), rows, "No projects.")


@app.command()
def show(name: Named = None, project: options.Project = None, as_json: options.Json = False) -> None:
    """Show a project's settings and branches."""
    with asking.about(name or project, as_json) as (archive, project):
        from perfwatch.report.history import project_lines
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import projects, series

        found = archive.call(project, projects.get_project)
        branches = every(partial(archive.call, project, series.list_branches))
        if as_json:
            asking.show_as_json(dict(found) | {"branches": branches})
        else:
            output.show(project_lines(found, branches))


@app.command("set")
def change(
    name: Named = None,
    public: Annotated[
        bool | None, typer.Option("--public/--private", help="Whether anyone may read it.")
    ] = None,
    default_branch: Annotated[str | None, typer.Option(metavar="BRANCH")] = None,
    release_branch: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Other branches that raise alerts (release*). Give all of them."),
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The smallest step to report (1%).")
    ] = None,
    drift_limit: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The smallest drift to report (3%).")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="SHA", help="Measure drift from this commit.")
    ] = None,
    silent_days: Annotated[
        str | None, typer.Option(metavar="DAYS", help="Report a series that has had no result for this long.")
    ] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Change a project's settings. An empty value clears one."""
    with asking.about(name or project, as_json) as (archive, project):
        from perfwatch.model.project import ProjectSettings
        from perfwatch.report.history import project_lines
        from perfwatch.tracking.operations import projects

        body = options.edit_from_flags(
            ProjectSettings,
            public=public,
            default_branch=default_branch,
            release_branches=release_branch and list(filter(None, release_branch)),
            threshold=options.share_of("--threshold", threshold),
            drift_limit=options.share_of("--drift-limit", drift_limit),
            baseline=baseline,
            silent_days=silent_days,
        )
        changed = archive.call(project, projects.change_project, body)
        if as_json:
            asking.show_as_json(changed)
        else:
            output.show(project_lines(changed, []))
        if default_branch is not None:
            asking.warn_of_unwatched_history(archive, project)
