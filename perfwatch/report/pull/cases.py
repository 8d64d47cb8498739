"""A comparison's rows gathered into cases, each with one outcome, the worst first."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from perfwatch.analysis.cost.tokens import with_cost
from perfwatch.model.comparison import RAN_ON_BASE, Comparison, Row
from perfwatch.model.fields import CaseKey, case_key
from perfwatch.model.pull import Acceptance, Coverage
from perfwatch.model.verdict import Verdict
from perfwatch.report.comparison import RESTATED


class Outcome(Enum):
    """In the order that they are shown. A case has the first that any of its gating rows has."""

    FAILING = "newly failing"
    REGRESSED = "regressed"
    ACCEPTED = "accepted"
    FAILED = "failing on the base too"
    IMPROVED = "improved"
    CHANGED = "changed"
    INCONCLUSIVE = "inconclusive"
    NEWLY_SKIPPED = "newly skipped"
    MOVED = "moved in a side metric"
    NEW = "new"
    GONE = "gone"
    UNCHANGED = "unchanged"
    UNAVAILABLE = "unavailable"
    SKIPPED = "skipped"
    LEFT_OUT = "not measured"


_RANKS = {outcome: rank for rank, outcome in enumerate(Outcome)}
_OUTCOMES = {
    Verdict.FAILED: Outcome.FAILED,
    Verdict.IMPROVEMENT: Outcome.IMPROVED,
    Verdict.CHANGED: Outcome.CHANGED,
    Verdict.INCONCLUSIVE: Outcome.INCONCLUSIVE,
    Verdict.NEW: Outcome.NEW,
    Verdict.GONE: Outcome.GONE,
    Verdict.UNCHANGED: Outcome.UNCHANGED,
    Verdict.UNAVAILABLE: Outcome.UNAVAILABLE,
    Verdict.SKIPPED: Outcome.SKIPPED,
}


@dataclass(frozen=True)
class Case:
    rows: list[Row]
    outcome: Outcome
    decisive: Row  # the row that gave it its outcome
    acceptance: Acceptance | None = None  # of that row

    @property
    def name(self) -> str:
        return self.decisive.case

    @property
    def key(self) -> CaseKey:
        return case_key(self.decisive.benchmark, self.decisive.params)

    @property
    def timer(self) -> str | None:
        """The method by which a call of it was timed on both sides. Without one it cannot be profiled."""
        timed = (row for row in self.rows if row.times_a_call and None not in (row.base, row.head))
        return next((row.method for row in timed), None)

    def priced_rows(self, comparison: Comparison) -> list[Row]:
        """Case by case, since few of thousands are shown."""
        if comparison.gpu_hour_price is None:
            return self.rows
        return with_cost(comparison.model_copy(update={"results": self.rows})).results


def cases_of(rows: Iterable[Row], acceptances: Sequence[Acceptance] = ()) -> list[Case]:
    coverage = Coverage(acceptances)
    by_case: dict[CaseKey, list[Row]] = {}
    for row in rows:
        by_case.setdefault(case_key(row.benchmark, row.params), []).append(row)
    return sorted((_case(its_rows, coverage) for its_rows in by_case.values()), key=_rank)


def having(cases: Iterable[Case], *outcomes: Outcome) -> list[Case]:
    return [case for case in cases if case.outcome in outcomes]


def slowed(cases: Iterable[Case], *outcomes: Outcome) -> list[Case]:
    """Those with an alarm that comes from timing a call. A profile says nothing of memory or energy."""
    return [
        case
        for case in having(cases, *outcomes)
        if case.timer and any(row.raises_alarm and row.method == case.timer for row in case.rows)
    ]


def _case(rows: list[Row], coverage: Coverage) -> Case:
    def decided_by(row: Row) -> Case:
        if row.raises_alarm:
            if acceptance := coverage.of(row):
                return Case(rows, Outcome.ACCEPTED, row, acceptance)
            return Case(rows, Outcome.FAILING if row.newly_failed else Outcome.REGRESSED, row)
        if row.verdict.is_change and not row.gating:
            return Case(rows, Outcome.MOVED, row)
        if (
            row.verdict is Verdict.SKIPPED
            and (row.reason or "").endswith(RAN_ON_BASE)
            and not row.is_left_out
        ):
            return Case(rows, Outcome.NEWLY_SKIPPED, row)
        return Case(rows, Outcome.LEFT_OUT if row.is_left_out else _OUTCOMES[row.verdict], row)

    telling = [
        row
        for row in rows
        if row.gating or row.newly_failed or (row.verdict.is_change and row.metric not in RESTATED)
    ]
    return min(map(decided_by, telling or rows), key=_rank)


def _rank(case: Case) -> tuple[int, float]:
    return _RANKS[case.outcome], -magnitude(case.decisive)


def magnitude(row: Row) -> float:
    """A halving counts as much as a doubling, and a failure or a change from or to zero as more than any."""
    if row.change is None or row.change <= -1:
        return math.inf if row.verdict.is_change or row.newly_failed else 0.0
    return abs(math.log1p(row.change))
