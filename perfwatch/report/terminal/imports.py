"""An import's summary in words."""

from collections.abc import Iterator

from perfwatch.model.imports import ImportSummary
from perfwatch.report.numbers import counted, first_few

MOST_ERRORS_SHOWN = 20
MOST_FILES_NAMED = 5


def error_lines(summary: ImportSummary) -> Iterator[str]:
    yield from summary.errors[:MOST_ERRORS_SHOWN]
    if (hidden := len(summary.errors) - MOST_ERRORS_SHOWN) > 0:
        yield f"and {counted(hidden, 'more file')} with a fault; --json lists them all"


def summary_lines(summary: ImportSummary, is_dry_run: bool) -> Iterator[str]:
    if summary.runs:
        files = ", ".join(counted(count, f"{name} file") for name, count in summary.files.items())
        absent = ", ".join(
            f"{count:,} {status}" for status, count in summary.results.items() if status != "ok"
        )
        results = counted(sum(summary.results.values()), "result") + f" ({absent})" * bool(absent)
        yield f"Read {files}: {results}."
    for what, count in summary.left_out.items():
        yield f"Left out: {what} ({count:,})."
    if summary.unknown:
        yield f"Left out, as in no known format: {first_few(summary.unknown, MOST_FILES_NAMED)}."
    yield from summary.notes
    if summary.runs and not is_dry_run:
        known = summary.runs - summary.created
        already = f"; {known:,} stored already" * bool(known)
        yield f"Stored {counted(summary.created, 'run')}{already}, in {', '.join(summary.projects)}."
