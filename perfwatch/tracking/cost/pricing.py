"""A project's prices and traffic, applied to its history. Nothing here is stored."""

from collections.abc import Sequence
from datetime import date

from perfwatch.analysis.cost.pricing import Tariff
from perfwatch.analysis.cost.tokens import COST_METRIC, COST_UNIT
from perfwatch.caching import cached_property
from perfwatch.model.alert import Finding, Impact
from perfwatch.model.traffic import Portion
from perfwatch.store import prices, traffic
from perfwatch.store.database import Connection
from perfwatch.tracking.cost.impact import impact_of
from perfwatch.tracking.cost.meter import Meter, meter_of, metered
from perfwatch.tracking.cost.price_book import NoCostError, PriceBook
from perfwatch.tracking.cost.traffic import tracked
from perfwatch.tracking.timeline import CaseHistory, Timeline, Track, TrackedCase

PRICE_CHANGED = "the price changed"
NO_TRAFFIC = "no traffic is set"
NO_STEP = "no case in the traffic mix has a settled step or drift here"
OUTSIDE_MIX = "none of its cases is in the traffic mix"


class Pricing:
    """Reads each part once, when it is first needed."""

    def __init__(self, connection: Connection, timeline: Timeline) -> None:
        self._connection = connection
        self._timeline = timeline
        self._meters: dict[int, Meter] = {}

    @cached_property
    def book(self) -> PriceBook:
        return PriceBook(prices.prices_of(self._connection, self._timeline.project.id))

    @cached_property
    def mix(self) -> list[tuple[Portion, TrackedCase]]:
        return tracked(self._timeline, traffic.traffic_of(self._connection, self._timeline.project.id))

    def meter(self, index: int) -> Meter:
        """Of a portion of the mix, along the default branch."""
        if index not in self._meters:
            portion, case = self.mix[index]
            (history,) = self._timeline.histories([case.only(metered(case))])
            self._meters[index] = meter_of(history, portion.counted)
        return self._meters[index]

    def cost_track(self, history: CaseHistory, prices_of: date | None = None) -> Track | None:
        """Dollars per million output tokens, by default at each day's prices. None without a rate."""
        meter = meter_of(history, "output_tokens")
        if not meter.seconds:
            return None
        rate = history.tracks[next(iter(meter.seconds))]
        points = []
        last_tariff: Tariff | None = None
        for point in rate.points:
            definition = point.definition._replace(unit=COST_UNIT, better="lower")
            costed = point._replace(definition=definition, spread=None)
            if point.status == "ok":
                try:
                    tariff = self.book.tariff(history.case.testbed, prices_of or point.time.date())
                    reason = None if last_tariff in (None, tariff) else PRICE_CHANGED
                    costed = costed._replace(value=meter.dollars(point, tariff) * 1e6, reason=reason)
                    last_tariff = tariff
                except NoCostError as error:
                    costed = costed._replace(status="unavailable", value=None, reason=str(error))
            points.append(costed)
        return Track(rate.series._replace(metric=COST_METRIC, unit=COST_UNIT, better="lower"), points)

    def series_in_traffic(self) -> list[int]:
        return sorted({series_id for _, case in self.mix for series_id in case.series_ids})

    def impact(self, findings: Sequence[Finding]) -> Impact:
        """Given one alert's findings."""
        if not self.mix:
            return Impact(reason=NO_TRAFFIC)
        # A broken budget restates a step or a price, and adds nothing to it.
        telling = [finding for finding in findings if finding.settled and finding.kind != "budget"]
        affected = []
        for index, (portion, case) in enumerate(self.mix):
            series_ids = set(case.series_ids)
            if own := [finding for finding in telling if finding.series in series_ids]:
                affected.append((portion, self.meter(index), own))
        if affected:
            return impact_of(affected, self.book)
        if {finding.series for finding in findings}.isdisjoint(self.series_in_traffic()):
            return Impact(dollars_per_month=0, kwh_per_month=0, reason=OUTSIDE_MIX)
        return Impact(reason=NO_STEP)
