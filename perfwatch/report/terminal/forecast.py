"""What `--plan` prints."""

from collections.abc import Iterator

from rich.text import Text

from perfwatch.model.forecast import Forecast, Outlay
from perfwatch.report import numbers
from perfwatch.report.cost import money
from perfwatch.report.text import one_line, plain, table_lines

CASES_NAMED = 3
_HEADER = ("time", "GPU-minutes", "cost", "GPUs", "commits", "case")


def forecast_lines(forecast: Forecast) -> Iterator[Text]:
    cases = numbers.counted(len(forecast.cases), "case")
    yield one_line(f"{cases} on {forecast.testbed.label}, in {forecast.processes} processes a commit", "bold")
    rows = [
        (*_cells(each.outlay), str(each.gpus), f"{each.sides:,}", each.case)
        for each in sorted(forecast.cases, key=lambda each: -each.outlay.seconds if each.outlay else 1)
    ]
    unknown = sum(each.outlay is None for each in forecast.cases)
    sums = {"starting": forecast.starting, "at least" if unknown else "in all": forecast.total}
    if forecast.most:
        sums["if undecided cases use up the budget"] = forecast.most
    yield from table_lines(_HEADER, [*rows, *((*_cells(each), "", "", name) for name, each in sums.items())])
    if unknown:
        yield plain(
            f"The sums leave out {numbers.counted(unknown, 'case')} with no past duration on this hardware.",
            "yellow",
        )
    if lacking := forecast.lacking_gpus:
        named = ", ".join(lacking[:CASES_NAMED]) + (", …" if lacking[CASES_NAMED:] else ".")
        yield one_line(
            f"{numbers.counted(len(lacking), 'case')} would be skipped for want of GPUs: {named}", "yellow"
        )
    if forecast.already_stored:
        yield plain(f"{numbers.counted(forecast.already_stored, 'case')} stored already would be skipped.")
    if forecast.why_no_dollars:
        yield one_line(f"{forecast.why_no_dollars}; set gpu_hour_price, or use `perfwatch price set`.", "dim")
    yield plain("Estimated from past durations, without builds. Nothing was measured.", "dim")


def _cells(outlay: Outlay | None) -> tuple[str, str, str]:
    if outlay is None:
        return "unknown", numbers.NOTHING, numbers.NOTHING
    time = "under 1 s" if outlay.seconds < 1 else numbers.duration(outlay.seconds)
    cost = "under $0.01" if outlay.dollars and outlay.dollars < 0.01 else money(outlay.dollars)
    return time, f"{outlay.gpu_minutes:,.1f}", cost
