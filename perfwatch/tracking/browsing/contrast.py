"""A comparison of two commits from their history runs, which were not interleaved. It is never stored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from perfwatch.analysis.difference import Difference
from perfwatch.analysis.history.across_runs import Summary, difference_apart
from perfwatch.analysis.history.noise import NOISE_COMMITS
from perfwatch.analysis.verdicts import Evidence, Limits, judge_differences
from perfwatch.caching import cached_property
from perfwatch.model.comparison import ComparedRevision, Comparison, Outcome, Row
from perfwatch.model.run import Testbed
from perfwatch.model.series import EnvironmentChange, Standing
from perfwatch.model.verdict import Verdict
from perfwatch.store.history import SeriesRow
from perfwatch.tracking.browsing.places import Place
from perfwatch.tracking.operations.operation import Visit
from perfwatch.tracking.timeline import Point, TrackedCase

NOISE_UNKNOWN = "history does not show its noise between runs"
_NO_VALUE = {"skipped": Verdict.SKIPPED, "unavailable": Verdict.UNAVAILABLE}


class Pair(NamedTuple):
    series: SeriesRow
    base: Point | None
    head: Point | None


class Apart(NamedTuple):
    """What a reader should know of two runs that were not interleaved."""

    distance: int | None  # in commits; None across branches
    earlier: str | None  # the measured commit before the base
    later: str | None  # and that after the head
    environment: list[EnvironmentChange]
    outcomes: dict[str, Outcome]  # on each testbed that measured both
    has_agents: bool


@dataclass(frozen=True)
class Contrast:
    visit: Visit
    base: Place
    head: Place
    testbed: str

    def points(self, cases: list[TrackedCase], place: Place) -> list[dict[str, Point]]:
        """For each case, by metric."""
        histories = self.visit.timeline.histories(cases, place.line.only({place.position}))
        return [{name: track.points[-1] for name, track in each.tracks.items()} for each in histories]

    @cached_property
    def pairs(self) -> list[Pair]:
        cases = [case for case in self.visit.timeline.cases if case.testbed == self.testbed]
        pairs = []
        for case, base, head in zip(
            cases, self.points(cases, self.base), self.points(cases, self.head), strict=True
        ):
            # A failure or a skip is stored under one metric alone, and the others are not gone.
            is_absent = head and all(point.value is None for point in head.values())
            metrics = head if is_absent else base | head
            own = [Pair(case.series(name), base.get(name), head.get(name)) for name in metrics]
            pairs += sorted(own, key=lambda pair: not _gates(pair))
        return pairs

    @cached_property
    def comparison(self) -> Comparison:
        """Its rows are in the order of `pairs`."""
        visit = self.visit
        limits = Limits(
            visit.project.settings.threshold, max(Limits().tolerance, visit.project.settings.threshold)
        )
        differences = dict(self._differences())
        evidence = {
            key: Evidence([], limits, self.pairs[key].series.better, _gates(self.pairs[key]))
            for key in differences
        }
        judged = {
            key: replace(each, reason=NOISE_UNKNOWN) if each.reason else each
            for key, each in judge_differences(differences, evidence).items()
        }
        rows = [
            _row(pair, **vars(judged[key])) if key in judged else _unjudged_row(pair)
            for key, pair in enumerate(self.pairs)
        ]
        # Not validated: a testbed may have more series than a stored comparison may have rows.
        return Comparison.model_construct(
            id="history",
            project=visit.project.name,
            created_at=visit.now,
            base=_revision(self.base),
            head=_revision(self.head),
            testbed=Testbed.model_construct(name=self.testbed, accelerator=self.testbed),
            seconds=0,
            results=rows,
        )

    def apart(self, outcomes: dict[str, Outcome], has_agents: bool) -> Apart:
        base, head = self.base, self.head
        is_on_one_line = head.line.positions.get(base.sha) == base.position
        line, measured = head.line, head.line.runs_at if is_on_one_line else {}
        both = next(((each.base, each.head) for each in self.pairs if each.base and each.head), None)
        return Apart(
            distance=head.position - base.position if is_on_one_line else None,
            earlier=next((line.sha(at) for at in reversed(measured) if at < base.position), None),
            later=next((line.sha(at) for at in measured if at > head.position), None),
            environment=self.visit.timeline.environment_changes(*both) if both else [],
            outcomes=outcomes,
            has_agents=has_agents,
        )

    def _differences(self) -> Iterator[tuple[int, Difference]]:
        for key, (series, base, head) in enumerate(self.pairs):
            if (
                base
                and head
                and base.value is not None
                and head.value is not None
                and base.measure == head.measure
            ):
                standing = self.visit.standings.get(series.id) or Standing(health="unmeasured")
                sides = (
                    Summary(base.value, base.spread, base.trial_count),
                    Summary(head.value, head.spread, head.trial_count),
                )
                yield key, difference_apart(*sides, standing.noise, min(standing.points, NOISE_COMMITS))


def _revision(place: Place) -> ComparedRevision:
    return ComparedRevision(label=place.sha, sha=place.sha, subject=place.commit.subject or "")


def _gates(pair: Pair) -> bool:
    point = pair.head or pair.base
    assert point is not None
    is_described = point.value is not None
    return point.definition.gating is not False and (pair.series.better is not None or not is_described)


def _row(pair: Pair, **judged: Any) -> Row:
    named = {name: getattr(pair.series, name) for name in ("benchmark", "params", "metric", "unit", "better")}
    return Row.model_construct(**named, gating=_gates(pair), **judged)


def _unjudged_row(pair: Pair) -> Row:
    _, base, head = pair
    values = {"base": base and base.value, "head": head and head.value}
    if head is None:
        return _row(pair, verdict=Verdict.GONE, reason="the head has no result for it", **values)
    if head.status == "failed":
        is_new = base is None or base.status != "failed"
        return _row(pair, verdict=Verdict.FAILED, reason=head.reason, newly_failed=is_new)
    if head.status in _NO_VALUE:
        return _row(pair, verdict=_NO_VALUE[head.status], reason=head.reason)
    if base is None or base.value is None:
        return _row(pair, verdict=Verdict.NEW, reason="the base has no value for it", **values)
    return _row(
        pair, verdict=Verdict.INCONCLUSIVE, reason="the two were measured by different methods", **values
    )
