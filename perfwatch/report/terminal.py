"""Comparisons and runs as terminal text. Users' text goes in as Text, never as markup."""

import re
import statistics
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from perfwatch.model.comparison import Comparison
from perfwatch.model.fields import case_name
from perfwatch.model.run import Result, Run
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.view import COLUMNS, Line, describe_revision, view_of

_STYLES = {
    Verdict.REGRESSION: "bold red",
    Verdict.FAILED: "bold red",
    Verdict.IMPROVEMENT: "bold green",
    Verdict.CHANGED: "bold",
    Verdict.INCONCLUSIVE: "yellow",
    Verdict.NEW: "cyan",
    Verdict.GONE: "cyan",
}
_HEADLINES = {"regressed": "bold red", "passed": "bold green", "unjudged": "bold yellow"}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: str, style: str = "") -> Text:
    """Escape sequences in a name or an error must not reach the terminal."""
    return Text(_CONTROL.sub(" ", text), style=style)


def comparison_lines(comparison: Comparison) -> Iterator[Text]:
    view = view_of(comparison)
    yield plain(f"base  {describe_revision(comparison.base)}")
    yield plain(f"head  {describe_revision(comparison.head)}")
    yield plain(f"on    {comparison.testbed.label}, in {numbers.duration(comparison.seconds)}")
    yield Text()

    lines = [line for case in view.cases for line in case.lines]
    label_width = max((cell_len(line.label) for line in lines), default=0)
    widths = [
        max(map(cell_len, column))
        for column in zip(COLUMNS, *(n.cells for n in lines if n.cells), strict=False)
    ]
    if any(line.cells for line in lines):
        titles = "  ".join(title.rjust(width) for title, width in zip(COLUMNS[:-1], widths, strict=True))
        yield Text(f"  {'':{label_width}}  {titles}  {COLUMNS[-1]}", style="dim")
    for case in view.cases:
        yield plain(case.name.replace("\n", " "), "bold")
        for line in case.lines:
            yield _metric_line(line, label_width, widths)
        if case.details:
            yield plain(f"  {case.details}", "dim")
    yield Text()
    for note in view.footnotes:
        yield plain(note, "dim")
    yield plain(view.headline, _HEADLINES[view.outcome])


def _metric_line(line: Line, label_width: int, widths: list[int]) -> Text:
    cells = "".join(f"{cell:>{width}}  " for cell, width in zip(line.cells, widths, strict=False))
    style = _STYLES.get(line.verdict, "")
    text = plain(f"  {line.label:{label_width}}  {cells}")
    text.append(line.word, style=style if line.gating else style.replace("bold", "").strip() + " dim")
    if line.reason:
        reason = line.reason.replace("\n", "\n    ")
        text.append_text(plain(f"\n    {reason}" if line.cells else f": {reason}"))
    return text


def run_lines(run: Run) -> Iterator[Text]:
    by_case: dict[str, list[Result]] = {}
    for result in run.results:
        by_case.setdefault(case_name(result.benchmark, result.params), []).append(result)
    for name, results in by_case.items():
        yield plain(f"  {name}", "bold")
        width = max(len(result.metric) for result in results)
        for result in sorted(results, key=lambda result: not result.gating):
            style = "red" if result.status == "failed" else "" if result.gating else "dim"
            yield plain(f"    {result.metric:{width}}  {_describe(result)}", style)


def _describe(result: Result) -> str:
    if result.status != "ok":
        return f"{result.status}: {result.reason}".replace("\n", "\n      ")
    medians = [statistics.median(trial) for trial in result.trials]
    middle = statistics.median(medians)
    text = numbers.quantity(middle, result.unit or "")
    if result.gating and len(medians) > 1 and middle:
        spread = numbers.percent(statistics.stdev(medians) / abs(middle), signed=False)
        text += f"  ± {spread} between {len(medians)} processes, {result.method}"
    return text
