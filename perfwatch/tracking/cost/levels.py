"""A history as levels between settled steps, each with its cause, so that noise costs nothing."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby, pairwise
from typing import NamedTuple

from perfwatch.analysis import Change, find_changes, find_drifts
from perfwatch.model.alert import State
from perfwatch.model.cost import Cause
from perfwatch.tracking.timeline import Point, Timeline, by_measure, values_of
from perfwatch.tracking.watch.environment import lasting_changes

FEWEST_POINTS_IN_A_DRIFTING_MONTH = 3


class Blame(NamedTuple):
    cause: Cause
    commit: str | None = None
    detail: str | None = None


class Level(NamedTuple):
    since: date
    value: float
    by_code: float  # the sum of the changes so far that code caused
    blame: Blame | None  # None for the first


_NEW_METHOD = Blame("environment", detail="the measuring method or version changed")
_MACHINE = Blame("environment", detail="triaged as a machine change")
_DRIFT = Blame("code", detail="slow drift")


@dataclass(frozen=True)
class Leveller:
    timeline: Timeline
    states: Mapping[str, State]  # of the case's alerts, by commit

    def levels(self, points: Sequence[Point]) -> list[Level]:
        """Oldest first, given measured points of the default branch."""
        levelled = {measure: self._levelled(stretch) for measure, stretch in by_measure(points).items()}
        levels: list[Level] = []
        for previous, point in zip([None, *points], points, strict=False):
            value, blame = next(levelled[point.measure])
            if previous is None:
                levels.append(Level(point.time.date(), value, 0, None))
            elif value != (last := levels[-1]).value:
                blame = blame if blame and previous.measure == point.measure else _NEW_METHOD
                by_code = last.by_code + (value - last.value) * (blame.cause == "code")
                # Git's order overrules the dates.
                levels.append(Level(max(point.time.date(), last.since), value, by_code, blame))
        return levels

    def _levelled(self, points: list[Point]) -> Iterator[tuple[float, Blame | None]]:
        """For each point of one method, its level and what began that."""
        settings, values = self.timeline.project.settings, values_of(points)
        changes = find_changes(values, threshold=settings.threshold)
        steps = {change.index: self._blame(points, change) for change in changes if change.settled}
        drifting = {
            index: _MACHINE if state == "machine_change" else _DRIFT
            for drift in find_drifts(values, changes, limit=settings.drift_limit)
            if (state := self._state([point.position for point in points[drift.start : drift.index + 1]]))
            != "false_alarm"
            for index in _month_starts(points, drift.start)
        }
        blames = drifting | steps
        level: float | None = None
        for start, end in pairwise(sorted({0, *blames, len(points)})):
            median, blame = statistics.median(values[start:end]), blames.get(start)
            is_real = level is None or start in steps or abs(median / level - 1) > settings.threshold
            if level is None or (blame and is_real):
                level = median
            for _ in range(start, end):
                yield level, blame

    def _blame(self, points: list[Point], step: Change) -> Blame | None:
        """None for a false alarm."""
        position, earliest = points[step.index].position, max(step.earliest, 1)
        # The finding is of one metric, and these values may be made of several, so it may lie a little aside.
        state = self._state(
            [position, *range(points[earliest - 1].position + 1, points[step.latest].position + 1)]
        )
        if state == "false_alarm":
            return None
        if facts := [each.fact for each in lasting_changes(self.timeline, points, earliest, step.latest)]:
            return Blame("environment", detail=f"{', '.join(sorted(facts)[:5])} changed")
        if state == "machine_change":
            return _MACHINE
        return Blame("code", self.timeline.line().sha(position))

    def _state(self, positions: Sequence[int]) -> State | None:
        """Of the first alert at any of them."""
        commits = map(self.timeline.line().sha, positions)
        return next((self.states[sha] for sha in commits if sha in self.states), None)


def _month_starts(points: Sequence[Point], start: int) -> Iterator[int]:
    """A drift has no steps, so it is booked month by month."""
    index = 0
    for _, alike in groupby(points, lambda point: (point.time.year, point.time.month)):
        count = len(list(alike))
        if count >= FEWEST_POINTS_IN_A_DRIFTING_MONTH and index + count > start:
            yield index
        index += count


def level_on(levels: Sequence[Level], day: date) -> Level:
    """The first level also stands for the days before it."""
    return next((level for level in reversed(levels) if level.since <= day), levels[0])
