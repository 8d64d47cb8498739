import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError, StorageError

if TYPE_CHECKING:
    from perfwatch.store.copying import Copied
    from perfwatch.store.database import Database

TARGET_VARIABLE = "PERFWATCH_TARGET_DATABASE_URL"
PROGRESS_SECONDS = 2

app = typer.Typer(no_args_is_help=True, help="Create and copy projects, and change their settings.")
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
        from perfwatch.report.terminal.history import project_lines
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
    repository: Annotated[
        str | None, typer.Option(metavar="URL", help="The git remote that agents measure.")
    ] = None,
    bench: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="The cases that agents measure. Give all patterns."),
    ] = None,
    tag: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Likewise, by tag.")] = None,
    gpus: Annotated[int | None, typer.Option(metavar="N", help="How many each job is given (1).")] = None,
    backfill: Annotated[
        int | None, typer.Option(metavar="N", help="Commits behind a tip to measure when idle (8).")
    ] = None,
    daily_gpu_hours: Annotated[
        float | None, typer.Option(metavar="HOURS", help="For all jobs but pull requests (12).")
    ] = None,
    job_hours: Annotated[float | None, typer.Option(metavar="HOURS", help="A job's time limit (2).")] = None,
    explain: Annotated[
        bool | None, typer.Option("--explain/--no-explain", help="Whether agents profile regressions (yes).")
    ] = None,
    sample_days: Annotated[
        str | None,
        typer.Option(
            metavar="DAYS", help="After this long, a service keeps only each trial's median (never)."
        ),
    ] = None,
    trace_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="How long profiles' traces are kept (30).")
    ] = None,
    trace_megabytes: Annotated[
        float | None, typer.Option(metavar="MB", help="How much of them; the oldest go first (1,000).")
    ] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Change a project's settings. An empty value clears one."""
    with asking.about(name or project, as_json) as (archive, project):
        from perfwatch.model.project import ProjectSettings
        from perfwatch.report.terminal.history import project_lines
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
            repository=str(Path(repository).resolve())
            if repository and Path(repository).is_dir()
            else repository,
            bench=bench and list(filter(None, bench)),
            tags=tag and list(filter(None, tag)),
            gpus=gpus,
            backfill=backfill,
            daily_gpu_hours=daily_gpu_hours,
            job_hours=job_hours,
            explain=explain,
            sample_days=sample_days,
            trace_days=trace_days,
            trace_megabytes=trace_megabytes,
        )
        changed = archive.call(project, projects.change_project, body)
        if as_json:
            asking.show_as_json(changed)
        else:
            output.show(project_lines(changed, []))
        if default_branch is not None:
            asking.warn_of_unwatched_history(archive, project)


@app.command()
def copy(
    context: typer.Context,
    to: Annotated[
        str,
        typer.Option(
            metavar="URL",
            envvar=TARGET_VARIABLE,
            help="The other database. Keep its password in the variable, PGPASSWORD or ~/.pgpass.",
        ),
    ],
    name: Named = None,
    project: options.Project = None,
) -> None:
    """Copy a project, with all that is stored of it, into another database. This one is not changed."""
    with output.reporting_errors():
        from perfwatch.settings import Settings
        from perfwatch.store.copying import copy_project
        from perfwatch.store.database import Database
        from perfwatch.store.projects import find_project

        given_by = context.get_parameter_source("to")
        if given_by and given_by.name == "COMMANDLINE" and re.search(r"://[^/]*:.*@|[?&]password=", to):
            advice = f"next time, put the URL in {TARGET_VARIABLE}"
            output.tell(f"Other users can see a password on a command line; {advice}.", "yellow")
        settings = Settings()
        if settings.server:
            raise PerfwatchError("a project is copied where the database is: unset PERFWATCH_SERVER there")
    with (
        asking.about(name or project) as (_, project),
        closing(Database.open(settings.database_url)) as source,
    ):
        with source.reading() as connection:
            find_project(connection, project)  # before the target gets its tables
        with closing(_open_target(to)) as target, _showing_rows() as progress:
            copied = copy_project(source, target, project, progress)
        _tell_of(copied, project, target)


def _open_target(url: str) -> "Database":
    from perfwatch.store.database import Database

    try:
        return Database.open(url)
    except StorageError as error:
        message = str(error).replace("PERFWATCH_DATABASE_URL", "the target's URL")
        raise StorageError(message) from None


@contextmanager
def _showing_rows() -> Iterator[Callable[[str, int, int], None]]:
    from perfwatch.measure.progress import Step

    with output.showing_progress() as progress:
        shown_at = time.monotonic()

        def show(table: str, done: int, total: int) -> None:
            nonlocal shown_at
            if time.monotonic() - shown_at >= PROGRESS_SECONDS:
                shown_at = time.monotonic()
                progress(Step(f"Copying {table}", done, total))

        yield show


def _tell_of(copied: "Copied", project: str, target: "Database") -> None:
    from perfwatch.report.numbers import counted

    amounts = ", ".join(counted(copied.rows[f"{noun}s"], noun) for noun in ("run", "result", "alert"))
    output.tell(f"Copied {project} to {target}: {amounts}, and all that belongs to them.")
    if copied.renumbered:
        shifts = ", ".join(f"{table} +{shift}" for table, shift in copied.renumbered.items())
        output.tell(f"Alerts keep their numbers. These were taken there, and have moved up: {shifts}.")
    output.tell(
        "Serve only one of the two databases, or both will send its notifications and answer on GitHub."
    )
