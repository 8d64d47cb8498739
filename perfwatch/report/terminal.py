"""Comparisons and runs as terminal text. Users' text goes in as Text, never as markup."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import set_cell_size
from rich.text import Text

from perfwatch.analysis.cost import COST_METRIC, COST_UNIT, NO_PRICE, costs_of
from perfwatch.model.comparison import ComparedRevision, Comparison
from perfwatch.model.fields import case_key, case_name
from perfwatch.model.run import Result, Run, Testbed
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.differences import describe_packages, describe_variation
from perfwatch.report.view import COLUMNS, Line, describe_revision, price_note, view_of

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
# Controls other than the newline; what reorders or breaks a line; and bytes of a file name that is not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Escape sequences in a name or an error must not reach the terminal."""
    return Text(_UNSAFE.sub(" ", text), style=style)


def one_line(text: str, style: str = "") -> Text:
    """A name must not start a line of its own, which could pass for a verdict."""
    return plain(text.replace("\n", " "), style)


def _padded(name: str, width: int) -> str:
    return set_cell_size(one_line(name).plain, width)


def _widest(names: Iterable[str]) -> int:
    return max((one_line(name).cell_len for name in names), default=0)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[Text]:
    table = [header, *rows]
    widths = [_widest(column) for column in zip(*table, strict=True)]
    for row in table:
        cells = [_padded(cell, width) for cell, width in zip(row, widths, strict=True)]
        yield plain("  ".join(cells).rstrip(), "dim" if row is header else "")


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
    label_width = _widest(line.label for line in lines)
    table = [line.cells for line in lines if line.cells]
    widths = [_widest(column) for column in zip(COLUMNS[:-1], *table, strict=True)]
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
    text = Text(f"  {_padded(line.label, label_width)}  {cells}")
    text.append(line.word, style=style if line.gating else style.replace("bold", "").strip() + " dim")
    if line.reason:
        reason = line.reason.replace("\n", "\n    ")
        text.append_text(plain(f"\n    {reason}" if line.cells else f": {reason}"))
    return text


def run_lines(run: Run, gpu_hour_price: float | None = None) -> Iterator[Text]:
    by_case: dict[str, list[Result]] = {}
    for result in run.results:
        by_case.setdefault(case_name(result.benchmark, result.params), []).append(result)
    costs = costs_of(run, gpu_hour_price)
    for name, results in by_case.items():
        yield one_line(f"  {name}", "bold")
        described = list(_described(results))
        if (key := case_key(results[0].benchmark, results[0].params)) in costs:
            cost = costs[key]
            text = f"unavailable: {NO_PRICE}" if cost is None else f"{numbers.number(cost)} {COST_UNIT}"
            described.append((COST_METRIC, text, "dim"))
        width = _widest(label for label, _, _ in described)
        for label, text, style in described:
            indented = text.replace("\n", "\n      ")
            yield plain(f"    {_padded(label, width)}  {indented}", style)
    if gpu_hour_price and costs:
        yield plain(f"  {price_note(gpu_hour_price, run.testbed)}", "dim")


def _described(results: list[Result]) -> Iterator[tuple[str, str, str]]:
    """A label, a text and a style for each line. Percentiles join the line of their mean."""
    means = {result.metric for result in results if result.metric.endswith("_mean")}

    def joins_mean(result: Result) -> bool:
        named = numbers.PERCENTILE.fullmatch(result.metric)
        return bool(named and f"{named[1]}_mean" in means) and result.status == "ok" and not result.gating

    spreads = numbers.percentiles((r.metric, r.median, r.unit or "") for r in results if joins_mean(r))
    for result in sorted(results, key=lambda result: (not result.gating, result.metric)):
        if not joins_mean(result):
            spread = spreads.get(result.metric.removesuffix("_mean")) if result.metric in means else None
            style = "red" if result.status == "failed" else "" if result.gating else "dim"
            yield result.metric, "; ".join(filter(None, (_describe(result), spread))), style


def _describe(result: Result) -> str:
    if result.status != "ok":
        return f"{result.status}: {result.reason}" if result.reason else result.status
    medians = [statistics.median(trial) for trial in result.trials]
    middle = result.median
    text = numbers.quantity(middle, result.unit or "")
    if result.gating and len(medians) > 1 and middle:
        spread = numbers.percent(statistics.stdev(medians) / abs(middle), signed=False)
        text += f"  ± {spread} between {len(medians)} processes"
        if result.method:
            text += f", {result.method}"
    return text
