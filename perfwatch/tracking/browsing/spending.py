"""Which commits moved a case's cost and energy, and which configurations are worth their latency."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from perfwatch.analysis.cost.frontier import frontier
from perfwatch.model.alert import Finding, Impact, State
from perfwatch.model.cost import Candidate, Objective
from perfwatch.store.findings import Filed
from perfwatch.store.history import CommitRow
from perfwatch.tracking.browsing.charts import Charting
from perfwatch.tracking.browsing.metrics import energy_of, latency_of, throughput_of
from perfwatch.tracking.cost.cases import CostedCase
from perfwatch.tracking.cost.cheapest import cheapest_within
from perfwatch.tracking.operations.operation import Visit
from perfwatch.tracking.timeline import TrackedCase

MOST_MOVES = 20


class CostMove(NamedTuple):
    commit: CommitRow
    cause: Literal["commit", "drift", "machine"]
    cost: float | None  # of the time that a token takes
    energy: float | None
    impact: Impact
    alert: int | None
    state: State | None


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    latency: float
    cost: float
    is_on_frontier: bool


def moves_in(charting: Charting) -> list[CostMove]:
    """The newest first. Each is a step, a drift or a change of the machine."""
    case, line = charting.cases[0], charting.line
    rate, energy = throughput_of(case), energy_of(case)

    def counts(filed: Filed) -> bool:
        finding, is_real = filed.finding, filed.state != "false_alarm"
        return is_real and finding.settled and finding.is_move and finding.metric in (rate, energy)

    by_commit = [moved for alike in charting.changes if (moved := list(filter(counts, alike)))]
    moves = []
    for filed in by_commit[:MOST_MOVES]:
        findings: dict[str | None, Finding] = {each.finding.metric: each.finding for each in reversed(filed)}
        pace, joules = (findings[name].change if name in findings else None for name in (rate, energy))
        first, alert, state = filed[0]
        is_machine = first.kind == "environment" or state == "machine_change"
        moves.append(
            CostMove(
                commit=line.commits[line.positions[first.commit]],
                cause="machine" if is_machine else "drift" if first.kind == "drift" else "commit",
                cost=1 / (1 + pace) - 1 if pace is not None and pace > -1 else None,
                energy=joules,
                impact=charting.visit.pricing.impact(list(findings.values())),
                alert=alert,
                state=state,
            )
        )
    return moves


def latencies_in(cases: list[TrackedCase]) -> list[str]:
    """The metrics in seconds, the one that stands for most cases first."""
    usual = Counter(map(latency_of, cases))
    timed = {name for case in cases for name in case.members if case.series(name).unit == "s"}
    return sorted(timed, key=lambda name: (-usual[name], name))


def choices_among(
    visit: Visit, cases: list[TrackedCase], latency: str, limit: float
) -> tuple[list[Choice], list[Candidate]]:
    """Those that have both a cost and that latency now, cheapest within the limit first; and the others."""
    line, standings = visit.timeline.line(), visit.standings
    # Only each case's newest results count, and the standings say where those are.
    known = (standings.get(series_id) for case in cases for series_id in case.series_ids)
    newest = {sha for each in known if each for sha in (each.last_commit, each.last_failure)}
    positions = {
        len(line.commits) - 1,
        *(line.positions[sha] for sha in newest if sha and sha in line.positions),
    }
    histories = visit.timeline.histories(cases, line.only(positions))
    costed = (CostedCase(each, visit.pricing.book) for each in histories if each.tracks)
    weighed = cheapest_within(costed, [Objective(latency, "<", limit, "s")], "token", standings).items
    usable, others = [], []
    for each in weighed:
        if each.outcome in ("within", "misses") and each.per_million_tokens and latency in each.observed:
            usable.append((each, each.observed[latency].value, each.per_million_tokens))
        else:
            others.append(each)
    best = set(frontier([(seconds, cost) for _, seconds, cost in usable]))
    return [Choice(*each, index in best) for index, each in enumerate(usable)], others
