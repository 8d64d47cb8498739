import json
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.model.explanation import ExplanationWithTraces
    from perfwatch.tracking.archive import Archive

RECORDINGS = (".csv", ".nsys-rep", ".ncu-rep")


def explain(
    base: Annotated[
        str,
        typer.Argument(
            metavar="BASE", help="A revision, A...B for the merge base, or a CSV file from Nsight."
        ),
    ],
    head: Annotated[
        str | None, typer.Argument(metavar="[HEAD]", help="A revision or file; by default the working tree.")
    ] = None,
    bench: options.Bench = None,
    tag: options.Tag = None,
    as_json: options.Json = False,
    traces: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write both sides' traces there, for Perfetto.")
    ] = None,
    counters: Annotated[bool, typer.Option(help="Run Nsight Compute on the kernels that moved.")] = True,
    threshold: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The smallest change to diagnose (1%).")
    ] = None,
    project: options.Project = None,
    build: options.Build = None,
    python: options.Python = None,
) -> None:
    """Profile two revisions, and say which kernel changed, why, and what to try.

    Exits with 0 if a case was profiled, whatever it showed, and with 2 if none was.
    """
    with output.reporting_errors(as_json):
        if _are_files(base, head):
            given = {"--bench": bench, "--tag": tag, "--traces": traces, "--threshold": threshold}
            given |= {"--project": project, "--build": build, "--python": python}
            if flag := next((name for name, value in given.items() if value), None):
                raise PerfwatchError(f"{flag} is for revisions, and not for files")
            _explain_files(base, head, as_json)
            return

        from perfwatch.measure.repository import Repository
        from perfwatch.report.terminal.explanation import explanation_lines
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive
        from perfwatch.tracking.explanations.revisions import explain_revisions
        from perfwatch.tracking.measuring.choices import Choices

        selection = options.selection_of(bench, tag)
        flags = options.settings_from_flags(threshold=threshold, project=project, build=build, python=python)
        repository = Repository.containing(Path.cwd())
        revisions = repository.pair(base, head)
        choices, settings = Choices(repository, flags), Settings()
        archive = open_archive(settings, choices.project)
        if traces:
            _prepare_folder(traces)
        with output.showing_progress() as progress:
            explained = explain_revisions(
                *revisions, choices, selection, settings, progress, counters=counters
            )
        explanation = explained.explanation
        if as_json:
            output.show_json(explanation.model_dump_json())
        else:
            output.show(explanation_lines(explanation))
        if not _keep(explained, archive, settings.server, traces):
            raise typer.Exit(output.EXIT_UNJUDGED)


def _are_files(base: str, head: str | None) -> bool:
    """One file alone may only share its name with a branch."""
    names = [base, *filter(None, [head])]
    is_recording = any(name.lower().endswith(RECORDINGS) for name in names)
    return is_recording or (head is not None and all(map(os.path.isfile, names)))


def _explain_files(base: str, head: str | None, as_json: bool) -> None:
    from perfwatch.report.terminal.explanation import case_lines
    from perfwatch.tracking.explanations.files import explain_files

    if head is None:
        raise PerfwatchError("give two files: the base's, and then the head's")
    case = explain_files(Path(base), Path(head))
    if as_json:
        output.show_json(json.dumps({"cases": [case.model_dump(mode="json")]}))
    else:
        output.show(case_lines(case))


def _prepare_folder(folder: Path) -> None:
    """Fails now, and not after minutes of profiling."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise PerfwatchError(f"--traces: cannot write in {folder}: {error.strerror}") from None


def _keep(
    explained: "ExplanationWithTraces", archive: "Archive", server: str | None, folder: Path | None
) -> bool:
    """It has been printed, so a failure here is told, and adds nothing to stdout."""
    explanation = explained.explanation
    if all(case.unavailable for case in explanation.cases):
        return False
    is_kept = True
    try:
        archive.save_explanation(explained)
        where = server.rstrip("/") if server else "`perfwatch serve`, at "
        output.tell(f"Its page: {where}/explanations/{explanation.id}", "dim")
    except PerfwatchError as error:
        output.tell(f"perfwatch: the explanation was not stored: {error}", "red")
        is_kept = False
    try:
        if folder:
            _write_traces(explained, folder)
    except OSError as error:
        output.tell(f"perfwatch: the traces were not written: {error}", "red")
        is_kept = False
    return is_kept


def _write_traces(explained: "ExplanationWithTraces", folder: Path) -> None:
    explanation = explained.explanation
    for trace in explained.traces:
        file = folder / f"{explanation.id}-{trace.case}-{trace.side}.json.gz"
        file.write_bytes(trace.gzip)
        output.tell(f"Wrote {file}, of {explanation.cases[trace.case].case}", "dim")
