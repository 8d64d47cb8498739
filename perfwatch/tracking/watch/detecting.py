"""What one case's history shows: steps, drift, broken budgets and failures."""

import itertools
import statistics
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from perfwatch.analysis import Change, find_changes, find_drifts
from perfwatch.analysis.cost.tokens import COST_METRIC, COST_UNIT
from perfwatch.analysis.history.breaches import find_breaches
from perfwatch.analysis.history.jumps import find_jumps
from perfwatch.analysis.history.reverts import reverts
from perfwatch.model.alert import Finding, Kind
from perfwatch.model.project import BudgetTerms
from perfwatch.model.verdict import Verdict
from perfwatch.store.findings import StoredFinding
from perfwatch.tracking.cost.pricing import PRICE_CHANGED, Pricing
from perfwatch.tracking.timeline import CaseHistory, Point, Timeline, Track, by_measure, values_of
from perfwatch.tracking.watch.budgets import limit_in, selects
from perfwatch.tracking.watch.environment import lasting_changes

FAILED_RUNS_TO_SETTLE = 2  # one may be the runner's fault
RECENT_RESULTS = 20
MOST_FAILED_RUNS_NEEDED = 6
POINTS_IN_A_LEVEL = 5


@dataclass(frozen=True)
class Detector:
    timeline: Timeline
    history: CaseHistory

    def findings(self, budgets: Sequence[BudgetTerms], pricing: Pricing) -> list[StoredFinding]:
        tracks = self.history.tracks.values()
        found = [each for track in tracks if track.gating for each in self._movements(track)]
        # The other metrics raise no alarm, so they matter only beside one that does.
        if any(each.finding.settled for each in found):
            described = (each for track in tracks if not track.gating for each in self._movements(track))
            found += [each for each in described if each.finding.settled]
        found += [each for track in tracks for each in self._failures(track)]
        for budget in budgets:
            if selects(budget, self.history.case):
                limited = self.history.tracks.get(budget.metric)
                if limited is None and budget.metric == COST_METRIC:
                    limited = pricing.cost_track(self.history)
                found += self._breaches(limited, budget) if limited else ()
        return found

    def jumps(self, track: Track, real: Collection[int]) -> Iterator[StoredFinding]:
        """Suspicions for agents to test. `real` are the positions of the steps that they have confirmed."""
        points = by_measure(track.points)[track.measured[-1].measure]
        values, spreads = values_of(points), [point.spread for point in points]
        proven = {bisect_left(points, at, key=lambda point: point.position) for at in real}
        for index, returns in find_jumps(values, spreads, self.timeline.project.settings.threshold, proven):
            before, after = values[index - 1 : index + 1]
            if not returns or index - 1 in proven:
                told = {"change": after / before - 1, "before": before, "after": after, "settled": False}
                verdict = _verdict(points[0], before, after)
                yield self._finding(
                    "step", track, points, (index, index, index), None, verdict=verdict, **told
                )

    def _movements(self, track: Track) -> Iterator[StoredFinding]:
        for points in by_measure(track.points).values():
            values = values_of(points)
            changes = find_changes(values, threshold=self.timeline.project.settings.threshold)
            undone = reverts(changes)
            for change in changes:
                yield self._finding(
                    "step",
                    track,
                    points,
                    (change.earliest, change.index, change.latest),
                    undone.get(change.index) if change.settled else None,
                    verdict=_verdict(points[0], change.before, change.after),
                    gating=track.gating,
                    settled=change.settled,
                    change=change.change,
                    interval=change.interval,
                    before=change.before,
                    after=change.after,
                )
            yield from self._drifts(track, points, changes)

    def _drifts(self, track: Track, points: list[Point], changes: list[Change]) -> Iterator[StoredFinding]:
        settings = self.timeline.project.settings
        pin = self.history.line.positions.get(settings.baseline or "")
        if pin is not None and points[0].position < pin:
            points = [point for point in points if point.position >= pin]
            changes = find_changes(values_of(points), threshold=settings.threshold)
        for drift in find_drifts(
            values_of(points), changes, limit=settings.drift_limit, pinned=pin is not None
        ):
            yield self._finding(
                "drift",
                track,
                points,
                (min(drift.start + 1, drift.index), drift.index, drift.index),
                drift.returned,
                verdict=_verdict(points[0], drift.before, drift.after),
                gating=track.gating,
                change=drift.change,
                before=drift.before,
                after=drift.after,
            )

    def _failures(self, track: Track) -> Iterator[StoredFinding]:
        failed = [point for point in track.points if point.status == "failed"]
        if not failed:
            return
        # A failure may be stored under a metric that the case has no values of.
        values = track.measured or max((each.measured for each in self.history.tracks.values()), key=len)
        points = sorted(
            {point.position: point for point in failed + values}.values(), key=lambda p: p.position
        )
        start = 0
        for status, alike in itertools.groupby(points, lambda point: point.status):
            spell = list(alike)
            end = start + len(spell)
            # A flaky case has to fail for longer.
            lately = sum(point.status == "failed" for point in points[max(0, start - RECENT_RESULTS) : start])
            needed = min(FAILED_RUNS_TO_SETTLE + lately // 2, MOST_FAILED_RUNS_NEEDED)
            settled = sum(point.run_count for point in spell) >= needed
            if status == "failed" and start > 0 and (settled or end == len(points)):
                yield self._finding(
                    "failure",
                    track,
                    points,
                    (start, start, start),
                    end if end < len(points) else None,
                    verdict=Verdict.FAILED,
                    settled=settled,
                    before=points[start - 1].value if track.measured else None,
                    reason=spell[0].reason,
                )
            start = end

    def _breaches(self, track: Track, budget: BudgetTerms) -> Iterator[StoredFinding]:
        if (limit := limit_in(track.series.unit, budget)) is None:
            return
        points = [point for point in track.measured if point.definition.unit == track.series.unit]
        sign = -1 if track.series.better == "higher" else 1
        for start, end in find_breaches([sign * value for value in values_of(points)], sign * limit):
            repriced = track.series.unit == COST_UNIT and points[start].reason == PRICE_CHANGED
            yield self._finding(
                "budget",
                track,
                points,
                (start, start, start),
                end,
                verdict=Verdict.CHANGED if repriced else Verdict.REGRESSION,
                before=points[start - 1].value if start else None,
                after=statistics.median(values_of(points[start:end][-POINTS_IN_A_LEVEL:])),
                limit=limit,
                reason=PRICE_CHANGED if repriced else None,
            )

    def _finding(
        self,
        kind: Kind,
        track: Track,
        points: Sequence[Point],
        indexes: tuple[int, int, int],
        recovered: int | None,
        **told: Any,
    ) -> StoredFinding:
        """`indexes` are the earliest, the likeliest and the latest point that may be the first to show it."""
        earliest, index, latest = indexes
        line, series = self.history.line, track.series
        finding = Finding(
            **series._asdict(),
            series=series.id,
            branch=line.branch,
            kind=kind,
            commit=line.sha(points[index].position),
            last_before=line.sha(points[earliest - 1].position) if earliest > 0 else None,
            first_after=line.sha(points[latest].position),
            environment=[] if kind == "drift" else lasting_changes(self.timeline, points, earliest, latest),
            recovered_at=None if recovered is None else line.sha(points[recovered].position),
            **told,
        )
        return StoredFinding(points[index].series_id, finding)


def _verdict(point: Point, before: float, after: float) -> Verdict:
    if point.definition.better is None:
        return Verdict.CHANGED
    worse = (after > before) == (point.definition.better == "lower")
    return Verdict.REGRESSION if worse else Verdict.IMPROVEMENT
