import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import options, output, planning

if TYPE_CHECKING:
    from perfwatch.tracking.measuring.running import Measured

PULL_REQUEST_EVENTS = ("pull_request", "pull_request_target", "merge_group")


def run(
    revisions: Annotated[
        list[str] | None,
        typer.Argument(help="Commits, or ranges such as v1..main; by default the working tree."),
    ] = None,
    bench: options.Bench = None,
    tag: options.Tag = None,
    as_json: options.Json = False,
    plan: options.Plan = False,
    force: Annotated[bool, typer.Option("--force", help="Measure what is stored already, too.")] = False,
    processes: Annotated[
        int, typer.Option(min=1, max=256, help="Trials of each case, rounded up to fours.")
    ] = 4,
    history: Annotated[
        bool | None,
        typer.Option(
            help="Let the runs enter history; by default, unless this is a pull request's workflow."
        ),
    ] = None,
    project: options.Project = None,
    build: options.Build = None,
    python: options.Python = None,
) -> None:
    """Measure commits and store the results, skipping what is stored.

    Exits with 1 if a case failed.
    """
    done: list[Measured] = []
    with output.reporting_errors(as_json):
        from perfwatch.analysis.cost.tokens import costs_of
        from perfwatch.measure.repository import Repository
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive
        from perfwatch.tracking.measuring.choices import Choices
        from perfwatch.tracking.measuring.running import HistoryJob

        selection = options.selection_of(bench, tag)
        flags = options.settings_from_flags(project=project, build=build, python=python)
        repository = Repository.containing(Path.cwd())
        wanted = repository.revisions(revisions) if revisions else [repository.working_tree()]
        choices, settings = Choices(repository, flags), Settings()
        price = choices.for_revision(wanted[-1]).gpu_hour_price
        archive = open_archive(settings, choices.project)
        if history is None:
            history = os.environ.get("GITHUB_EVENT_NAME") not in PULL_REQUEST_EVENTS
        job = HistoryJob(choices, selection, settings, archive, processes, force)
        job.purpose = "history" if history else "pull_request"
        if plan:
            planning.show(job, wanted, archive, as_json, lambda forecaster: forecaster.of_run(processes))
            return
        with output.showing_progress() as job.progress:
            for measured in job.measure(wanted):
                try:
                    if measured.run:
                        archive.save_run(measured.run)
                finally:
                    if not as_json:
                        _show(measured, price)
                for note in measured.notes:
                    output.tell(note, "dim")
                done.append(measured)
        for note in dict.fromkeys(choices.notes):
            output.tell(note, "dim")

    if any(measured.already_stored for measured in done):
        output.tell("A stored failure is skipped too; --force measures every case again.", "dim")
    runs = [measured.run for measured in done if measured.run]
    if as_json:
        skipped = [
            measured.revision.sha for measured in done if not measured.run and not measured.interrupted
        ]
        costs = [
            {"commit": each.commit.sha, "benchmark": benchmark, "params": dict(params), "value": cost}
            for each in runs
            for (benchmark, params), cost in costs_of(each, price).items()
        ]
        documents = [each.model_dump(mode="json") for each in runs]
        output.show_json(json.dumps({"runs": documents, "skipped": skipped, "costs": costs}))
    if any(measured.interrupted for measured in done):
        output.tell("Interrupted. What was finished is stored, and the same command measures the rest.")
        raise typer.Exit(output.EXIT_INTERRUPTED)
    if any(result.status == "failed" for each in runs for result in each.results):
        raise typer.Exit(output.EXIT_REGRESSED)


def _show(measured: "Measured", price: float | None) -> None:
    from perfwatch.report.numbers import counted
    from perfwatch.report.terminal.run import run_lines
    from perfwatch.report.text import plain

    revision, run = measured.revision, measured.run
    parts = [revision.short]
    used = sorted({result.gpus or 1 for result in run.results}) if run else []
    where = run and " and ".join(run.testbed.using(gpus).label for gpus in used or [1])
    if run and revision.dirty:
        parts.append(f"on {where}; uncommitted, so stored apart from history")
    elif run and not run.enters_history:
        parts.append(f"on {where}; stored apart from history")
    elif run:
        parts.append(f"{run.commit.subject}, on {where}")
    if measured.already_stored:
        parts.append(f"({counted(measured.already_stored, 'case')} stored already, skipped)")
    output.show([plain(" ".join(parts)), *(run_lines(run, price) if run else ())])
