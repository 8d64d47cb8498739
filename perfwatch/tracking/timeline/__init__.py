"""A project's history: its branches in git's order, and each case's values along them."""

from perfwatch.tracking.timeline.cases import TrackedCase, is_named
from perfwatch.tracking.timeline.lines import Line
from perfwatch.tracking.timeline.memory import Known
from perfwatch.tracking.timeline.points import CaseHistory, Point, Track, by_measure, values_of
from perfwatch.tracking.timeline.reading import Timeline, differing_facts

__all__ = [
    "CaseHistory",
    "Known",
    "Line",
    "Point",
    "Timeline",
    "Track",
    "TrackedCase",
    "by_measure",
    "differing_facts",
    "is_named",
    "values_of",
]
