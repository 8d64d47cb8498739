"""A series along a line: one point for each commit, with its reruns pooled."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from perfwatch.caching import cached_property
from perfwatch.model.run import Status
from perfwatch.store.history import Definition, ResultRow, RunRow, SeriesRow
from perfwatch.store.tables import STATUSES
from perfwatch.tracking.timeline.cases import TrackedCase
from perfwatch.tracking.timeline.lines import Line

_position_of = attrgetter("position")


class Point(NamedTuple):
    """One commit's outcome in a series. With reruns, `run` is the last, and `value` their median."""

    position: int
    time: datetime  # the commit's, or else when it was measured
    status: Status
    value: float | None
    spread: float | None
    reason: str | None
    definition: Definition
    series_id: int  # under an alias, that of the name it was measured by
    run: RunRow
    run_count: int
    trial_count: int

    @property
    def measure(self) -> tuple[object, ...]:
        """Values are comparable only where this is the same."""
        unit, better, method, version, _ = self.definition
        return unit, better, method, version

    def is_comparable(self, other: "Point") -> bool:
        return self.definition is other.definition or self.measure == other.measure


@dataclass(frozen=True)
class Track:
    """A series along one line."""

    series: SeriesRow
    points: list[Point]

    @cached_property
    def measured(self) -> list[Point]:
        return [point for point in self.points if point.value is not None]

    @property
    def gating(self) -> bool:
        if not self.measured:
            return False
        latest = self.measured[-1].definition
        return latest.better is not None and latest.gating is not False


@dataclass(frozen=True)
class CaseHistory:
    case: TrackedCase
    line: Line
    tracks: dict[str, Track]  # by metric; those with no result on the line are left out


def points_on(
    line: Line,
    results: Iterable[ResultRow],
    definitions: Mapping[int, Definition],
    is_same_software: Callable[[Point, Point], bool],
) -> list[Point]:
    """Oldest first. Results of runs that are not on the line are left out."""
    places, points = line.places, []
    make = tuple.__new__  # a third of the time of Point(), and a pass makes millions
    for series_id, run_id, definition_id, status, value, spread, trials, reason in results:
        if place := places.get(run_id):
            position, time, run = place
            outcome, defined = STATUSES[status], definitions[definition_id]
            fields = position, time, outcome, value, spread, reason, defined, series_id, run, 1, trials
            points.append(make(Point, fields))
    points.sort(key=_position_of)
    if len(set(map(_position_of, points))) == len(points):
        return points
    at_commits = (list(reruns) for _, reruns in groupby(points, _position_of))
    return [point for reruns in at_commits for point in _pooled(reruns, is_same_software)]


def _pooled(reruns: list[Point], is_same_software: Callable[[Point, Point], bool]) -> list[Point]:
    """A value outweighs a failure, and a failure a skip. Values by different methods stay apart."""
    if len(reruns) == 1:
        return reruns
    in_order = sorted(reruns, key=lambda point: (point.run.measured_at, point.run.id))
    stretches = by_measure(in_order)
    if not stretches:
        telling = [point for point in in_order if point.status == "failed"] or in_order
        return [telling[-1]._replace(run_count=len(telling))]
    pooled = []
    for *earlier, last in stretches.values():
        # Halfway between two drivers is a level that neither has.
        alike = [last, *(point for point in earlier if is_same_software(point, last))]
        pooled.append(last._replace(value=statistics.median(values_of(alike)), run_count=len(alike)))
    return pooled


def by_measure(points: Iterable[Point]) -> dict[tuple[object, ...], list[Point]]:
    """Those that have a value, apart by method and version."""
    stretches: dict[tuple[object, ...], list[Point]] = {}
    for _, alike in groupby(points, attrgetter("definition")):
        if measured := [point for point in alike if point.value is not None]:
            stretches.setdefault(measured[0].measure, []).extend(measured)
    return stretches


def values_of(points: Iterable[Point]) -> list[float]:
    return [point.value for point in points if point.value is not None]
