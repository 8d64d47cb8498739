"""What a comparison would cost each month, were it merged."""

from perfwatch.model.alert import Finding, Impact
from perfwatch.model.comparison import Comparison, Row
from perfwatch.model.fields import case_key
from perfwatch.model.pull import PricedComparison
from perfwatch.model.verdict import Verdict
from perfwatch.tracking.cost.price_book import NoCostError, today
from perfwatch.tracking.cost.pricing import Pricing


def priced(pricing: Pricing, comparison: Comparison) -> PricedComparison:
    impact = _impact(pricing, comparison) if pricing.mix else None
    return PricedComparison(gpu_hour_price=_price(pricing, comparison), impact=impact)


def _price(pricing: Pricing, comparison: Comparison) -> float | None:
    """As the project's own cost pages have it: with idle hours, and electricity at the base's draw."""
    testbed, rows = comparison.testbed, comparison.results
    try:
        tariff = pricing.book.tariff(testbed.label, today())
    except NoCostError:
        return comparison.gpu_hour_price
    each = ((row.base or 0) / testbed.using(row.gpus).count for row in rows if row.metric == "power")
    watts = max(each, default=0)  # of one card
    return tariff.charge(3600 / testbed.count, 3600 * watts) or comparison.gpu_hour_price


def _impact(pricing: Pricing, comparison: Comparison) -> Impact:
    mixed = {(case_key(case.benchmark, case.params), case.testbed): case for _, case in pricing.mix}
    using = comparison.testbed.using
    rows = [
        (row, case)
        for row in comparison.results
        if (case := mixed.get((case_key(row.benchmark, row.params), using(row.gpus).label)))
    ]
    if not any(row.verdict.is_judged or row.newly_failed for row, _ in rows):
        return Impact(reason="no case of the traffic mix was judged on this testbed")
    findings = [
        _as_finding(
            row, (case.members.get(row.metric) or next(iter(case.members.values())))[0].id, comparison
        )
        for row, case in rows
        if row.newly_failed or (row.verdict.is_change and row.metric in case.members)
    ]
    if not any(finding.gating for finding in findings):
        return Impact(dollars_per_month=0, kwh_per_month=0, reason="no case of the traffic mix changed")
    return pricing.impact(findings)


def _as_finding(row: Row, series: int, comparison: Comparison) -> Finding:
    return Finding(
        **row.model_dump(include={"benchmark", "params", "metric", "unit", "better", "gating", "change"}),
        testbed=comparison.testbed.using(row.gpus).label,
        series=series,
        branch=None,
        kind="failure" if row.verdict is Verdict.FAILED else "step",
        verdict=row.verdict,
        commit=comparison.head.sha,
        last_before=comparison.base.sha,
        first_after=comparison.head.sha,
        before=row.base,
        after=row.head,
    )
