import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.formats.draft import Given
    from perfwatch.formats.files import File
    from perfwatch.measure.repository import Repository
    from perfwatch.model.run import Run
    from perfwatch.tracking.importing.importer import Importer
    from perfwatch.tracking.importing.placing import Placer

SECONDS_BETWEEN_STEPS = 2


def _said(flag: str, metavar: str, meaning: str) -> object:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel="What files do not say")


def import_runs(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files, folders, ZIP archives, or - for stdin.")
    ],
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Store under this project, whatever the files say.")
    ] = None,
    commit: Annotated[str | None, _said("--commit", "SHA", "Or any revision, in a repository.")] = None,
    name: Annotated[str | None, _said("--name", "NAME", "The benchmark.")] = None,
    unit: Annotated[str | None, _said("--unit", "UNIT", "Such as ms or TFLOP/s.")] = None,
    better: Annotated[str | None, _said("--better", "lower|higher", "By default by the unit.")] = None,
    testbed: Annotated[str | None, _said("--testbed", "GPU", "The model, as nvidia-smi names it.")] = None,
    gpus: Annotated[int | None, _said("--gpus", "COUNT", "How many were used.")] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="The branch that other tools' results belong to.")
    ] = None,
    repository: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Orders the commits; by default the current one.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print run documents, and store nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Store results from asv, vllm bench, NVBench and others, and bring the alerts up to date.

    The format is told from the content, and importing twice changes nothing.
    A file with a fault is named and left out, and the exit status is then 2.
    """
    with output.reporting_errors(as_json):
        from perfwatch.formats.draft import Given
        from perfwatch.report.terminal.imports import error_lines, summary_lines
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive
        from perfwatch.tracking.importing.importer import Importer

        checkout = _repository(repository)
        given = options.from_flags(
            Given,
            project=project,
            commit=commit and _full_hash(commit, checkout),
            branch=branch,
            name=name,
            unit=unit,
            better=better,
            testbed=testbed,
            gpus=gpus,
            is_dry_run=dry_run,
        )
        archive = None if dry_run else open_archive(Settings())
        importer = Importer(given, lambda: _placer(checkout), archive.save_runs if archive else _print)
        _take_all(importer, paths, given)
        summary = importer.summary
        for line in error_lines(summary):
            output.tell(f"perfwatch: {line}", "red")
        for line in summary_lines(summary, dry_run):
            output.tell(line)
        if not (summary.runs or summary.errors):
            raise PerfwatchError("there are no results in these files")
        if archive:
            for each in summary.projects:
                output.tell(f"Analysing {each}; `perfwatch alerts` then lists what changed.", "dim")
                archive.catch_up(each)
            if as_json:
                output.show_json(summary.model_dump_json())
    if summary.errors:
        raise typer.Exit(output.EXIT_UNJUDGED)


def _repository(named: Path | None) -> "Repository | None":
    from perfwatch.measure.repository import Repository

    try:
        return Repository.containing(named or Path())
    except PerfwatchError:
        if named:
            raise PerfwatchError(f"--repository: {named} is not a git repository") from None
        return None


def _placer(checkout: "Repository | None") -> "Placer":
    from perfwatch.tracking.importing.placing import Placer

    if checkout is None:
        return Placer()
    checked_out = checkout.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    return Placer(checkout.git, checkout.default_branch, checked_out, checkout.project_name)


def _full_hash(revision: str, checkout: "Repository | None") -> str:
    is_full = len(revision) in (40, 64) and revision.isalnum()
    try:
        return checkout.revision(revision).sha if checkout and not is_full else revision
    except PerfwatchError as error:
        raise PerfwatchError(f"--commit: {error} Outside its repository, give the full hash.") from None


def _print(runs: Iterable["Run"]) -> int:
    for run in runs:
        output.show_json(run.model_dump_json())
    return 0


def _take_all(importer: "Importer", paths: list[Path], given: "Given") -> None:
    from perfwatch.measure.progress import Step, seconds_left, silent
    from perfwatch.tracking.importing.reading import reading_ahead

    with ExitStack() as stack:
        files: list[File] = []
        for path in paths:
            try:
                files += stack.enter_context(_files(path))
            except (PerfwatchError, OSError) as error:
                importer.refuse(str(path), error)
        readings = stack.enter_context(reading_ahead(files, given))
        progress = silent if given.is_dry_run else stack.enter_context(output.showing_progress())
        started = shown = time.monotonic()
        for done, (file, reading) in enumerate(zip(files, readings, strict=True)):
            if (now := time.monotonic()) - shown > SECONDS_BETWEEN_STEPS:
                shown = now
                progress(Step("importing", done, len(files), seconds_left(now - started, done, len(files))))
            importer.take(file, reading)


@contextmanager
def _files(path: Path) -> Iterator[list["File"]]:
    from perfwatch.formats.files import files_at

    with ExitStack() as stack:
        label, root = str(path), path.resolve().parent.parent  # asv describes its results a folder above them
        if label == "-" or path.is_fifo():  # which can be read only once
            root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            with (
                sys.stdin.buffer if label == "-" else path.open("rb") as pipe,
                (root / "-").open("wb") as copy,
            ):
                shutil.copyfileobj(pipe, copy)
            path = root / "-"
        yield stack.enter_context(files_at(path, label, root))
