"""Whether anything is wrong, and where things are heading."""

import math
from collections import defaultdict
from typing import NamedTuple

from perfwatch.model.alert import Alert, Finding
from perfwatch.model.series import Standing
from perfwatch.store import alerts, findings
from perfwatch.store.alerts import AlertFilter
from perfwatch.store.analyses import has_health, standings_of
from perfwatch.store.findings import Filed
from perfwatch.store.history import SeriesRow
from perfwatch.tracking.alert_views import AlertViews
from perfwatch.tracking.browsing.metrics import energy_of, throughput_of
from perfwatch.tracking.browsing.places import recent
from perfwatch.tracking.browsing.trends import Trend, trends_of
from perfwatch.tracking.cost.cases import serving_cases
from perfwatch.tracking.cost.meter import metered
from perfwatch.tracking.cost.price_book import today
from perfwatch.tracking.operations.operation import Visit
from perfwatch.tracking.timeline import Track, TrackedCase

MOST_SHOWN = 6
MOST_SUSPICIONS = 3
MOVERS_WEIGHED = 200
_ENDED = ("failing", "silent", "gone")
# Someone has seen an acknowledged one, but it is still to be mended.
UNRESOLVED = AlertFilter(["open", "acknowledged"], bad=True)


class Headline(NamedTuple):
    case: TrackedCase
    cost: Trend | None
    energy: Trend | None


class Mover(NamedTuple):
    series: SeriesRow
    change: float
    trend: Trend | None

    @property
    def is_worse(self) -> bool:
        return (self.change > 0) != (self.series.better == "higher")


def alerts_page(visit: Visit, chosen: AlertFilter, limit: int, offset: int = 0) -> tuple[list[Alert], int]:
    """Each with its worst change alone."""
    page, total = alerts.newest(visit.connection, visit.project.id, chosen, limit, offset)
    views = AlertViews(visit.connection, visit.project, visit.pricing)
    return [views.of(alert, most_changes=1) for alert in page], total


def unresolved_count(visit: Visit) -> int:
    return alerts.newest(visit.connection, visit.project.id, UNRESOLVED, 0)[1]


def main_case(visit: Visit) -> TrackedCase | None:
    """The one with the most traffic; without any, the serving case with the longest history that goes on."""
    if mix := visit.pricing.mix:
        return max(mix, key=lambda each: (each[0].counted == "output_tokens", each[0].per_month))[1]
    serving = serving_cases(visit.timeline, "*", "*")
    rates = {case.series(rate).id: case for case in serving if (rate := throughput_of(case))}
    standings = visit.standings if rates else {}

    def rank(series_id: int) -> tuple[bool, int]:
        standing = standings.get(series_id) or Standing(health="unmeasured")
        return standing.health in ("active", "new"), standing.points

    return rates[max(rates, key=rank)] if rates else next(iter(serving), None)


def headline_of(visit: Visit, case: TrackedCase) -> Headline:
    """Cost is at today's prices throughout, so that its trend is the code's."""
    line, energy = visit.timeline.line(), energy_of(case)
    span = recent(line)
    (history,) = visit.timeline.histories([case.only(metered(case))], line.only(span))
    standings = standings_of(visit.connection, visit.project.id, case.series_ids)

    def trend(track: Track | None) -> Trend | None:
        health = standings[track.series.id].health if track and track.series.id in standings else None
        return Trend(track, span, f"the case is {health}" if health in _ENDED else None) if track else None

    return Headline(
        case, trend(visit.pricing.cost_track(history, today())), trend(history.tracks.get(energy or ""))
    )


def is_watching(visit: Visit) -> bool:
    """Whether any series has a value that still holds. Without one, no news is not good news."""
    return has_health(visit.connection, visit.project.id, ["active", "new"])


def suspicions(visit: Visit) -> list[Finding]:
    """The worst few that would be bad news."""
    worst, _ = findings.worst_first(visit.connection, visit.project.id, settled=False, limit=MOST_SUSPICIONS)
    return [each for each in worst if each.is_bad and not each.recovered_at]


def biggest_movers(visit: Visit) -> list[Mover]:
    """One series for each case, by the net of its recent settled changes: a reverted one cancels out."""
    line = visit.timeline.line()
    span = recent(line)
    candidates = findings.series_that_moved_most(
        visit.connection, visit.project.id, span.start, MOVERS_WEIGHED
    )
    ratios: dict[int, list[float]] = defaultdict(list)
    for filed in findings.filed_in(visit.connection, candidates):
        if _is_real_move(filed) and line.positions.get(filed.finding.commit, -1) in span:
            ratios[filed.finding.series].append(1 + (filed.finding.change or 0))
    net = {series_id: math.prod(each) for series_id, each in ratios.items()}
    largest = []
    for case in visit.timeline.cases:
        moved = [(net[each[0].id], metric) for metric, each in case.members.items() if each[0].id in net]
        ratio, metric = max(moved, key=lambda each: abs(math.log(each[0])), default=(1, ""))
        if abs(ratio - 1) > visit.project.settings.threshold:
            largest.append((ratio, case, metric))
    largest = sorted(largest, key=lambda each: -abs(math.log(each[0])))[:MOST_SHOWN]
    trends = trends_of(visit.timeline, (case.only([metric]) for _, case, metric in largest))
    return [
        Mover(series := case.series(metric), ratio - 1, trends.get(series.id))
        for ratio, case, metric in largest
    ]


def _is_real_move(filed: Filed) -> bool:
    finding = filed.finding
    has_size = min(finding.before or 0, finding.after or 0) > 0 and (finding.change or -1) > -1
    return finding.is_move and finding.settled and has_size and filed.state != "false_alarm"


def stale_series(visit: Visit) -> list[tuple[SeriesRow, Standing]]:
    """One for each case that fails or has gone silent."""
    standings = standings_of(visit.connection, visit.project.id, healths=["failing", "silent"])
    stale = []
    for case in visit.timeline.cases if standings else ():
        if own := [metric for metric, members in case.members.items() if members[0].id in standings]:
            series = max(map(case.series, own), key=lambda each: standings[each.id].gating)
            stale.append((series, standings[series.id]))
    return stale
