"""Where the code is not convicted, the old commit is measured again, to tell a changed machine from noise."""

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from perfwatch.analysis.history.machine_shift import has_shifted
from perfwatch.caching import cached_property
from perfwatch.model.alert import Finding, Proof
from perfwatch.model.fields import case_key
from perfwatch.model.investigation import Investigation
from perfwatch.model.job import Work
from perfwatch.model.run import Commit, Result
from perfwatch.model.series import CaseName
from perfwatch.model.verdict import Verdict
from perfwatch.store import history, investigations, runs
from perfwatch.store.database import Connection
from perfwatch.store.jobs import StoredJob
from perfwatch.tracking.timeline import Point, Timeline, differing_facts, values_of
from perfwatch.tracking.watch.environment import MOST_FACTS_LISTED

PROCESSES = 8
POINTS_REMEMBERED = 100
# Slow spells are common, and no news. Unless the GPU's own software has changed, a shift must show again
# after each of these; and with no version at all to explain it, it must follow a long steady past.
SECOND_OPINIONS_AFTER = (timedelta(hours=1), timedelta(hours=5))
FEWEST_POINTS_UNEXPLAINED = 20
_GPU_SOFTWARE = re.compile("power_limit|(package:)?(driver|cuda|nvidia|torch|triton)", re.IGNORECASE)
_OTHER_SOFTWARE = re.compile("python|os$|perfwatch|package:", re.IGNORECASE)


class Recheck(NamedTuple):
    work: Work
    ready_at: datetime


class Rechecked(NamedTuple):
    told: str = ""
    moved: Sequence[int] = ()  # the series in which the old commit has, lastingly or not
    findings: Sequence[Finding] = ()


class _Earlier(NamedTuple):
    suspicion: Finding
    past: list[Point]  # since the series' last proven change; the old commit's is the last
    undoes_shift: bool  # that change was the machine's, and went the other way

    @property
    def is_steady(self) -> bool:
        is_long = len(self.past) >= FEWEST_POINTS_UNEXPLAINED
        return self.undoes_shift or (self.suspicion.settled and is_long)


@dataclass(frozen=True)
class Rechecking:
    connection: Connection
    timeline: Timeline
    investigation: Investigation

    def next_step(self, done: Sequence[StoredJob], now: datetime) -> Recheck | Rechecked:
        if not self._earlier:
            return Rechecked()
        if not done:
            return Recheck(self._work(), now)
        if done[-1].result is None:
            return Rechecked(f"the old one could not be measured again: {done[-1].reason}")
        shifts = list(self._shifts(done[-1].result))
        if not shifts:
            return Rechecked("the old one shows no such change in the machine")
        moved = Rechecked("the old one no longer measures as it did", [each.series for _, each in shifts])
        lasting = [shift for earlier, shift in shifts if earlier.is_steady or _versions(shift)]
        is_explained = any(
            _GPU_SOFTWARE.match(change.fact) for each in lasting for change in each.environment
        )
        # A case that fails twice, and now at the old commit too, is no slow spell.
        failing = [shift for e, shift in shifts if e.suspicion.settled and shift.verdict is Verdict.FAILED]
        if is_explained or failing or (lasting and len(done) > len(SECOND_OPINIONS_AFTER)):
            return moved._replace(findings=[self._in_place(each) for each in failing or lasting])
        if lasting:
            return Recheck(self._work(), now + SECOND_OPINIONS_AFTER[len(done) - 1])
        return moved._replace(told=f"{moved.told}, which is news only if it lasts")

    def _work(self) -> Work:
        cases = {each.suspicion.case: each.suspicion for each in self._earlier}
        return Work(
            purpose="confirmation",
            head=Commit(sha=self.investigation.good),
            suite=history.suite_revision_of(self.connection, self._earlier[0].past[-1].run.id),
            cases=[CaseName(benchmark=each.benchmark, params=each.params) for each in cases.values()],
            processes=PROCESSES,
        )

    @cached_property
    def _proven(self) -> list[Finding]:
        """On this testbed, in the order of their proof."""
        return investigations.proven(self.connection, self.timeline.project.id, self.investigation.testbed)

    @cached_property
    def _earlier(self) -> list[_Earlier]:
        """Only for what history suspected. What another experiment suggested says nothing of the machine."""
        suspicions = {each.series: each for each in self.investigation.suspicions if not each.proof}
        cases = [case for case in self.timeline.cases if not suspicions.keys().isdisjoint(case.series_ids)]
        line = self.timeline.line(self.investigation.suspicions[0].branch)
        at, found = line.positions.get(self.investigation.good, -1), []
        changes = [each for each in self._proven if line.positions.get(each.commit, at + 1) <= at]
        changes.sort(key=lambda each: line.positions[each.commit])
        last_changes = {each.series: each for each in changes}
        for case in self.timeline.histories(cases, line):
            for metric, track in case.tracks.items():
                for suspicion in filter(
                    None, (suspicions.get(each.id) for each in case.case.members[metric])
                ):
                    last = last_changes.get(suspicion.series)
                    since = line.positions[last.commit] if last else 0
                    points = [point for point in track.measured if since <= point.position <= at]
                    if points and points[-1].position == at:
                        past = [p for p in points[-POINTS_REMEMBERED:] if p.measure == points[-1].measure]
                        undoes = bool(
                            last and last.kind == "environment" and last.verdict != suspicion.verdict
                        )
                        found.append(_Earlier(suspicion, past, undoes))
        return found

    def _shifts(self, run_id: str) -> Iterator[tuple[_Earlier, Finding]]:
        run = runs.load(self.connection, self.timeline.project.name, run_id)
        results = {(case_key(each.benchmark, each.params), each.metric): each for each in run.results}
        proof = Proof(investigation=self.investigation.id)
        for earlier in self._earlier:
            suspicion = earlier.suspicion
            result = results.get((case_key(suspicion.benchmark, suspicion.params), suspicion.metric))
            if result and (measured := self._moved(earlier, result)):
                facts = differing_facts(self.timeline.facts(earlier.past[-1]), run.environment)
                facts.sort(key=lambda each: not _GPU_SOFTWARE.match(each.fact))
                told = {"kind": "environment", "settled": True, "environment": facts[:MOST_FACTS_LISTED]}
                yield earlier, suspicion.model_copy(update=told | measured | {"proof": proof})

    def _moved(self, earlier: _Earlier, result: Result) -> dict[str, object] | None:
        suspicion, own = earlier.suspicion, earlier.past[-1]
        if suspicion.verdict is Verdict.FAILED:
            return {"reason": result.reason} if result.status == "failed" else None
        is_comparable = (result.unit, result.better, result.method, result.version) == own.measure
        if not (is_comparable and result.trials and own.value and suspicion.after is not None):
            return None
        change, processes = result.median / own.value - 1, list(map(statistics.median, result.trials))
        matters = abs(change) > self.timeline.project.settings.threshold
        if matters and has_shifted(processes, values_of(earlier.past), suspicion.after):
            return {"before": own.value, "after": result.median, "change": change, "interval": None}
        return None

    def _in_place(self, shift: Finding) -> Finding:
        """One upgrade is one alert, though backfill and slower series show it at other commits."""
        last = next((each for each in reversed(self._proven) if each.kind == "environment"), None)
        is_same = last is not None and _versions(shift) and _versions(shift) == _versions(last)
        if not (last and is_same and last.commit in self.timeline.line(shift.branch).positions):
            return shift
        return shift.model_copy(update=last.model_dump(include={"commit", "last_before", "first_after"}))


def _versions(shift: Finding) -> set[tuple[str, str | None]]:
    """Those that it arrived at. Not the host or the card, which differ from run to run in a pool."""
    changes = [each for each in shift.environment if _GPU_SOFTWARE.match(each.fact)]
    changes = changes or [each for each in shift.environment if _OTHER_SOFTWARE.match(each.fact)]
    return {(each.fact, each.after) for each in changes}
