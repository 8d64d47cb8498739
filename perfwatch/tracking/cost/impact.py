"""What an alert adds to a month's traffic. Each case counts once, however many of its series moved."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from perfwatch.analysis.cost.pricing import JOULES_A_KWH
from perfwatch.model.alert import Finding, Impact
from perfwatch.model.traffic import Portion
from perfwatch.model.verdict import Verdict
from perfwatch.tracking.cost.meter import NO_ENERGY, Formula, Meter, evaluate
from perfwatch.tracking.cost.price_book import NoCostError, PriceBook, today

LEVEL_COMMITS = 5  # enough to outvote a spike, and few enough to lie after the step before


def impact_of(affected: Iterable[tuple[Portion, Meter, Sequence[Finding]]], book: PriceBook) -> Impact:
    """At today's prices. A sum that lacks a case is no figure at all."""
    dollars: list[float | None] = []
    kwh: list[float | None] = []
    reasons: list[str] = []
    for portion, meter, findings in affected:
        cost = energy = None
        try:
            seconds, joules = _added(meter, findings)
            if joules is None:
                reasons.append(f"{portion.case}: {NO_ENERGY}")
            else:
                energy = joules * portion.per_month / JOULES_A_KWH
            tariff = book.tariff(portion.testbed, today())
            if joules is not None or not tariff.per_joule:
                cost = tariff.charge(seconds, joules or 0) * portion.per_month
        except NoCostError as error:
            reasons.append(f"{portion.case}: {error}")
        dollars.append(cost)
        kwh.append(energy)
    if not (reasons or any(dollars) or any(kwh)):
        reasons.append("neither the rate nor the energy of a case in the traffic mix changed level")
    reason = "; ".join(list(dict.fromkeys(reasons))[:3]) or None
    return Impact(dollars_per_month=_total(dollars), kwh_per_month=_total(kwh), reason=reason)


def _total(parts: Sequence[float | None]) -> float | None:
    total = sum(math.nan if part is None else part for part in parts)
    return total if math.isfinite(total) else None


def _added(meter: Meter, findings: Sequence[Finding]) -> tuple[float, float | None]:
    """Seconds and joules, for one token or request."""
    moves = _moves(meter, findings)
    if not moves:
        fails = any(finding.verdict is Verdict.FAILED for finding in findings)
        raise NoCostError("a case that fails has no cost" if fails else "it is no longer measured")
    line = meter.history.line
    position = min(line.positions.get(move.commit, len(line.commits)) for move in moves.values())
    before = {
        metric: moves[metric].before if metric in moves else _level_before(meter, metric, position)
        for metric in meter.seconds | meter.joules
    }
    seconds, joules = evaluate(meter.seconds, before), evaluate(meter.joules, before)
    if seconds is None:
        raise NoCostError("it served nothing before" if meter.seconds else meter.lacking)
    added_seconds = seconds * (_ratio(meter.pace, moves) - 1)
    if joules is None:
        return added_seconds, None
    # Energy for each token and for each request tell the same story, and power is a part of it.
    moved = [{metric: power} for metric, power in meter.energies.items() if metric in moves]
    ratio = _ratio(moved[0], moves) if moved else 1 if meter.energies else _ratio(meter.joules, moves)
    return added_seconds, joules * (ratio - 1)


def _moves(meter: Meter, findings: Sequence[Finding]) -> dict[str, Finding]:
    """One for each metric: the default branch's before a release's, and a step before a drift."""
    moved = [finding for finding in findings if finding.is_move]
    moved.sort(key=lambda finding: (finding.branch == meter.history.line.branch, finding.kind == "step"))
    return {finding.metric: finding for finding in moved}


def _ratio(formula: Formula, moves: dict[str, Finding]) -> float:
    """After ÷ before, where a metric without a finding stayed as it was."""
    moved = {metric: power for metric, power in formula.items() if metric in moves}
    if not moved:
        return 1
    before = evaluate(moved, {metric: moves[metric].before for metric in moved})
    after = evaluate(moved, {metric: moves[metric].after for metric in moved})
    if not (before and after):
        raise NoCostError(f"its {' or '.join(moved)} went to or from zero")
    return after / before


def _level_before(meter: Meter, metric: str, position: int) -> float | None:
    points = meter.history.tracks[metric].measured
    end = bisect_left(points, position, key=lambda point: point.position)
    values = [point.value or 0 for point in points[max(0, end - LEVEL_COMMITS) : end]]
    return statistics.median(values) if values else None
