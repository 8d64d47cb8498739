"""Spares a long history from being read whole after each run that brings no news.

A glance at its end only decides whether to read it. Every finding still comes from the whole.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from perfwatch.model.alert import Finding
from perfwatch.model.series import Standing
from perfwatch.store.findings import StoredFinding
from perfwatch.store.history import RunRow
from perfwatch.tracking.timeline import CaseHistory, Timeline, TrackedCase
from perfwatch.tracking.watch.silence import standings_in

GLANCED_POINTS = 300  # as many as a step is ever judged against
SHORTEST_HISTORY = 2 * GLANCED_POINTS
FEWEST_GLANCED = 200
LATEST_COMMITS = 100  # a result for an older commit is read with the whole
YOUNG_POINTS = 20  # so long after a finding, or its end, each result may change it
SIZE_STEP = 0.005  # a finding that has grown or shrunk by this much is news
READINGS_A_DOUBLING = 32  # of the whole, news or not, while a history grows to twice its length


def beyond_a_glance(timeline: Timeline, runs: Sequence[RunRow]) -> list[RunRow]:
    """Those of an old commit, or of one that a release branch has."""
    default, *releases = map(timeline.line, timeline.watched_branches)
    unseen = [*default.commits[:-LATEST_COMMITS], *(commit for line in releases for commit in line.commits)]
    commit_ids = {commit.id for commit in unseen}
    return [run for run in runs if run.commit_id in commit_ids]


class Glances:
    """For one pass of analysis."""

    def __init__(
        self,
        timeline: Timeline,
        last_run_id: int,
        findings: Iterable[StoredFinding],
        standings: Mapping[int, Standing],
        detect: Callable[[CaseHistory], list[Finding]],
    ) -> None:
        """The last run, the findings and the standings are those of the pass before."""
        self._timeline, self._line = timeline, timeline.line()
        self._last_run_id, self._standings, self._detect = last_run_id, standings, detect
        self._findings: dict[int, list[Finding]] = defaultdict(list)
        for each in findings:
            if not each.withdrawn:
                self._findings[each.series_id].append(each.finding)

    def uneventful(self, cases: Iterable[TrackedCase]) -> dict[int, Standing]:
        """The new standings of those that need not be read."""
        by_gap = defaultdict(list)
        for case in cases:
            if gap := self._usual_gap(case):
                by_gap[gap].append(case)
        standings: dict[int, Standing] = {}
        for gap, alike in by_gap.items():
            end = self._line.only(range(len(self._line.commits))[-GLANCED_POINTS * gap :])
            earlier = {at: self._analysed(runs) for at, runs in end.runs_at.items()}
            histories = self._timeline.histories(alike, end, replace(end, runs_at=earlier))
            for now, before in zip(histories, histories, strict=True):
                moved = self._standings_after(before, now)
                if moved and not self._has_news(before, now, YOUNG_POINTS * gap):
                    standings |= moved
        return standings

    def _analysed(self, runs: tuple[RunRow, ...]) -> tuple[RunRow, ...]:
        return tuple(run for run in runs if run.id <= self._last_run_id)

    def _usual_gap(self, case: TrackedCase) -> int | None:
        """In commits. None unless its history is long and sound."""
        known = [self._standings.get(case.series(metric).id) for metric in case.members]
        sound = [each for each in known if each and each.health not in ("failing", "silent")]
        if len(sound) < len(known):
            return None
        longest = max(sound, key=lambda standing: standing.points)
        return math.ceil(longest.usual_gap_commits or 1) if longest.points >= SHORTEST_HISTORY else None

    def _standings_after(self, before: CaseHistory, now: CaseHistory) -> dict[int, Standing] | None:
        """None if its end does not tell them, or if it is the case's turn to be read anyway."""
        moved = {}
        for metric, (series_id, glanced) in zip(now.case.members, standings_in(now), strict=True):
            old, track, earlier = (
                self._standings[series_id],
                now.tracks.get(metric),
                before.tracks.get(metric),
            )
            if track == earlier:
                moved[series_id] = old
                continue
            if (old.points or glanced.points) and glanced.points < FEWEST_GLANCED:
                return None
            if glanced.gating != old.gating:  # its old findings are judged otherwise
                return None
            seen = len({point.position for point in earlier.measured}) if earlier else 0
            glanced.points, glanced.first_commit = old.points + glanced.points - seen, old.first_commit
            moved[series_id] = glanced
        counts = (max(each[key].points for key in moved) for each in (self._standings, moved))
        return None if _is_due(min(moved), *counts) else moved

    def _has_news(self, before: CaseHistory, now: CaseHistory, young_commits: int) -> bool:
        stored = [each for series_id in now.case.series_ids for each in self._findings[series_id]]
        first_glanced, first_young = next(iter(now.line.runs_at)), len(self._line.commits) - young_commits
        # The end alone may be sure of a step a little later than the whole.
        if any(not each.settled and self._latest(each) >= first_glanced for each in stored):
            return True
        found = self._detect(now)
        if any(self._latest(each) >= first_young for each in [*stored, *found]):
            return True
        if not found and all(self._latest(each) < first_glanced for each in stored):
            return False
        return set(map(_gist, found)) != set(map(_gist, self._detect(before)))

    def _latest(self, finding: Finding) -> int:
        return self._line.positions.get(finding.recovered_at or finding.commit, -1)


def _is_due(series_id: int, points_before: int, points_now: int) -> bool:
    """For a slide too slow to show at a glance. By their ids, cases take turns."""
    period = 2 ** (points_before.bit_length() - 1) // READINGS_A_DOUBLING
    return bool((points_before + series_id) // period != (points_now + series_id) // period)


def _gist(finding: Finding) -> tuple[object, ...]:
    state = finding.commit, finding.settled, finding.recovered_at, round(finding.size / SIZE_STEP)
    return finding.metric, finding.kind, finding.verdict, finding.limit, *state
