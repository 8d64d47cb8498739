"""A case's metrics on one commit axis, with what happened along it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from perfwatch.analysis.cost.tokens import COST_METRIC
from perfwatch.analysis.history.noise import LEVEL_WIDTH
from perfwatch.caching import cached_property
from perfwatch.model.chart import Chart, Mark, MarkKind, Panel
from perfwatch.model.fields import storable
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.alerts import describe_environment, short, trade_off
from perfwatch.store.findings import Filed, filed_in
from perfwatch.tracking.browsing.metrics import COST
from perfwatch.tracking.browsing.panels import MOST_MARKS, Layer, PanelMaker, evenly, new_methods
from perfwatch.tracking.cost.meter import metered
from perfwatch.tracking.cost.pricing import PRICE_CHANGED
from perfwatch.tracking.operations.operation import Visit
from perfwatch.tracking.timeline import CaseHistory, Line, Track, TrackedCase
from perfwatch.tracking.watch.environment import lasting_changes

LONGEST_SUBJECT = 80
HASH_DIGITS = 12
_KINDS: dict[Verdict, MarkKind] = {Verdict.REGRESSION: "regression", Verdict.IMPROVEMENT: "improvement"}


@dataclass(frozen=True)
class Charting:
    visit: Visit
    line: Line
    span: range
    cases: Sequence[TrackedCase]  # the one that is looked at, and then its overlays
    metrics: Sequence[str]
    relative: bool = False
    prices_of: date | None = None  # with one, cost is also drawn at that day's prices

    @cached_property
    def findings(self) -> list[Filed]:
        """The case's in this span, in any metric, worst first."""
        positions, filed = self.line.positions, filed_in(self.visit.connection, self.cases[0].series_ids)
        return [each for each in filed if positions.get(each.finding.commit, -1) in self.span]

    @cached_property
    def histories(self) -> list[CaseHistory]:
        # The noise band needs the neighbours of a short span too.
        read = range(self.span.start - LEVEL_WIDTH, self.span.stop + LEVEL_WIDTH)
        wanted = [
            case.only([*self.metrics, *(metered(case) if COST in self.metrics else ())])
            for case in self.cases
        ]
        return list(self.visit.timeline.histories(wanted, self.line.only(read)))

    @cached_property
    def changes(self) -> list[list[Filed]]:
        """The findings by commit, newest first, and worst first within each."""
        newest_first = sorted(self.findings, key=lambda each: -self.line.positions[each.finding.commit])
        return [list(alike) for _, alike in groupby(newest_first, lambda each: each.finding.commit)]

    @cached_property
    def _steps(self) -> list[int]:
        moves = [each.finding for each in self.findings if each.finding.is_move and each.finding.settled]
        return sorted({self.line.positions[each.commit] for each in moves if each.kind != "drift"})

    def chart(self) -> Chart:
        """It starts at the first result, and goes on to the span's end, so that a silence shows."""
        panels, marks = list(filter(None, map(self._panel, self.metrics))), list(self._machine_marks())
        drawn = {mark.x for mark in marks} | {*self.span[-1:]}
        for panel in panels:
            drawn.update(*(trace.x for trace in panel.traces), (mark.x for mark in panel.marks))
        return Chart(
            first=min(drawn, default=0),
            last=self.span.stop - 1,
            panels=panels,
            marks=marks,
            commits={position: self._described(position) for position in sorted(drawn)},
        )

    def _described(self, position: int) -> tuple[str, str, str]:
        commit = self.line.commits[position]
        day = commit.time.date().isoformat() if commit.time else ""
        return commit.sha[:HASH_DIGITS], day, storable(commit.subject or "", LONGEST_SUBJECT)

    def _track(self, history: CaseHistory, metric: str) -> Track | None:
        if metric == COST and metric not in history.case.members:
            return self.visit.pricing.cost_track(history)
        return history.tracks.get(metric)

    def _panel(self, metric: str) -> Panel | None:
        own, *others = self.histories
        if (track := self._track(own, metric)) is None:
            return None
        layers = [Layer(_label(own.case, self.cases), 0, track)]
        for look, other in enumerate(others, 1):
            if (overlay := self._track(other, metric)) and overlay.series.unit == track.series.unit:
                layers.append(Layer(_label(other.case, self.cases), look, overlay))
        is_cost = metric not in own.case.members
        if is_cost and self.prices_of and (constant := self.visit.pricing.cost_track(own, self.prices_of)):
            layers = [
                Layer("At each day's prices", 0, track),
                Layer(f"At the prices of {self.prices_of}", 1, constant),
            ]
        source = next(name for name, each in own.tracks.items() if each.series.id == track.series.id)
        moves = [each for each in self.findings if each.finding.metric == source and each.finding.is_move]
        repriced = [point.position for point in track.measured if is_cost and point.reason == PRICE_CHANGED]
        maker = PanelMaker(self.span, [*self._steps, *repriced], self.relative)
        broken = (each.finding for each in self.findings if each.finding.kind == "budget")
        limit = next(
            (each.limit for each in broken if each.metric == (COST_METRIC if is_cost else metric)), None
        )
        panel = maker.panel(
            metric, layers, [self._change_mark(each, is_cost) for each in moves[:MOST_MARKS]], limit
        )
        panel.marks += [Mark(kind="price", x=at, detail=PRICE_CHANGED) for at in repriced if at in self.span]
        return panel

    def _change_mark(self, filed: Filed, of_cost: bool) -> Mark:
        finding, change = filed.finding, filed.finding.change
        if of_cost and change is not None:
            change = 1 / (1 + change) - 1 if change > -1 else None
        where = f"alert {filed.alert}" if filed.alert else "suspected" if not finding.settled else "change"
        if filed.state == "false_alarm":
            where += ", a false alarm"
        is_real = finding.settled and filed.state != "false_alarm"
        return Mark(
            kind=_KINDS.get(finding.verdict, "changed") if is_real else "suspicion",
            x=self.line.positions[finding.commit],
            label=numbers.percent(change)
            if is_real and change is not None and (finding.before or 0) > 0
            else "",
            detail=f"{where}: {trade_off([finding])}",
        )

    def _machine_marks(self) -> Iterator[Mark]:
        timeline, tracks = self.visit.timeline, self.histories[0].tracks
        points = next((tracks[name].measured for name in (*self.metrics, *tracks) if name in tracks), [])
        timeline.read_facts(points)
        upgrades = [
            Mark(kind="environment", x=point.position, detail=describe_environment(changes))
            for index, point in enumerate(points)
            if index
            and point.position in self.span
            and point.run.environment_id != points[index - 1].run.environment_id
            and (changes := lasting_changes(timeline, points, index, index))
        ]
        yield from evenly(upgrades)
        for point in evenly([points[index] for index in new_methods(points)]):
            if point.position in self.span:
                yield Mark(kind="method", x=point.position, detail="a new measuring method or version")


def _label(case: TrackedCase, among: Sequence[TrackedCase]) -> str:
    """What sets it apart from the others."""
    if len(among) == 1:
        return ""
    parts = [case.benchmark] if any(other.benchmark != case.benchmark for other in among) else []
    parts += [f"{k}={v}" for k, v in case.params.items() if any(other.params.get(k) != v for other in among)]
    parts += [case.testbed] if any(other.testbed != case.testbed for other in among) else []
    return short(", ".join(parts) or case.name)
