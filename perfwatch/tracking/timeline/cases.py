"""The cases that a project's history has, each under its newest name."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from perfwatch.model.fields import case_name
from perfwatch.store import aliases, history
from perfwatch.store.database import Connection
from perfwatch.store.history import RunRow, SeriesRow
from perfwatch.store.projects import StoredProject

MOST_RUNS_CHECKED = 100  # for series that are not yet listed; after more, listing them all is as quick


@dataclass(frozen=True)
class TrackedCase:
    """A case on a testbed, under its newest name, with the stored series that each metric is made of."""

    benchmark: str
    params: dict[str, str]
    testbed: str
    members: dict[str, list[SeriesRow]]

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def series_ids(self) -> list[int]:
        return [series.id for members in self.members.values() for series in members]

    def series(self, metric: str) -> SeriesRow:
        """The one that stands for them: the newest name's, if that has the metric."""
        members = self.members[metric]
        described = next((series for series in members if series.unit), members[0])
        return members[0]._replace(
            benchmark=self.benchmark, params=self.params, unit=described.unit, better=described.better
        )

    def only(self, metrics: Iterable[str]) -> "TrackedCase":
        return replace(self, members={name: self.members[name] for name in metrics if name in self.members})

    def matches(self, pattern: str) -> bool:
        return any(is_named(name, pattern) for name in (self.name, self.benchmark))


def is_named(name: str, pattern: str) -> bool:
    """Exactly too, since a name may hold brackets."""
    return name == pattern or fnmatchcase(name, pattern)


@dataclass(frozen=True)
class Roll:
    """All of a project's cases, at one revision."""

    project: StoredProject
    last_run: RunRow | None
    cases: list[TrackedCase]  # by name and testbed
    by_series: dict[int, tuple[TrackedCase, SeriesRow]]

    @classmethod
    def read(cls, connection: Connection, project: StoredProject, earlier: "Roll | None") -> "Roll":
        if earlier and project.follows(earlier.project):
            added = history.runs_after(connection, project.id, earlier.last_run)
            if added is not None and earlier._has_series_of(connection, added):
                return replace(earlier, project=project, last_run=added[-1] if added else earlier.last_run)
        cases = _joined(history.series_of(connection, project.id), aliases.successors(connection, project.id))
        by_series = {each.id: (case, each) for case in cases for own in case.members.values() for each in own}
        return cls(project, history.last_run(connection, project.id), cases, by_series)

    def _has_series_of(self, connection: Connection, runs: list[RunRow]) -> bool:
        """A series' first value gives it a unit, and nothing changes it after that."""
        return len(runs) <= MOST_RUNS_CHECKED and all(
            series_id in self.by_series and (self.by_series[series_id][1].unit or not has_value)
            for series_id, has_value in history.series_in_runs(connection, [run.id for run in runs]).items()
        )


def _joined(stored: list[SeriesRow], successors: dict[int, int]) -> list[TrackedCase]:
    names = {series.case_id: (series.benchmark, series.params) for series in stored}
    renames: dict[int, int] = {}
    found: dict[tuple[int, str], TrackedCase] = {}
    for series in stored:
        newest, renames[series.case_id] = series.case_id, 0
        while successors.get(newest) in names:
            newest = successors[newest]
            renames[series.case_id] += 1
        if (key := (newest, series.testbed)) not in found:
            found[key] = TrackedCase(*names[newest], series.testbed, {})
        members = found[key].members.setdefault(series.metric, [])
        members.append(series)
        members.sort(key=lambda member: renames[member.case_id])
    return sorted(found.values(), key=lambda case: (case.name, case.testbed))
