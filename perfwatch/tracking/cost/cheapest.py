"""Which configuration and GPU is cheapest within an SLO."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from perfwatch.model.cost import Candidate, Cheapest, Objective, Observed, Outcome, Per
from perfwatch.model.series import Standing
from perfwatch.report.numbers import quantity
from perfwatch.tracking.cost.cases import CostedCase


def cheapest_within(
    cases: Iterable[CostedCase], slo: Sequence[Objective], per: Per, standings: Mapping[int, Standing]
) -> Cheapest:
    ranked = sorted(
        (_weighed(case, slo, per, standings) for case in cases),
        key=lambda each: (get_args(Outcome).index(each.outcome), each.per(per) or math.inf),
    )
    return Cheapest(
        items=ranked,
        total=len(ranked),
        cheapest=ranked[0] if ranked and ranked[0].outcome == "within" else None,
        counts=Counter(each.outcome for each in ranked),
    )


def _weighed(
    case: CostedCase, slo: Sequence[Objective], per: Per, standings: Mapping[int, Standing]
) -> Candidate:
    cost, observed = case.current(), {}
    problems: list[tuple[Outcome, str | None]] = []
    for metric, relation, limit, unit in slo:
        track = case.history.tracks.get(metric)
        # Of the same commit as the cost: an old latency vouches for nothing.
        alike = [p for p in track.points if p.position == case.newest.position] if track else []
        if track is None or not alike or (value := alike[-1].value) is None:
            problems.append(("lacks_metric", f"it has no {metric}"))
        elif track.series.unit != unit:
            problems.append(("lacks_metric", f"its {metric} is in {track.series.unit}, not {unit}"))
        else:
            observed[metric] = Observed(value=value, unit=unit)
            is_floor = relation == ">" or (relation == "=" and track.series.better == "higher")
            # Converting units must not push a value that is at the limit past it.
            if (value < limit if is_floor else value > limit) and not math.isclose(value, limit):
                problems.insert(
                    0, ("misses", f"{metric} is {'under' if is_floor else 'over'} {quantity(limit, unit)}")
                )
    if cost.per(per) is None:
        problems.append(("no_cost", cost.reason))
    standing = standings.get(cost.series)
    if case.newest.status == "failed":
        problems = [("failing", cost.reason)]
    elif case.newest.status != "ok":
        problems = [("no_cost", cost.reason)]
    elif standing and standing.health in ("gone", "silent") and standing.last_commit == cost.commit:
        problems = [("retired", f"it was last measured on {cost.time:%F}")]
    outcome, why = problems[0] if problems else ("within", None)
    return Candidate(**dict(cost), outcome=outcome, why=why, observed=observed)
