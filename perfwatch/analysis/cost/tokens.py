"""Dollars per million tokens. Computed on reading, so a price is never mistaken for a measurement."""

from perfwatch.model.comparison import Comparison, Row
from perfwatch.model.fields import CaseKey, case_key
from perfwatch.model.run import Run
from perfwatch.model.verdict import Verdict

COST_METRIC = "cost"
COST_UNIT = "$/M tokens"
NO_PRICE = "no gpu_hour_price is set"


def cost_per_million_tokens(tokens_per_second: float, dollars_per_hour: float) -> float:
    """Assumes hardware that is always busy."""
    return dollars_per_hour / 3600 / tokens_per_second * 1e6


def costs_of(run: Run, price: float | None) -> dict[CaseKey, float | None]:
    """For each case with a gating rate in tokens/s; None where there is no price."""
    costs: dict[CaseKey, float | None] = {}
    for rate in run.results:
        if rate.status == "ok" and rate.unit == "tokens/s" and rate.gating and rate.median > 0:
            gpus = run.testbed.using(rate.gpus).count
            cost = None if price is None else cost_per_million_tokens(rate.median, price * gpus)
            costs.setdefault(case_key(rate.benchmark, rate.params), cost)
    return costs


def with_cost(comparison: Comparison) -> Comparison:
    """Adds a cost row after the first gating rate in tokens/s of each case."""
    price = comparison.gpu_hour_price
    costed: set[CaseKey] = {
        case_key(row.benchmark, row.params) for row in comparison.results if row.metric == COST_METRIC
    }
    rows = []
    for row in comparison.results:
        rows.append(row)
        is_rate = row.unit == "tokens/s" and row.gating and (row.base or row.head)
        if is_rate and (key := case_key(row.benchmark, row.params)) not in costed:
            costed.add(key)
            hourly = None if price is None else price * comparison.testbed.using(row.gpus).count
            rows.append(_cost_row(row, hourly))
    return comparison.model_copy(update={"results": rows})


def _cost_row(rate: Row, dollars_per_hour: float | None) -> Row:
    row = Row(
        benchmark=rate.benchmark,
        params=rate.params,
        metric=COST_METRIC,
        verdict=rate.verdict,
        unit=COST_UNIT,
        better="lower",
        gating=False,
        gpus=rate.gpus,
    )
    if dollars_per_hour is None:
        row.verdict, row.reason = Verdict.UNAVAILABLE, NO_PRICE
        return row
    row.base = cost_per_million_tokens(rate.base, dollars_per_hour) if rate.base else None
    row.head = cost_per_million_tokens(rate.head, dollars_per_hour) if rate.head else None
    if rate.change is not None and rate.change > -1:
        row.change = _inverse(rate.change)
    if rate.interval is not None and min(rate.interval) > -1:
        row.interval = _inverse(rate.interval[1]), _inverse(rate.interval[0])
    row.detectable, row.processes = rate.detectable, rate.processes
    row.method = f"from {rate.metric}, at an assumed ${dollars_per_hour:,.2f} an hour"
    return row


def _inverse(change: float) -> float:
    return 1 / (1 + change) - 1
