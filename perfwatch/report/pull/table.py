"""The table of changed cases. A case takes one row, so that its long name wraps beside its metrics."""

import math
import re
from collections.abc import Sequence

from perfwatch.analysis.cost.tokens import COST_METRIC, COST_UNIT
from perfwatch.model.comparison import Row
from perfwatch.report import numbers
from perfwatch.report.comparison import RESTATED, line_of
from perfwatch.report.pull import markdown
from perfwatch.report.pull.cases import Case, Outcome, magnitude

COLUMNS = {"Case": ":--", "Metric": ":--", "Before → after": "--:", "Change": "--:", "95% interval": "--:"}
MOST_METRICS = 6
LONGEST_LABEL = 40
ALIKE = 0.2  # changes that differ by less than this share of their size
# Only perfwatch's own metrics and units are written as prose. Any other is users' text.
_OWN_METRICS = re.compile(
    "time|latency|throughput|goodput|cost|value|power|memory|peak_memory|fragmentation|roofline|bandwidth"
    r"|(request|flop)_rate|energy_per_(request|token|call)|(ttft|tpot|itl|latency)_(mean|p[0-9][0-9])"
)
_OWN_UNITS = {None, "unit", "share", "s", "J", "W", "B", "B/s", "FLOP/s", "tokens/s", "requests/s", COST_UNIT}


def case_row(name: str, status: str, rows: Sequence[Row]) -> str:
    """`name` and `status` are Markdown."""
    lines = [(label_of(row, rows), *figures_of(row)) for row in rows]
    return markdown.table_row([f"{name}<br>{status}", *map(markdown.stacked, zip(*lines, strict=True))])


def status_of(case: Case) -> str:
    if case.acceptance:
        return f"accepted by {markdown.code(case.acceptance.by, LONGEST_LABEL)}"
    word = f"**{case.outcome.value}**" if case.outcome is Outcome.REGRESSED else case.outcome.value
    # A case that got faster can regress in energy.
    is_mixed = len({row.verdict for row in case.rows if row.gating}) > 1 and case.decisive.verdict.is_change
    return f"{word} in {metric_name(case.decisive)}" if is_mixed else word


def shown_rows(case: Case, rows: Sequence[Row]) -> list[Row]:
    """Latency, rate, energy and cost, then whatever else moved or gates, as far as there is room."""

    time = next((row for row in rows if row.metric == "time"), None)

    def is_shown(row: Row) -> bool:
        if row is case.decisive or row.raises_alarm:
            return True
        if not row.gating and _is_minor(row, time):
            return False
        is_news = row.verdict.is_change and not (
            row.metric in RESTATED or numbers.PERCENTILE.fullmatch(row.metric)
        )
        return row.head is not None and (row.gating or is_news or _place(row) < _ELSEWHERE)

    def need(row: Row) -> tuple[bool, bool, int, bool, float]:
        return row is not case.decisive, not row.raises_alarm, _place(row), not row.gating, -magnitude(row)

    return sorted(sorted(filter(is_shown, rows), key=need)[:MOST_METRICS], key=_place)


def _is_minor(row: Row, time: Row | None) -> bool:
    """Left to `explain`. Most of a case's latencies and rates only repeat what its time did."""
    if row.metric == "fragmentation":
        return True
    if time is None or row is time or row.unit not in ("s", "requests/s"):
        return False
    if row.metric == "latency_mean" or not (row.change and time.change):
        return row.metric == "latency_mean"
    expected = time.change if row.unit == "s" else -time.change / max(1 + time.change, 1e-9)
    return math.isclose(row.change, expected, rel_tol=ALIKE)


_PLACES = {"time": 0, "latency": 0, "latency_mean": 0, "throughput": 1, "energy_per_request": 2}
_PLACES |= {"energy_per_call": 2, COST_METRIC: 3}
_ELSEWHERE = 4


def _place(row: Row) -> int:
    return _PLACES.get(row.metric, _ELSEWHERE)


def metric_name(row: Row) -> str:
    if _OWN_METRICS.fullmatch(row.metric):
        return _in_capitals(row.metric.replace("_", " "))
    return markdown.code(row.metric, LONGEST_LABEL)


def label_of(row: Row, its_case: Sequence[Row] = ()) -> str:
    """The metric with the unit of its figures."""
    if not _OWN_METRICS.fullmatch(row.metric):
        unit = numbers.scale_for(row.unit or "", row.base, row.head)[1]
        return markdown.code(row.metric if unit in ("", "unit") else f"{row.metric}, {unit}", LONGEST_LABEL)
    label = line_of(row).label
    if row.unit not in _OWN_UNITS:
        return markdown.code(label, LONGEST_LABEL)
    if row.metric == "time" and any(other.unit == "tokens/s" for other in its_case):
        return label.replace("time", "latency")
    return _in_capitals(label)


def _in_capitals(label: str) -> str:
    return re.sub(r"^(ttft|tpot|itl)\b", lambda found: found[0].upper(), label)


def figures_of(row: Row) -> tuple[str, str, str]:
    """Both values, the change, in bold if it is real, and its interval."""
    base, head, change, interval, _ = line_of(row).cells or (numbers.NOTHING,) * 5
    is_real = row.verdict.is_change and row.change is not None
    return f"{base} → {head}", f"**{change}**" if is_real else change, interval
