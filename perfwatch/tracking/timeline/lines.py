"""A project's commits and history runs, and each branch's order of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from perfwatch.analysis.lineage import Sighting, branch_order
from perfwatch.caching import cached_property
from perfwatch.store import history
from perfwatch.store.database import Connection
from perfwatch.store.history import CommitRow, RunRow
from perfwatch.store.projects import StoredProject


@dataclass(frozen=True)
class Line:
    """A branch's commits, oldest first, measured or not. A position is an index into them."""

    branch: str | None
    commits: list[CommitRow]
    runs_at: dict[int, tuple[RunRow, ...]]  # the measured positions in order, each with its history runs
    is_whole: bool = True

    @cached_property
    def positions(self) -> dict[str, int]:
        return {commit.sha: position for position, commit in enumerate(self.commits)}

    @cached_property
    def places(self) -> dict[int, tuple[int, datetime, RunRow]]:
        """For each run's id: its position, the commit's time or else its own, and the run."""
        return {
            run.id: (position, self.commits[position].time or run.measured_at, run)
            for position, runs in self.runs_at.items()
            for run in runs
        }

    def sha(self, position: int) -> str:
        return self.commits[position].sha

    def time(self, position: int) -> datetime:
        """Of a measured commit: its own, or else that of its last run."""
        return self.commits[position].time or self.runs_at[position][-1].measured_at

    def only(self, positions: Iterable[int]) -> "Line":
        """With the runs of these commits alone, so that no others are read."""
        runs_at = {at: self.runs_at[at] for at in sorted(positions) if at in self.runs_at}
        return self if len(runs_at) == len(self.runs_at) else replace(self, runs_at=runs_at, is_whole=False)


class _Traced(NamedTuple):
    """A line, and what it was made from."""

    line: Line
    sightings: dict[str, Sighting]
    run_count: int
    corrections: int


@dataclass(frozen=True)
class Chronicle:
    """At one revision. That of a later one is made from it, at the cost of what was added."""

    project: StoredProject
    runs: list[RunRow] = field(default_factory=list)  # in the order of their arrival
    branches: frozenset[str | None] = frozenset()
    _commits: dict[int, CommitRow] = field(default_factory=dict)  # by id, in its order
    _runs_of: dict[int, tuple[RunRow, ...]] = field(default_factory=dict)  # by the commit's id
    _facts: int = 0  # how many parents, dates and subjects the commits have
    _corrections: int = 0  # how often something was learned of a commit that had been read
    _traced: dict[tuple[str | None, bool], _Traced] = field(default_factory=dict)

    @classmethod
    def read(cls, connection: Connection, project: StoredProject, earlier: "Chronicle | None") -> "Chronicle":
        if earlier and project.follows(earlier.project):
            added = history.runs_after(connection, project.id, earlier.runs[-1] if earlier.runs else None)
            if added == [] and project.revision == earlier.project.revision:
                return earlier
            if added is not None:
                return earlier._extended(connection, project, added)
        return cls(project)._extended(connection, project, history.history_runs(connection, project.id))

    @property
    def rows(self) -> int:
        """A measure of its memory. A commit's place on a kept line takes about half as much as a run."""
        places = sum(len(each.line.commits) for each in list(self._traced.values()))
        return len(self.runs) + (len(self._commits) + places) // 2

    def line(self, branch: str | None, *, keep: bool) -> Line:
        """One that is kept is brought up to date at later revisions, and not traced anew."""
        presumed = branch == self.project.default_branch
        earlier = self._traced.get((branch, presumed)) or _Traced(Line(branch, [], {}), {}, 0, 0)
        is_corrected = earlier.corrections != self._corrections
        if earlier.run_count == len(self.runs) and not is_corrected:
            return earlier.line
        sightings = earlier.sightings.copy()
        for run in self.runs[earlier.run_count :]:
            if run.branch == branch or (presumed and run.branch is None):
                sha, named = self._commits[run.commit_id].sha, run.branch is not None
                if sha not in sightings or named > sightings[sha].named:
                    sightings[sha] = Sighting(run.id, run.measured_at, named)
        is_moved = is_corrected or sightings != earlier.sightings
        commits = self._in_order(sightings) if is_moved else earlier.line.commits
        # Whatever branch a run named: a release shares its past with the branch that it was cut from.
        runs_at = {at: runs for at, commit in enumerate(commits) if (runs := self._runs_of.get(commit.id))}
        line = Line(branch, commits, runs_at)
        if keep:
            self._traced[branch, presumed] = _Traced(line, sightings, len(self.runs), self._corrections)
        return line

    def _in_order(self, sightings: dict[str, Sighting]) -> list[CommitRow]:
        by_sha = {commit.sha: commit for commit in self._commits.values()}
        parents = {sha: commit.parent_sha for sha, commit in by_sha.items()}
        dates = {sha: commit.time for sha, commit in by_sha.items()}
        return [by_sha[sha] for sha in branch_order(sightings, parents, dates)]

    def _extended(self, connection: Connection, project: StoredProject, added: list[RunRow]) -> "Chronicle":
        runs_of = self._runs_of.copy()
        for run in added:
            runs_of[run.commit_id] = (*runs_of.get(run.commit_id, ()), run)
        new = history.commits_of(connection, project.id, after=next(reversed(self._commits), 0))
        # What is known of a commit is only ever added to, so a count shows whether anything was.
        facts = history.count_commit_facts(connection, project.id)
        is_corrected = facts != self._facts + sum(commit.fact_count for commit in new)
        if is_corrected:
            new = history.commits_of(connection, project.id)
        return Chronicle(
            project,
            self.runs + added,
            self.branches | {run.branch for run in added},
            self._commits | {commit.id: commit for commit in new},
            runs_of,
            facts,
            self._corrections + is_corrected,
            self._traced.copy(),
        )
