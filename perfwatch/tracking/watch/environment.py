"""Whether the machine changed where a series did."""

from collections.abc import Iterator, Sequence

from perfwatch.model.series import EnvironmentChange
from perfwatch.tracking.timeline import Point, Timeline

POINTS_COMPARED = 5
POINTS_TO_LAST = 3
MOST_FACTS_LISTED = 20


def lasting_changes(
    timeline: Timeline, points: Sequence[Point], earliest: int, latest: int
) -> list[EnvironmentChange]:
    """At any of the points that may be a step's first."""
    found = (_at(timeline, points, index) for index in range(max(earliest, 1), latest + 1))
    return list({change.fact: change for changes in found for change in changes}.values())[:MOST_FACTS_LISTED]


def _at(timeline: Timeline, points: Sequence[Point], index: int) -> Iterator[EnvironmentChange]:
    """Leaves out what changes all the time, such as the host in a pool of runners."""
    sides = points[max(0, index - POINTS_COMPARED) : index][::-1], points[index : index + POINTS_COMPARED]
    for change in timeline.environment_changes(points[index - 1], points[index]):
        old, new = ([timeline.facts(point).get(change.fact) for point in side] for side in sides)
        steady = any(side[:POINTS_TO_LAST].count(side[0]) == POINTS_TO_LAST for side in (old, new))
        if steady and set(old).isdisjoint(new):
            yield change
