"""Where agents can test a suspicion, their experiments overrule history, and nobody hears of it before."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from perfwatch.analysis import Change
from perfwatch.analysis.history.reverts import reverts
from perfwatch.model.alert import Finding
from perfwatch.model.investigation import Investigation
from perfwatch.model.verdict import Verdict
from perfwatch.store.findings import StoredFinding
from perfwatch.tracking.timeline import Line, Track
from perfwatch.tracking.watch.detecting import Detector
from perfwatch.tracking.watch.grouping import span_of

# Of what came before the agents only this much is tested, or an import would queue years of bisections.
RECENT_POINTS = 32
MOST_OF_A_RANGE = 0.7
DRIFT_GROWTH = 1.5  # times its size at its last test, from which a drift is tested again
CODE_CLEARED = "no commit was shown to cause it"
_BISECTED = ("step", "failure")

Span = tuple[int, int]
# "doubtful" was measured, to no conclusion. "untestable" could not be, and only that is left to history.
Answer = Literal["awaited", "confirmed", "cleared", "doubtful", "untestable"]


class _Asked(NamedTuple):
    suspicion: Finding
    answer: Answer


class Experiments:
    """For one pass of analysis. It gathers the suspicions that nobody has tested yet."""

    def __init__(
        self,
        investigations: Iterable[Investigation],
        testbeds: Sequence[str],
        before: Iterable[StoredFinding],
        served_from: Callable[[str, Line], int],
    ) -> None:
        """`served_from` gives the position on a line from which a testbed's agents have measured it."""
        self._testbeds, self._served_from = testbeds, served_from
        self._asked: dict[int, list[_Asked]] = defaultdict(list)
        self._proven: dict[int, list[Finding]] = defaultdict(list)
        self._reported: dict[int, list[Finding]] = defaultdict(list)
        self._untested: dict[tuple[str | None, ...], list[Finding]] = defaultdict(list)
        for investigation in investigations:
            convicted = {finding.series for finding in investigation.findings}
            for finding in investigation.findings:
                self._proven[finding.series].append(finding)
            for suspicion in investigation.suspicions:
                answer: Answer = (
                    "confirmed" if suspicion.series in convicted else _answer(investigation, suspicion)
                )
                self._asked[suspicion.series].append(_Asked(suspicion, answer))
        for each in before:
            if each.alert_id and each.finding.settled and not (each.withdrawn or each.finding.proof):
                self._reported[each.finding.series].append(each.finding)

    @property
    def untested(self) -> list[list[Finding]]:
        """Those with one testbed, kind and range together."""
        return list(self._untested.values())

    def revised(self, detector: Detector, found: list[StoredFinding]) -> list[StoredFinding]:
        """One case's findings on one line."""
        case, line = detector.history.case, detector.history.line
        is_served = case.testbed in self._testbeds
        if not (is_served or any(each in self._asked for each in case.series_ids)):
            return found
        revised: list[StoredFinding] = []
        for metric, track in detector.history.tracks.items():
            ids = [series.id for series in case.members[metric]]
            proven = _on_line(
                (f for each in ids for f in self._proven[each] if f.kind != "drift"), track, line
            )
            its_own = [each for each in found if each.finding.metric == metric]
            own = [each for each in its_own if each.finding.kind in _BISECTED]
            if is_served and track.gating:
                real = {line.positions[each.finding.commit] for each in proven}
                seen = [each.finding for each in own]
                own += [j for j in detector.jumps(track, real) if not _meeting(j.finding, seen, line)]
            unproven = [e for e in own if not any(_explains(p.finding, e.finding, line) for p in proven)]
            judged = [j for each in unproven if (j := self._judged(each, ids, track, line, is_served))]
            untouched = not proven and judged == own
            revised += judged if untouched else _with_recoveries([*proven, *judged], track, line)
            drifts = (each for each in its_own if each.finding.kind == "drift")
            revised += filter(
                None, (self._judged_drift(each, ids, track, line, is_served) for each in drifts)
            )
        budgets = [each for each in found if each.finding.kind == "budget"]
        if is_served:
            asked = [each for series_id in case.series_ids for each in self._asked[series_id]]
            budgets = [_in_view_of(each, revised, asked, line) for each in budgets]
        return revised + budgets

    def _judged(
        self, stored: StoredFinding, ids: list[int], track: Track, line: Line, is_served: bool
    ) -> StoredFinding | None:
        """As it is, held back as a suspicion, or None if it was cleared."""
        finding, span = stored.finding, span_of(stored.finding, line)
        if not (finding.gating and span) or self._was_reported(finding, ids, line):
            return stored
        asked = self._asked_about(finding, ids, line)
        if any(each.answer == "awaited" for each in asked):
            return _held(stored)
        unconfirmed = _held(stored) if is_served else stored
        # What was only a suspicion when it was tested gets one more test once history is sure of it.
        answered = [each for each in asked if each.suspicion.settled or not finding.settled]
        for suspicion, answer in reversed(answered):
            first, last = span_of(suspicion, line) or span
            covers = (first <= span[0] and span[1] <= last) or not is_served
            if (first, last) == span or (covers and answer != "confirmed"):
                return {"untestable": stored, "doubtful": unconfirmed}.get(answer)
        is_over = finding.recovered_at and finding.kind == "failure"
        if is_served and not is_over and (asked or self._is_due(finding, span, track, line)):
            self._ask(finding)
        return unconfirmed

    def _judged_drift(
        self, stored: StoredFinding, ids: list[int], track: Track, line: Line, is_served: bool
    ) -> StoredFinding | None:
        """Once its ends have been compared, history goes on saying how far it has got and when it is over."""
        finding, span = stored.finding, span_of(stored.finding, line)
        if not (finding.gating and span) or self._was_reported(finding, ids, line):
            return stored
        for proven in (each for series_id in ids for each in self._proven[series_id]):
            if proven.kind == "drift" and _meeting(finding, [proven], line):
                return replace(stored, finding=finding.model_copy(update={"proof": proven.proof}))
        asked = self._asked_about(finding, ids, line)
        if any(each.answer == "awaited" for each in asked):
            return _held(stored)
        unconfirmed = _held(stored) if is_served else stored
        if asked and not (is_served and finding.size > DRIFT_GROWTH * asked[-1].suspicion.size):
            return {"untestable": stored, "doubtful": unconfirmed}.get(asked[-1].answer)
        # The steps in it are taken out of its comparison, so they must be known first.
        newest = track.measured[-1].position
        is_ready = not any(
            each.answer == "awaited" and _overlap((span[0], newest), span_of(each.suspicion, line))
            for series_id in ids
            for each in self._asked[series_id]
        )
        if is_served and is_ready and not finding.recovered_at and self._is_due(finding, span, track, line):
            self._ask(finding.model_copy(update={"first_after": line.sha(newest)}))
        return unconfirmed

    def _was_reported(self, finding: Finding, ids: list[int], line: Line) -> bool:
        """By history alone, before there were agents or when they could not test it."""
        alike = (f for each in ids for f in self._reported[each] if f.kind == finding.kind)
        return _meeting(finding, alike, line)

    def _asked_about(self, finding: Finding, ids: list[int], line: Line) -> list[_Asked]:
        alike = (a for each in ids for a in self._asked[each] if a.suspicion.kind == finding.kind)
        return [each for each in alike if _meeting(finding, [each.suspicion], line)]

    def _is_due(self, finding: Finding, span: Span, track: Track, line: Line) -> bool:
        """History may become sure of a change, or put it elsewhere, hundreds of commits later."""
        if span[1] >= track.points[-RECENT_POINTS:][0].position:
            return True
        return finding.settled and span[1] >= self._served_from(finding.testbed, line)

    def _ask(self, finding: Finding) -> None:
        self._untested[finding.testbed, finding.kind, finding.last_before, finding.first_after].append(
            finding
        )
        self._asked[finding.series].append(_Asked(finding, "awaited"))


def _held(stored: StoredFinding) -> StoredFinding:
    return replace(stored, finding=stored.finding.model_copy(update={"settled": False}))


def _answer(investigation: Investigation, suspicion: Finding) -> Answer:
    if investigation.state == "open":
        return "awaited"
    if suspicion.series in investigation.undecided:
        return "untestable"
    return "doubtful" if investigation.state == "undecided" else "cleared"


def _way(finding: Finding) -> bool | None:
    """Up, down, or None for a failure."""
    return None if finding.before is None or finding.after is None else finding.after > finding.before


def _overlap(one: Span | None, other: Span | None) -> bool:
    return bool(one and other and one[0] <= other[1] and other[0] <= one[1])


def _meeting(finding: Finding, others: Iterable[Finding], line: Line) -> bool:
    """Whether any of them, in the same series, may be the same change."""
    span = span_of(finding, line)
    return any(_way(other) == _way(finding) and _overlap(span, span_of(other, line)) for other in others)


def _explains(proven: Finding, found: Finding, line: Line) -> bool:
    """A range gives way where backfill shows most of its change in a part of it, so that this is tested."""
    outer, inner = span_of(proven, line), span_of(found, line)
    if not (outer and inner and _meeting(found, [proven], line)):
        return False
    is_inside = inner != outer and outer[0] <= inner[0] and inner[1] <= outer[1]
    return not (proven.kind == "step" and is_inside and found.size > MOST_OF_A_RANGE * proven.size)


def _on_line(proven: Iterable[Finding], track: Track, line: Line) -> list[StoredFinding]:
    """Under the case's newest name. Of two that meet, the one that names fewer commits stands."""
    placed = [(span[1] - span[0], finding) for finding in proven if (span := span_of(finding, line))]
    kept: list[Finding] = []
    for _, finding in sorted(placed, key=lambda item: item[0]):
        if not _meeting(finding, kept, line):
            kept.append(finding)
    named = {"series": track.series.id, "benchmark": track.series.benchmark, "params": track.series.params}
    return [StoredFinding(f.series, f.model_copy(update=named | {"branch": line.branch})) for f in kept]


def _with_recoveries(findings: list[StoredFinding], track: Track, line: Line) -> Iterator[StoredFinding]:
    """History's word on what undid what rested on steps that may since have been cleared or moved."""
    in_order = sorted(findings, key=lambda each: line.positions[each.finding.commit])
    undone: dict[int, int] = {}
    for kind in ("step", "environment"):
        moves = [
            (n, each.finding)
            for n, each in enumerate(in_order)
            if each.finding.kind == kind and each.finding.is_move
        ]
        undone |= reverts(
            [Change(n, f.settled, f.before or 0, f.after or 0, f.change, None, n, n) for n, f in moves]
        )
    for number, each in enumerate(in_order):
        finding, position = each.finding, line.positions[each.finding.commit]
        if finding.is_move:
            over = in_order[undone[number]].finding.commit if number in undone else None
        else:
            over = next(
                (line.sha(point.position) for point in track.measured if point.position > position), None
            )
        yield replace(each, finding=finding.model_copy(update={"recovered_at": over}))


def _in_view_of(
    stored: StoredFinding, moves: list[StoredFinding], asked: list[_Asked], line: Line
) -> StoredFinding:
    """A budget that a step broke waits for that step's test, and blames no commit for the machine."""
    finding, span = stored.finding, span_of(stored.finding, line)
    if finding.last_before is None:
        return stored
    met = [
        each.finding
        for each in moves
        if each.finding.gating and each.finding.settled and _overlap(span, span_of(each.finding, line))
    ]
    answers = {
        answer
        for suspicion, answer in asked
        if suspicion.kind == "step" and _overlap(span, span_of(suspicion, line))
    }
    if any(each.kind == "environment" for each in met):
        reason = "the environment changed"
    elif met or answers <= {"untestable"}:
        return stored
    elif "awaited" in answers:
        return _held(stored)
    else:
        reason = CODE_CLEARED
    return replace(stored, finding=finding.model_copy(update={"verdict": Verdict.CHANGED, "reason": reason}))
