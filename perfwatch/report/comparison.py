"""A comparison arranged for reading: a headline, then each case with its lines, worst first."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from perfwatch.analysis.cost.tokens import COST_METRIC, with_cost
from perfwatch.analysis.verdicts import DEFAULT_TOLERANCE
from perfwatch.model.comparison import ComparedRevision, Comparison, Outcome, Row
from perfwatch.model.run import Testbed
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers

COLUMNS = ("base", "head", "change", "95% interval", "could see", "verdict")
TAIL_STANDS_OUT = 1.5  # times the mean's change
_ORDER = list(Verdict)
_WITHOUT_ALARM = {Verdict.REGRESSION: "worse", Verdict.IMPROVEMENT: "better"}
_PER = {"energy_per_request": "/request", "energy_per_token": "/token", "energy_per_call": "/call"}
# The first restate another metric. The second get a line of their own only when they move.
RESTATED = {"request_rate", "flop_rate", "bandwidth", "energy_per_token", "roofline"}
_BACKGROUND = {"power", "peak_memory", "fragmentation"}
_SUFFIXES = _PER | {"peak_memory": " peak", "roofline": " of the roofline", "fragmentation": " fragmentation"}


@dataclass(frozen=True)
class Line:
    label: str
    cells: tuple[str, ...]  # the columns before the verdict; none if there is nothing but a reason
    verdict: Verdict
    word: str
    gating: bool
    reason: str | None
    row: Row


@dataclass(frozen=True)
class CaseView:
    name: str
    lines: list[Line]
    details: str
    percentiles: list[str]


@dataclass(frozen=True)
class ComparisonView:
    comparison: Comparison
    outcome: Outcome
    headline: str
    cases: list[CaseView]
    footnotes: list[str]


def view_of(stored: Comparison) -> ComparisonView:
    comparison = with_cost(stored)
    cases = list(map(case_view, worst_cases_first(comparison)))
    footnotes = [*assumptions_of(comparison), *comparison.notes]
    return ComparisonView(comparison, comparison.outcome(), headline_of(comparison), cases, footnotes)


def worst_cases_first(comparison: Comparison) -> list[list[Row]]:
    by_case: dict[str, list[Row]] = {}
    for row in comparison.results:
        by_case.setdefault(row.case, []).append(row)
    return sorted(by_case.values(), key=_rank)


def verdict_on(case: list[Row]) -> Verdict:
    """The most urgent among its gating metrics."""
    return _ORDER[_rank(case)[0]]


def is_noise(case: list[Row]) -> bool:
    """A case that is inconclusive is none if it seems to have moved far, or has no estimate at all."""

    def is_near(row: Row) -> bool:
        return row.change is not None and abs(row.change) <= (row.tolerance or DEFAULT_TOLERANCE)

    judged = [row for row in case if row.gating] or case
    is_quiet = verdict_on(case) in (Verdict.UNCHANGED, Verdict.INCONCLUSIVE)
    return is_quiet and all(is_near(row) for row in judged if row.verdict is Verdict.INCONCLUSIVE)


def describe_revision(revision: ComparedRevision) -> str:
    if revision.dirty:
        return f"the working tree, on {revision.sha[:8]}"
    label = "" if revision.sha.startswith(revision.label) else f" ({revision.label})"
    return f"{revision.sha[:8]}{label} {revision.subject}".strip()


def describe_counts(counts: Mapping[Verdict, int]) -> str:
    nouns = (Verdict.REGRESSION, Verdict.IMPROVEMENT)
    return ", ".join(
        numbers.counted(counts[verdict], verdict) if verdict in nouns else f"{counts[verdict]:,} {verdict}"
        for verdict in _ORDER
        if counts.get(verdict)
    )


def price_note(price: float, testbed: Testbed, is_setting: bool = True) -> str:
    """Unlike the setting, a project's price has its idle hours in it."""
    what = "GPU-hour" if testbed.accelerator else "hour of this machine"
    per = f"{what}, always busy (gpu_hour_price)" if is_setting else f"busy {what}"
    return f"Cost assumes ${price:,.2f} per {per}."


def headline_of(comparison: Comparison) -> str:
    counts = Counter(row.verdict for row in comparison.results if row.gating)
    outcome = comparison.outcome()
    if outcome == "regressed":
        lead = "Regressed" if counts[Verdict.REGRESSION] else "Newly failing"
    elif comparison.interrupted:
        lead = "Interrupted"
    elif outcome == "unjudged":
        lead = "Nothing could be judged"
    else:
        lead = "No regression found"
    return f"{lead}: {describe_counts(counts)}." if counts else f"{lead}."


def assumptions_of(comparison: Comparison, is_setting: bool = True) -> list[str]:
    """Behind its cost and energy rows."""
    notes = []
    if comparison.gpu_hour_price and any(row.metric == COST_METRIC for row in comparison.results):
        notes.append(price_note(comparison.gpu_hour_price, comparison.testbed, is_setting))
    if comparison.idle_watts and any(row.metric == "power" for row in comparison.results):
        idle = f"{comparison.idle_watts:.0f} W"
        notes.append(f"Energy is the whole card's. Idle, it drew {idle}, which is not subtracted.")
    return notes


def _rank(rows: list[Row]) -> tuple[int, float]:
    gating = [row for row in rows if row.gating] or rows
    return min((_ORDER.index(row.verdict), -abs(row.change or 0) * row.verdict.is_change) for row in gating)


def case_view(rows: list[Row], folding: bool = True) -> CaseView:
    by_metric = {row.metric: row for row in rows}

    def is_detail(row: Row) -> bool:
        if percentile := numbers.PERCENTILE.fullmatch(row.metric):
            folded = not row.verdict.is_change or _moved_alike(row, by_metric.get(f"{percentile[1]}_mean"))
        else:
            folded = row.metric in RESTATED or (row.metric in _BACKGROUND and not row.verdict.is_change)
        return folding and folded and not row.gating

    folded = [
        (row.metric, row.head, row.unit or "") for row in rows if is_detail(row) and row.head is not None
    ]
    spreads = [f"head's {family}: {text}" for family, text in numbers.percentiles(folded).items()]
    details = [
        numbers.quantity(value, unit) + _SUFFIXES.get(name, "")
        for name, value, unit in folded
        if not numbers.PERCENTILE.fullmatch(name)
    ]
    if rows[0].processes:
        details += [*filter(None, [rows[0].method]), f"{rows[0].processes} processes a side"]
    lines = [
        line_of(row, repeats=row.reason == rows[0].reason and row is not rows[0])
        for row in rows
        if not is_detail(row)
    ]
    return CaseView(rows[0].case, lines, " · ".join(details), spreads)


def _moved_alike(percentile: Row, mean: Row | None) -> bool:
    """The mean's line then speaks for the percentile."""
    if mean is None or mean.verdict is not percentile.verdict or not (mean.change and percentile.change):
        return False
    return percentile.change / mean.change < TAIL_STANDS_OUT


def line_of(row: Row, repeats: bool = False) -> Line:
    has_values = row.base is not None or row.head is not None
    factor, unit = numbers.scale_for(row.unit or "", row.base, row.head)
    if row.metric in _PER:
        label = unit + _PER[row.metric]
    elif row.metric in ("throughput", COST_METRIC) and unit:
        label = unit
    else:
        label = row.metric.replace("_", " ")
        if has_values and unit not in ("", "unit") and not label.endswith(f" {unit}"):
            label += f", {unit}"
    cells = (
        *(numbers.number(None if value is None else value / factor) for value in (row.base, row.head)),
        numbers.percent(row.change),
        numbers.interval(row.interval),
        numbers.percent(row.detectable, signed=False),
    )
    word = row.verdict.value
    if not row.gating and row.metric != COST_METRIC:  # cost restates a rate that gates
        word = _WITHOUT_ALARM.get(row.verdict, word)
    if row.verdict is Verdict.FAILED:
        word = "newly failed" if row.newly_failed else "failed, as on the base"
    reason = None if repeats else row.reason
    return Line(label, cells if has_values else (), row.verdict, word, row.gating, reason, row)
