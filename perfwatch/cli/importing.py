import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError

SUFFIXES = (".json", ".jsonl", ".ndjson")


def import_runs(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders, or - for stdin.")],
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Store under this project, whatever the files say.")
    ] = None,
    commit: Annotated[str | None, typer.Option(metavar="SHA", help="For documents that name none.")] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The benchmark, for results that name none.")
    ] = None,
    unit: Annotated[
        str | None, typer.Option("--unit", metavar="UNIT", help="For results that have none.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the documents, and store nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Store run documents, and bring the alerts up to date. Importing twice changes nothing.

    A file with a fault is named and left out, and the exit status is then 2.
    """
    with output.reporting_errors(as_json):
        from perfwatch.formats.run_documents import Fallbacks, read_runs
        from perfwatch.report.numbers import counted
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive

        if project is not None:
            options.check_project_name(project)
        fallbacks = Fallbacks(project, commit, name, unit)
        archive = None if dry_run else open_archive(Settings())
        read: Counter[str] = Counter()
        created, faults = 0, []
        for label, file in _files(paths):
            try:
                # Read twice, so that a fault near the end is found before anything is stored or printed.
                in_file = Counter(run.project for run in read_runs(file, fallbacks))
                if not in_file:
                    raise PerfwatchError("it holds no run documents")
                if archive:
                    created += archive.save_runs(read_runs(file, fallbacks))
                else:
                    for run in read_runs(file, fallbacks):
                        output.show_json(run.model_dump_json())
                read += in_file
            except (PerfwatchError, OSError) as error:
                faults.append(f"{label}: {getattr(error, 'strerror', None) or error}")
                output.tell(f"perfwatch: {faults[-1]}", "red")
        if archive:
            if read:
                known = read.total() - created
                output.tell(f"Stored {counted(created, 'run')}{f'; {known:,} stored already' * bool(known)}.")
            for each in read:
                archive.catch_up(each)
            if as_json:
                answer = {"runs": read.total(), "created": created, "projects": list(read), "errors": faults}
                output.show_json(json.dumps(answer))
    if faults:
        raise typer.Exit(output.EXIT_UNJUDGED)


def _files(paths: list[Path]) -> Iterator[tuple[str, Path]]:
    for path in paths:
        if path.is_dir():
            found = sorted(
                file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and file.is_file()
            )
            if not found:
                raise PerfwatchError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}")
            yield from ((str(file), file) for file in found)
        elif str(path) == "-" or path.is_fifo():  # which can be read only once
            with (
                tempfile.NamedTemporaryFile() as copy,
                sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe,
            ):
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                yield str(path), Path(copy.name)
        else:
            yield str(path), path
