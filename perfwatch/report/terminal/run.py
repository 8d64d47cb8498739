"""A run as terminal text."""

import statistics
from collections.abc import Iterator

from rich.text import Text

from perfwatch.analysis.cost.tokens import COST_METRIC, COST_UNIT, NO_PRICE, costs_of
from perfwatch.model.fields import case_key, case_name
from perfwatch.model.run import Result, Run
from perfwatch.report import numbers
from perfwatch.report.comparison import price_note
from perfwatch.report.text import one_line, padded, plain, widest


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
        width = widest(label for label, _, _ in described)
        for label, text, style in described:
            indented = text.replace("\n", "\n      ")
            yield plain(f"    {padded(label, width)}  {indented}", style)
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
