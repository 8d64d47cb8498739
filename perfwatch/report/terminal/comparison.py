"""A comparison as terminal text."""

from collections.abc import Iterator

from rich.text import Text

from perfwatch.model.comparison import ComparedRevision, Comparison
from perfwatch.model.run import Testbed
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.comparison import COLUMNS, Line, describe_revision, view_of
from perfwatch.report.differences import describe_packages, describe_variation
from perfwatch.report.text import one_line, padded, plain, widest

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


def heading_lines(
    base: ComparedRevision, head: ComparedRevision, testbed: Testbed, seconds: float
) -> Iterator[Text]:
    yield one_line(f"base  {describe_revision(base)}")
    yield one_line(f"head  {describe_revision(head)}")
    yield one_line(f"on    {testbed.label}, in {numbers.duration(seconds)}")


def comparison_lines(comparison: Comparison) -> Iterator[Text]:
    view = view_of(comparison)
    yield from heading_lines(comparison.base, comparison.head, comparison.testbed, comparison.seconds)
    for variation in comparison.varied:
        yield one_line(f"with  {describe_variation(variation)}")
    if comparison.packages:
        yield one_line(f"with  {describe_packages(comparison.packages)}")
    yield Text()

    lines = [line for case in view.cases for line in case.lines]
    label_width = widest(line.label for line in lines)
    table = [line.cells for line in lines if line.cells]
    widths = [widest(column) for column in zip(COLUMNS[:-1], *table, strict=True)]
    if table:
        titles = "  ".join(title.rjust(width) for title, width in zip(COLUMNS[:-1], widths, strict=True))
        yield Text(f"  {'':{label_width}}  {titles}  {COLUMNS[-1]}", style="dim")
    for case in view.cases:
        yield one_line(case.name, "bold")
        for line in case.lines:
            yield _metric_line(line, label_width, widths)
        for details in filter(None, (*case.percentiles, case.details)):
            yield one_line(f"  {details}", "dim")
    yield Text()
    for note in view.footnotes:
        yield plain(note.replace("\n", "\n  "), "dim")
    yield plain(view.headline, _HEADLINES[view.outcome])


def _metric_line(line: Line, label_width: int, widths: list[int]) -> Text:
    cells = "".join(f"{cell:>{width}}  " for cell, width in zip(line.cells, widths, strict=False))
    style = _STYLES.get(line.verdict, "")
    text = Text(f"  {padded(line.label, label_width)}  {cells}")
    text.append(line.word, style=style if line.gating else style.replace("bold", "").strip() + " dim")
    if line.reason:
        reason = line.reason.replace("\n", "\n    ")
        text.append_text(plain(f"\n    {reason}" if line.cells else f": {reason}"))
    return text
