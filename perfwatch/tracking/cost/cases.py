"""What one case costs for each token and request, now and at each commit."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from perfwatch.analysis.cost.pricing import Tariff
from perfwatch.caching import cached_property
from perfwatch.model.cost import CaseCost, CostPoint, UnitCost
from perfwatch.tracking.cost.meter import Meter, meter_of
from perfwatch.tracking.cost.price_book import NoCostError, PriceBook, today
from perfwatch.tracking.timeline import CaseHistory, Point, Timeline, Track, TrackedCase, is_named

_SERVING_UNITS = {"tokens/s", "requests/s", "J/request"}


@dataclass(frozen=True)
class CostedCase:
    history: CaseHistory
    book: PriceBook

    @cached_property
    def tokens(self) -> Meter:
        return meter_of(self.history, "output_tokens")

    @cached_property
    def requests(self) -> Meter:
        return meter_of(self.history, "requests")

    @cached_property
    def track(self) -> Track:
        """Its rate's, or else any that it has."""
        tracks = self.history.tracks
        return tracks[next(iter(self.tokens.seconds or self.requests.seconds or tracks))]

    @cached_property
    def newest(self) -> Point:
        """A failure is stored under one metric alone, which need not be the rate."""
        own = self.track.points[-1]
        lasts = [track.points[-1] for track in self.history.tracks.values()]
        return next((last for last in lasts if last.status == "failed" and last.position > own.position), own)

    def current(self) -> CaseCost:
        case, point = self.history.case, self.newest
        is_rate = point.status == "ok" and self.tokens.seconds
        return CaseCost(
            **dict(self._at(point, today())),
            benchmark=case.benchmark,
            params=case.params,
            testbed=case.testbed,
            series=self.track.series.id,
            commit=self.history.line.sha(point.position),
            time=point.time,
            tokens_per_second=point.value if is_rate else None,
        )

    def points(self, start: int, end: int, constant_day: date) -> Iterator[CostPoint]:
        last_tariff, last_measured = None, None
        for number, point in enumerate(self.track.points[:end]):
            tariff: Tariff | None = None
            with suppress(NoCostError):
                tariff = self.book.tariff(self.history.case.testbed, point.time.date())
            if number >= start:
                yield CostPoint(
                    commit=self.history.line.sha(point.position),
                    time=point.time,
                    at_prices_of_the_day=self._at(point, point.time.date()),
                    at_constant_prices=self._at(point, constant_day),
                    price_changed=last_tariff not in (None, tariff),
                    breaks=point.status == "ok" and last_measured not in (None, point.measure),
                )
            last_tariff, last_measured = tariff, point.measure if point.status == "ok" else last_measured

    def _at(self, point: Point, price_day: date) -> UnitCost:
        figures, reasons = {}, []
        for name, meter, count in (
            ("per_million_tokens", self.tokens, 1e6),
            ("per_request", self.requests, 1),
        ):
            try:
                meter.seconds_at(point)  # a failure says more than a missing price
                tariff = self.book.tariff(self.history.case.testbed, price_day)
                figures[name] = meter.dollars(point, tariff) * count
            except NoCostError as error:
                reasons.append(str(error))
        return UnitCost(**figures, reason="; ".join(dict.fromkeys(reasons)) or None)


def serving_cases(timeline: Timeline, pattern: str, testbed: str) -> list[TrackedCase]:
    """Those that count tokens or requests. A kernel has no cost of its own."""
    return [
        case
        for case in timeline.cases
        if case.matches(pattern) and is_named(case.testbed, testbed) and _serves(case)
    ]


def _serves(case: TrackedCase) -> bool:
    units = {metric: case.series(metric).unit for metric in case.members}
    return any(
        # A case that has only ever failed has no unit yet.
        unit in _SERVING_UNITS
        or (unit == "J" and "req" in metric)
        or (unit is None and "throughput" in metric)
        for metric, unit in units.items()
    )
