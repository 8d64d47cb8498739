"""Reads a project's history, each part when it is first needed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from perfwatch.caching import cached_property
from perfwatch.model.series import EnvironmentChange
from perfwatch.store import history
from perfwatch.store.database import Connection, database_of
from perfwatch.store.history import Definition, RunRow
from perfwatch.store.projects import StoredProject
from perfwatch.tracking.timeline.cases import Roll, TrackedCase, is_named
from perfwatch.tracking.timeline.lines import Chronicle, Line
from perfwatch.tracking.timeline.memory import Known, recall
from perfwatch.tracking.timeline.points import CaseHistory, Point, Track, points_on

RESULTS_AT_ONCE = 50_000  # bounds the memory of a pass over every series
_SOFTWARE = re.compile("driver|cuda|python|torch|package:", re.IGNORECASE)


class Timeline:
    """The connection must be a snapshot, or hold the project's lock."""

    def __init__(self, connection: Connection, project: StoredProject, known: Known | None = None) -> None:
        self.project = project
        self.known = known or recall(database_of(connection), project.name)
        self._connection = connection
        self._lines: dict[str | None, Line] = {}
        self._facts: dict[int, dict[str, str]] = {}
        self._differences: dict[tuple[int, int], list[EnvironmentChange]] = {}

    @property
    def runs(self) -> list[RunRow]:
        """In the order of their arrival."""
        return self._chronicle.runs

    @cached_property
    def branches(self) -> list[str | None]:
        """The default one first."""
        default = self.project.default_branch
        return [default, *sorted(name for name in self._chronicle.branches if name and name != default)]

    @cached_property
    def watched_branches(self) -> list[str | None]:
        default, *others = self.branches
        patterns = self.project.settings.release_branches
        return [default, *(name for name in others if any(is_named(str(name), each) for each in patterns))]

    def line(self, branch: str | None = None) -> Line:
        """By default the default branch's."""
        branch = branch or self.project.default_branch
        if branch not in self._lines:
            self._lines[branch] = self._chronicle.line(branch, keep=branch in self.watched_branches)
        return self._lines[branch]

    def line_with(self, sha: str) -> Line | None:
        """The default branch's, if that has the commit."""
        return next((line for line in map(self.line, self.branches) if sha in line.positions), None)

    @property
    def cases(self) -> list[TrackedCase]:
        """By name and testbed."""
        return self._roll.cases

    def case_with(self, series_id: int) -> tuple[TrackedCase, str] | None:
        """With the series' metric."""
        found = self._roll.by_series.get(series_id)
        return found and (found[0], found[1].metric)

    def histories(self, cases: Iterable[TrackedCase], *lines: Line) -> Iterator[CaseHistory]:
        """Each case along each of the lines, by default the default branch."""
        lines = lines or (self.line(),)
        run_ids = None if any(line.is_whole for line in lines) else {i for each in lines for i in each.places}
        for batch in _batches(cases, max(len(line.runs_at) for line in lines)):
            series_ids = [i for case in batch for i in case.series_ids]
            results = history.results_of(self._connection, series_ids, run_ids)
            for case in batch:
                for line in lines:
                    tracks = {}
                    for metric, members in case.members.items():
                        rows = chain.from_iterable(results[series.id] for series in members)
                        if points := points_on(line, rows, self._definitions, self._is_same_software):
                            tracks[metric] = Track(case.series(metric), points)
                    yield CaseHistory(case, line, tracks)

    def facts(self, point: Point) -> dict[str, str]:
        """The environment that it was measured in."""
        if point.run.environment_id not in self._facts:
            self.read_facts([point])
        return self._facts[point.run.environment_id]

    def read_facts(self, points: Iterable[Point]) -> None:
        """At once, where `facts` would make a query for each."""
        unread = {point.run.environment_id for point in points} - self._facts.keys()
        self._facts |= history.environment_facts(self._connection, list(unread))

    def environment_changes(self, before: Point, after: Point) -> list[EnvironmentChange]:
        pair = before.run.environment_id, after.run.environment_id
        if pair[0] == pair[1]:
            return []
        if pair not in self._differences:  # a pool of hosts gives the same few pairs again and again
            self._differences[pair] = differing_facts(self.facts(before), self.facts(after))
        return list(self._differences[pair])

    @cached_property
    def _chronicle(self) -> Chronicle:
        chronicle = Chronicle.read(self._connection, self.project, self.known.chronicle)
        self.known = self.known._replace(chronicle=chronicle)
        return chronicle

    @cached_property
    def _roll(self) -> Roll:
        roll = Roll.read(self._connection, self.project, self.known.roll)
        self.known = self.known._replace(roll=roll)
        return roll

    @cached_property
    def _definitions(self) -> dict[int, Definition]:
        return history.definitions_of(self._connection, self.project.id)

    def _is_same_software(self, one: Point, other: Point) -> bool:
        return not any(_SOFTWARE.match(change.fact) for change in self.environment_changes(one, other))


def _batches(cases: Iterable[TrackedCase], commit_count: int) -> Iterator[list[TrackedCase]]:
    batch: list[TrackedCase] = []
    expected = 0
    for case in cases:
        batch.append(case)
        expected += len(case.members) * commit_count
        if expected >= RESULTS_AT_ONCE:
            yield batch
            batch, expected = [], 0
    yield batch


def differing_facts(old: Mapping[str, str], new: Mapping[str, str]) -> list[EnvironmentChange]:
    return [
        EnvironmentChange(fact=fact, before=old.get(fact), after=new.get(fact))
        # A new image changes hundreds of packages, which must not push the driver out of sight.
        for fact in sorted(old.keys() | new.keys(), key=lambda fact: (fact.startswith("package:"), fact))
        if old.get(fact) != new.get(fact)
    ]
