"""Where each series stands, and which have gone silent. Only the first needs a series' values."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

from perfwatch.analysis.history.noise import NOISE_COMMITS, relative_noise
from perfwatch.model.alert import Finding
from perfwatch.model.series import Health, Standing
from perfwatch.model.verdict import Verdict
from perfwatch.store.findings import StoredFinding
from perfwatch.store.history import SeriesRow
from perfwatch.tracking.timeline import CaseHistory, Timeline, values_of

FEWEST_POINTS_FOR_A_HABIT = 5
RECENT_POINTS = 20
GAPS_MISSED = 3
FEWEST_COMMITS_MISSED = 3
SHORTEST_SILENCE = timedelta(days=1)  # one testbed's queue may run hours behind another's


def standings_in(history: CaseHistory) -> Iterator[tuple[int, Standing]]:
    """Of each of the case's series, on its own. `Census` then sees them against the rest of the branch."""
    tracks = history.tracks
    newest = max((track.points[-1].position for track in tracks.values()), default=0)
    # A failure is stored under the case's main metric alone.
    latest = [track.points[-1] for track in tracks.values() if track.points[-1].position == newest]
    failure = next((point for point in latest if point.status == "failed"), None)
    for metric in history.case.members:
        track = tracks.get(metric)
        standing = Standing(health="failing" if failure else "unmeasured")
        if track:
            standing.reason = (failure or track.points[-1]).reason
        if track and (points := list({point.position: point for point in track.measured}.values())):
            gaps = list(pairwise(points[-RECENT_POINTS:]))
            standing.health = "failing" if failure and points[-1].position < newest else "active"
            standing.gating, standing.points = track.gating, len(points)
            standing.first_commit = history.line.sha(points[0].position)
            standing.last_commit = history.line.sha(points[-1].position)
            standing.last_value, standing.last_received_at = points[-1].value, points[-1].run.received_at
            if failure and standing.health == "failing":
                standing.last_failure = history.line.sha(newest)
                standing.last_received_at = failure.run.received_at
            if len(points) >= FEWEST_POINTS_FOR_A_HABIT:
                standing.usual_gap_commits = statistics.median(b.position - a.position for a, b in gaps)
                standing.usual_gap_seconds = statistics.median(
                    (b.time - a.time).total_seconds() for a, b in gaps
                )
            standing.noise = relative_noise(values_of(points[-NOISE_COMMITS:]))
        yield history.case.series(metric).id, standing


class Census:
    """Every series against the tip of the default branch."""

    def __init__(self, timeline: Timeline, standings: Mapping[int, Standing], now: datetime) -> None:
        self._line, self._now = timeline.line(), now
        self._silent_days = timeline.project.settings.silent_days
        every = [case.series(metric) for case in timeline.cases for metric in case.members]
        self._series = [series for series in every if series.id in standings]
        # How many series of a testbed and metric have their first value at a position, and their last.
        self._starts: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        self._stops: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        for series in self._series:
            standing = standings[series.id]
            if standing.first_commit and standing.last_commit:
                self._starts[series.testbed, series.metric][self._line.positions[standing.first_commit]] += 1
                self._stops[series.testbed, series.metric][self._line.positions[standing.last_commit]] += 1
        self.standings = {
            series.id: standings[series.id].model_copy(
                update={"health": self._health(series, standings[series.id])}
            )
            for series in self._series
        }

    def silences(self) -> list[StoredFinding]:
        line, found = self._line, []
        for series in self._series:
            standing = self.standings[series.id]
            last = standing.last_failure or standing.last_commit
            if standing.health == "silent" and standing.gating and last:
                first_missing = line.sha(min(line.positions[last] + 1, len(line.commits) - 1))
                finding = Finding(
                    **series._asdict(),
                    series=series.id,
                    branch=line.branch,
                    kind="silence",
                    verdict=Verdict.UNAVAILABLE,
                    commit=first_missing,
                    last_before=last,
                    last_received_at=standing.last_received_at,
                    first_after=first_missing,
                    before=standing.last_value,
                    reason=standing.reason,
                )
                found.append(StoredFinding(series.id, finding))
        return found

    def _health(self, series: SeriesRow, standing: Standing) -> Health:
        if not (standing.first_commit and standing.last_commit):
            return standing.health
        if standing.last_failure:  # a GPU that dies fails once, and then says nothing
            overdue = self._is_overdue(standing, self._line.positions[standing.last_failure])
            return "silent" if overdue else "failing"
        first, last = (self._line.positions[sha] for sha in (standing.first_commit, standing.last_commit))
        starts, stops = (counts[series.testbed, series.metric] for counts in (self._starts, self._stops))
        # As many cases took over as stopped, so they were renamed or replaced, and nothing is broken.
        successors = sum(
            count for at, count in starts.items() if 0 < at - last <= (standing.usual_gap_commits or 1)
        )
        if successors >= stops[last]:
            return "gone"
        if self._is_overdue(standing, last):
            return "silent"
        return "new" if first > min(starts) and standing.points < RECENT_POINTS else "active"

    def _is_overdue(self, standing: Standing, last: int) -> bool:
        if standing.usual_gap_commits is None or standing.usual_gap_seconds is None:
            return False
        unheard = self._now - (standing.last_received_at or self._now)
        if self._silent_days and unheard > timedelta(days=self._silent_days):
            return True
        tip = len(self._line.commits) - 1
        waited = (self._line.time(tip) - self._line.time(last)).total_seconds()
        commits_allowed = max(FEWEST_COMMITS_MISSED, GAPS_MISSED * standing.usual_gap_commits)
        seconds_allowed = max(SHORTEST_SILENCE.total_seconds(), GAPS_MISSED * standing.usual_gap_seconds)
        return tip - last > commits_allowed and waited > seconds_allowed


def ended_silence(old: StoredFinding, history: CaseHistory) -> StoredFinding | None:
    """The finding, as recovered, if results have resumed. None if they were only late, and filled the gap."""
    finding, line = old.finding, history.line
    track, last = history.tracks.get(finding.metric), line.positions.get(finding.last_before or "")
    if track is None or last is None or finding.commit not in line.positions:
        return None
    resumed = next((point.position for point in track.measured if point.position > last), None)
    if resumed is None:
        return None
    # By the clock, it is raised at a commit that has a result, and no gap need follow.
    if finding.commit != finding.last_before and resumed - last <= FEWEST_COMMITS_MISSED:
        return None
    recovered = finding.model_copy(update={"recovered_at": line.sha(resumed)})
    return replace(old, finding=recovered, id=None, alert_id=None)
