from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import asking, options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.model.job import Job

STATES = "queued, running, done, failed or cancelled"

app = typer.Typer()
Number = Annotated[int, typer.Argument(metavar="ID", help="As `perfwatch jobs` shows it.")]


@app.callback(invoke_without_command=True)
def list_jobs(
    context: typer.Context,
    project: options.Project = None,
    state: Annotated[str | None, typer.Option("--state", metavar="STATE", help=f"Only {STATES}.")] = None,
    investigation: Annotated[int | None, typer.Option(metavar="ID", help="Only this one's.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many to show.")] = 30,
    as_json: options.Json = False,
) -> None:
    """Show and manage the agents' queue, the newest job first."""
    if asking.hand_down(context, project, as_json):
        return
    with asking.about(project, as_json) as (archive, project):
        from typing import cast

        from perfwatch.model.job import JobState
        from perfwatch.report.terminal.fleet import JOB_COLUMNS, job_cells, queue_lines
        from perfwatch.tracking.operations import jobs

        wanted = cast(JobState | None, state and state.lower())  # the call checks it
        found = archive.call(project, jobs.list_jobs, limit, state=wanted, investigation=investigation).items
        if not as_json:
            output.show(queue_lines(archive.call(project, jobs.get_queue)))
        asking.show_list(found, as_json, JOB_COLUMNS, map(job_cells, found), "No jobs.")
        if any(job.state == "failed" and not job.investigation for job in found):
            output.tell(
                "A failed job is not queued again by itself; `perfwatch jobs retry ID` does that.", "dim"
            )


@app.command()
def show(number: Number, project: options.Project = None, as_json: options.Json = False) -> None:
    """Show a job's attempts and their logs, and a comparison's verdicts or a profile's findings."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.comparison import comparison_lines
        from perfwatch.report.terminal.explanation import explanation_lines
        from perfwatch.report.terminal.fleet import attempt_lines
        from perfwatch.tracking.operations import jobs

        job = archive.call(project, jobs.get_attempts, number)
        if as_json:
            asking.show_as_json(job)
        else:
            output.show(attempt_lines(job))
            if job.explain and job.result:
                output.show(explanation_lines(archive.load_explanation(job.result)))
            elif job.base and job.result:
                output.show(comparison_lines(archive.load_comparison(job.result)))


@app.command()
def compare(
    base: Annotated[str, typer.Argument(metavar="BASE", help="A full hash, or a revision in this clone.")],
    head: Annotated[str, typer.Argument(metavar="HEAD", help="Likewise. It must have been pushed.")],
    ref: Annotated[
        str | None, typer.Option("--ref", metavar="REF", help="Where to fetch it, as refs/pull/12/head.")
    ] = None,
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="Cancels the unfinished job with this key.")
    ] = None,
    testbed: Annotated[str | None, typer.Option(metavar="LABEL", help="By default any.")] = None,
    fork: Annotated[bool, typer.Option("--fork", help="Run it only inside an isolating wrapper.")] = False,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Queue a pull request's comparison for an agent."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.model.job import ComparisonRequest
        from perfwatch.tracking.operations import jobs

        request = options.from_flags(
            ComparisonRequest, base=_sha(base), head=_sha(head), ref=ref, key=key, testbed=testbed, fork=fork
        )
        _show(archive.call(project, jobs.request_comparison, request), as_json)


@app.command()
def cancel(number: Number, project: options.Project = None, as_json: options.Json = False) -> None:
    """Cancel a job, running or not. That ends its investigation, if it has one."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.operations import jobs

        _show(archive.call(project, jobs.cancel_job, number), as_json)


@app.command()
def retry(number: Number, project: options.Project = None, as_json: options.Json = False) -> None:
    """Queue a failed or cancelled job again."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.operations import jobs

        _show(archive.call(project, jobs.retry_job, number), as_json)


@app.command()
def usage(
    days: Annotated[int, typer.Option(metavar="N", help="How far back to go.")] = 30,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Show the GPU time, energy and money that measuring took."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.terminal.fleet import usage_lines
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import jobs

        found = every(partial(archive.call, project, jobs.list_usage, days=days))
        asking.show_lines(found, as_json, usage_lines, "No agent has measured anything in that time.")


def _sha(name: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from perfwatch.measure.repository import Repository
    from perfwatch.model.fields import Sha

    with suppress(ValidationError):
        return TypeAdapter[str](Sha).validate_python(name)
    try:
        repository = Repository.containing(Path.cwd())
    except PerfwatchError:
        raise PerfwatchError(f"outside a clone, give a full hash in place of {name!r}") from None
    return repository.revision(name).sha


def _show(job: "Job", as_json: bool) -> None:
    from perfwatch.report.terminal.fleet import JOB_COLUMNS, job_cells

    if as_json:
        asking.show_as_json(job)
    else:
        asking.show_table(JOB_COLUMNS, [job_cells(job)], "")
