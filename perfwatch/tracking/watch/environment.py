"""Whether the machine changed where a series did."""

from collections.abc import Sequence

from perfwatch.model.series import EnvironmentChange
from perfwatch.tracking.timeline import Point, Timeline

POINTS_COMPARED = 5


def lasting_changes(
    timeline: Timeline, before: Sequence[Point], after: Sequence[Point]
) -> list[EnvironmentChange]:
    """Leaves out what changes all the time, such as the host in a pool of runners."""
    if not (before and after):
        return []
    sides = before[-POINTS_COMPARED:], after[:POINTS_COMPARED]
    lasting = []
    for change in timeline.environment_changes(before[-1], after[0]):
        old, new = ([timeline.facts(point).get(change.fact) for point in side] for side in sides)
        held = old[-3:].count(change.before) == len(old[-3:]) or new[:3].count(change.after) == 3
        if held and set(old).isdisjoint(new):
            lasting.append(change)
    return lasting
