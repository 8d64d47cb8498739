"""One pass over a project. It reads without a lock, and stores all that it found in one transaction."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from perfwatch.caching import cached_property
from perfwatch.model.alert import Finding
from perfwatch.model.run import split_label
from perfwatch.model.series import Standing
from perfwatch.store import analyses, budgets, findings, history, investigations, jobs
from perfwatch.store.analyses import Progress
from perfwatch.store.database import Connection, Database
from perfwatch.store.findings import StoredFinding
from perfwatch.store.interning import digest_of
from perfwatch.store.projects import find_project, lock_project
from perfwatch.tracking.cost.pricing import Pricing
from perfwatch.tracking.fleet.roster import served_testbeds
from perfwatch.tracking.timeline import CaseHistory, Line, Timeline, TrackedCase
from perfwatch.tracking.timeline.memory import recall, remember
from perfwatch.tracking.watch.announcing import follow_up
from perfwatch.tracking.watch.detecting import Detector
from perfwatch.tracking.watch.experiments import Experiments
from perfwatch.tracking.watch.glancing import Glances, beyond_a_glance
from perfwatch.tracking.watch.grouping import Group, groups_of
from perfwatch.tracking.watch.matching import succeeding, unreported
from perfwatch.tracking.watch.reconciling import file_groups
from perfwatch.tracking.watch.silence import Census, ended_silence, standings_in


def catch_up(database: Database, project: str) -> None:
    """Returns once all that is stored now has been analysed, here or by another process."""
    with database.reading() as connection:
        stored = find_project(connection, project)
    wanted = stored.revision
    if stored.settings.silent_days:  # which time alone can bring about
        analyse(database, project)
    while stored.analysed_revision < wanted:
        analyse(database, project)
        with database.reading() as connection:
            stored = find_project(connection, project)


def analyse(
    database: Database, project: str, now: datetime | None = None, pause: Callable[[], None] = lambda: None
) -> int:
    """Returns how many cases it read whole. If another pass ends meanwhile, this one's work is dropped.

    `pause` is called between cases.
    """
    now = now or datetime.now(UTC)
    known = recall(database, project)
    with database.snapshot() as connection:
        timeline = Timeline(connection, find_project(connection, project), known)
        earlier = analyses.progress_of(connection, timeline.project.id)
        outcome = _Pass(connection, timeline, earlier, now, pause).examine()
    remember(database, project, timeline.known)
    with database.writing() as connection:
        if analyses.progress_of(connection, lock_project(connection, project)) == earlier:
            _store(connection, timeline, outcome, now)
    return outcome.cases_read


@dataclass(frozen=True)
class _Outcome:
    findings_before: list[StoredFinding]
    ungrouped: list[StoredFinding]
    groups: list[Group]
    standings_before: dict[int, Standing]
    standings: dict[int, Standing]
    untested: list[list[Finding]]
    cases_read: int


@dataclass(frozen=True)
class _FirstJobs:
    """Where each testbed's agents began to measure each line. Few passes need to ask."""

    connection: Connection
    project_id: int
    _by_branch: dict[str | None, dict[str, int]] = field(default_factory=dict)

    def position(self, testbed: str, line: Line) -> int:
        if line.branch not in self._by_branch:
            attempted = jobs.attempted(self.connection, self.project_id, list(line.positions))
            placed = sorted(((line.positions[sha], label) for label, sha in attempted), reverse=True)
            self._by_branch[line.branch] = {label: at for at, label in placed}
        count, single = split_label(testbed)
        # A job with more cards measures the cases that need fewer, too.
        firsts = [
            at
            for label, at in self._by_branch[line.branch].items()
            if split_label(label)[1] == single and split_label(label)[0] >= count
        ]
        return min(firsts, default=len(line.commits))


class _Pass:
    def __init__(
        self,
        connection: Connection,
        timeline: Timeline,
        earlier: Progress | None,
        now: datetime,
        pause: Callable[[], None],
    ) -> None:
        self._pause = pause
        self._connection, self._timeline, self._earlier, self._now = connection, timeline, earlier, now
        project = timeline.project
        self._before = findings.findings_of(connection, project.id)
        self._standings_before = analyses.standings_of(connection, project.id)
        self._limits = list(budgets.budgets_of(connection, project.id).values())
        self._pricing = Pricing(connection, timeline)
        self._served = served_testbeds(connection, project, now)

    def examine(self) -> _Outcome:
        timeline, before, project_id = self._timeline, self._before, self._timeline.project.id
        cases, glanced = self._choose()
        read = {series_id for case in cases for series_id in case.series_ids}
        standings = {key: each for key, each in self._standings_before.items() if key not in read} | glanced
        census_due = [
            each for each in before if each.finding.kind == "silence" and not each.finding.recovered_at
        ]
        redone = {
            each.id: each for each in [*census_due, *(each for each in before if each.series_id in read)]
        }

        asked = investigations.of_project(self._connection, project_id) if cases else []
        experiments = Experiments(
            asked, self._served, before, _FirstJobs(self._connection, project_id).position
        )
        found = list(self._read(cases, standings, experiments))
        census = Census(timeline, standings, self._now)
        after = [each for each in before if each.id not in redone]
        after += succeeding(list(redone.values()), found + census.silences(), timeline)

        groups = groups_of((each for each in after if each.finding.settled and not each.withdrawn), timeline)
        grouped = {id(each) for group in groups for each in group.members}
        # A suspicion or a withdrawn finding remembers its alert. One that has merely left it does not.
        ungrouped = [
            replace(each, alert_id=None) if each.finding.settled and not each.withdrawn else each
            for each in after
            if id(each) not in grouped
        ]
        return _Outcome(
            before,
            ungrouped,
            groups,
            self._standings_before,
            census.standings,
            experiments.untested,
            len(cases),
        )

    def _choose(self) -> tuple[list[TrackedCase], dict[int, Standing]]:
        """The cases to read, and the standings of those that have new results but no news."""
        connection, timeline, earlier = self._connection, self._timeline, self._earlier
        if (
            earlier is None
            or earlier.revision < timeline.project.edited_at_revision
            or earlier.order_digest != _order_digest(timeline, earlier.last_run_id)
        ):
            return timeline.cases, {}
        new = timeline.runs[bisect_right(timeline.runs, earlier.last_run_id, key=lambda run: run.id) :]
        needed = set(history.series_in_runs(connection, [run.id for run in beyond_a_glance(timeline, new)]))
        for ended in investigations.of_project(connection, timeline.project.id, earlier.revision):
            needed.update(suspicion.series for suspicion in ended.suspicions)
        touched = needed.union(history.series_in_runs(connection, [run.id for run in new]))
        cases = [case for case in timeline.cases if not touched.isdisjoint(case.series_ids)]
        glances = Glances(timeline, earlier.last_run_id, self._before, self._standings_before, self._suspect)
        glanced = glances.uneventful(case for case in cases if needed.isdisjoint(case.series_ids))
        return [case for case in cases if glanced.keys().isdisjoint(case.series_ids)], glanced

    def _suspect(self, case: CaseHistory) -> list[Finding]:
        """All that history shows or agents would test, whatever experiments have said."""
        self._pause()
        detector = Detector(self._timeline, case)
        found = detector.findings(self._limits, self._pricing)
        if case.case.testbed in self._served:
            for track in case.tracks.values():
                found += detector.jumps(track, self._proven_at[track.series.id]) if track.gating else ()
        return [each.finding for each in found]

    @cached_property
    def _proven_at(self) -> dict[int, set[int]]:
        """By series, the positions on the default branch of the changes that agents have confirmed."""
        positions, proven = self._timeline.line().positions, defaultdict(set)
        for finding in (each.finding for each in self._before if not each.withdrawn):
            if finding.proof and finding.kind != "drift" and finding.commit in positions:
                proven[finding.series].add(positions[finding.commit])
        return proven

    def _read(
        self, cases: list[TrackedCase], standings: dict[int, Standing], experiments: Experiments
    ) -> Iterator[StoredFinding]:
        """The cases' findings on every watched branch. Their standings are entered on the way."""
        timeline, default = self._timeline, self._timeline.line()
        silences = defaultdict(list)
        for each in self._before:
            if each.finding.kind == "silence" and not each.withdrawn:
                silences[each.series_id].append(each)
        reported: list[StoredFinding] = []  # of this case
        for case in timeline.histories(cases, *map(timeline.line, timeline.watched_branches)):
            self._pause()
            if case.line is default:
                reported = []
                standings.update(standings_in(case))
                earlier = (each for series_id in case.case.series_ids for each in silences[series_id])
                yield from filter(None, (ended_silence(each, case) for each in earlier))
            elif all(case.line.sha(t.points[-1].position) in default.positions for t in case.tracks.values()):
                continue
            detector = Detector(timeline, case)
            found = experiments.revised(detector, detector.findings(self._limits, self._pricing))
            found = list(unreported(found, reported, case.line))
            reported += [each for each in found if each.finding.settled]
            yield from found


def _order_digest(timeline: Timeline, last_run_id: int) -> bytes:
    """While it stays the same, no commit that was analysed has moved."""
    orders = [
        [line.branch, [(at, line.sha(at)) for at, runs in line.runs_at.items() if runs[0].id <= last_run_id]]
        for line in map(timeline.line, timeline.watched_branches)
    ]
    return digest_of(orders)


def _store(connection: Connection, timeline: Timeline, outcome: _Outcome, now: datetime) -> None:
    project = timeline.project
    filed = file_groups(connection, project.id, outcome.groups)
    after = [replace(each, alert_id=alert.id) for alert, group, _ in filed for each in group.members]
    findings.update_all(connection, project.id, outcome.findings_before, [*after, *outcome.ungrouped])
    analyses.update_standings(connection, project.id, outcome.standings_before, outcome.standings)
    follow_up(connection, Timeline(connection, project, timeline.known), filed, now)
    for suspicions in outcome.untested:
        investigations.add(connection, project.id, suspicions, now)
    last_run_id = timeline.runs[-1].id if timeline.runs else 0
    progress = Progress(
        project.revision, last_run_id, _order_digest(timeline, last_run_id), datetime.now(UTC)
    )
    analyses.save_progress(connection, project.id, progress)
