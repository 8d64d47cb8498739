"""One pass over a project. It reads without a lock, and stores all that it found in one transaction."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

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
from perfwatch.tracking.timeline import Line, Timeline, TrackedCase
from perfwatch.tracking.watch.announcing import follow_up
from perfwatch.tracking.watch.detecting import Detector
from perfwatch.tracking.watch.experiments import Experiments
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


def analyse(database: Database, project: str, now: datetime | None = None) -> int:
    """Returns how many cases it read. If another pass ends meanwhile, this one's work is dropped."""
    now = now or datetime.now(UTC)
    with database.snapshot() as connection:
        timeline = Timeline(connection, find_project(connection, project))
        earlier = analyses.progress_of(connection, timeline.project.id)
        cases = _cases_to_read(connection, timeline, earlier)
        outcome = _examine(connection, timeline, cases, now)
    with database.writing() as connection:
        if analyses.progress_of(connection, lock_project(connection, project)) == earlier:
            _store(connection, timeline, outcome, now)
    return len(cases)


@dataclass(frozen=True)
class _Outcome:
    findings_before: list[StoredFinding]
    ungrouped: list[StoredFinding]
    groups: list[Group]
    standings_before: dict[int, Standing]
    standings: dict[int, Standing]
    untested: list[list[Finding]]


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


def _cases_to_read(connection: Connection, timeline: Timeline, earlier: Progress | None) -> list[TrackedCase]:
    """Those with new results or experiments; all of them after an edit, or if analysed commits have moved."""
    if (
        earlier is None
        or earlier.revision < timeline.project.edited_at_revision
        or earlier.order_digest != _order_digest(timeline, earlier.last_run_id)
    ):
        return timeline.cases
    touched = history.series_in_runs(
        connection, (run.id for run in timeline.runs if run.id > earlier.last_run_id)
    )
    for ended in investigations.of_project(connection, timeline.project.id, earlier.revision):
        touched.update(suspicion.series for suspicion in ended.suspicions)
    return [case for case in timeline.cases if not touched.isdisjoint(case.series_ids)]


def _order_digest(timeline: Timeline, last_run_id: int) -> bytes:
    orders = []
    for line in map(timeline.line, timeline.watched_branches):
        measured = sorted({at for at, run in line.runs.values() if run.id <= last_run_id})
        orders.append([line.branch, [(at, line.sha(at)) for at in measured]])
    return digest_of(orders)


def _examine(connection: Connection, timeline: Timeline, cases: list[TrackedCase], now: datetime) -> _Outcome:
    project_id = timeline.project.id
    before = findings.findings_of(connection, project_id)
    standings_before = analyses.standings_of(connection, project_id)
    read = {series_id for case in cases for series_id in case.series_ids}
    standings = {key: standing for key, standing in standings_before.items() if key not in read}
    census_due = [each for each in before if each.finding.kind == "silence" and not each.finding.recovered_at]
    redone = {each.id: each for each in [*census_due, *(each for each in before if each.series_id in read)]}

    served = served_testbeds(connection, timeline.project, now)
    served_from = _FirstJobs(connection, project_id).position
    experiments = Experiments(investigations.of_project(connection, project_id), served, before, served_from)
    found = list(_read(connection, timeline, cases, before, standings, experiments))
    census = Census(timeline, standings, now)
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
    return _Outcome(before, ungrouped, groups, standings_before, census.standings, experiments.untested)


def _read(
    connection: Connection,
    timeline: Timeline,
    cases: list[TrackedCase],
    before: list[StoredFinding],
    standings: dict[int, Standing],
    experiments: Experiments,
) -> Iterator[StoredFinding]:
    """The cases' findings on every watched branch. Their standings are entered on the way."""
    limits = list(budgets.budgets_of(connection, timeline.project.id).values())
    pricing, default = Pricing(connection, timeline), timeline.line()
    silences = defaultdict(list)
    for each in before:
        if each.finding.kind == "silence" and not each.withdrawn:
            silences[each.series_id].append(each)
    reported: list[StoredFinding] = []  # of this case
    for case in timeline.histories(cases, *map(timeline.line, timeline.watched_branches)):
        if case.line is default:
            reported = []
            standings.update(standings_in(case))
            earlier = (each for series_id in case.case.series_ids for each in silences[series_id])
            yield from filter(None, (ended_silence(each, case) for each in earlier))
        elif all(case.line.sha(t.points[-1].position) in default.positions for t in case.tracks.values()):
            continue
        detector = Detector(timeline, case)
        found = experiments.revised(detector, detector.findings(limits, pricing))
        found = list(unreported(found, reported, case.line))
        reported += [each for each in found if each.finding.settled]
        yield from found


def _store(connection: Connection, timeline: Timeline, outcome: _Outcome, now: datetime) -> None:
    project = timeline.project
    filed = file_groups(connection, project.id, outcome.groups)
    after = [replace(each, alert_id=alert.id) for alert, group, _ in filed for each in group.members]
    findings.update_all(connection, project.id, outcome.findings_before, [*after, *outcome.ungrouped])
    analyses.update_standings(connection, project.id, outcome.standings_before, outcome.standings)
    follow_up(connection, project, filed, now)
    for suspicions in outcome.untested:
        investigations.add(connection, project.id, suspicions, now)
    last_run_id = timeline.runs[-1].id if timeline.runs else 0
    progress = Progress(
        project.revision, last_run_id, _order_digest(timeline, last_run_id), datetime.now(UTC)
    )
    analyses.save_progress(connection, project.id, progress)
