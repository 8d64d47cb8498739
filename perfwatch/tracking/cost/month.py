"""The month's figure for finance."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import fmean
from typing import Literal

from perfwatch.analysis.cost.month import Day, cost_of, in_cents, split_change
from perfwatch.analysis.cost.pricing import JOULES_A_KWH
from perfwatch.model.cost import LevelChange, MonthlyCost, MonthlyPortion, Split
from perfwatch.model.traffic import Portion
from perfwatch.store.alerts import states_by_commit
from perfwatch.store.database import Connection
from perfwatch.tracking.cost.levels import Level, Leveller, level_on
from perfwatch.tracking.cost.meter import NO_ENERGY, Meter
from perfwatch.tracking.cost.price_book import NoCostError, PriceBook, today
from perfwatch.tracking.cost.pricing import NO_TRAFFIC, Pricing
from perfwatch.tracking.timeline import Timeline

ASSUMPTIONS = (
    "The figure is modelled from benchmarks, prices and a stated volume. It is not a bill.",
    "Both months have the same volume and mix, spread evenly over their days.",
    "Production runs the default branch from each commit's date, as fast as the cases in the mix.",
    "Hardware is paid for in proportion to use, at the stated utilisation, and not in whole GPUs.",
    "A case's speed and energy are its levels between settled steps, so later results can revise a month.",
    "Code and environment are valued at the earlier month's prices; the rest of the change is price.",
)


@dataclass(frozen=True)
class _Levelled:
    """A portion of the mix, with its levels of seconds and joules for each token or request."""

    portion: Portion
    meter: Meter
    seconds: list[Level]
    joules: list[Level]

    def resources(self, days: Sequence[date], book: PriceBook) -> tuple[list[Day], list[Day]]:
        """Seconds and joules on each day. Raises NoCostError."""
        if not self.seconds or self.seconds[0].since > days[-1]:
            raise NoCostError(f"{self.portion.case} had no measured rate by then")
        tariffs = [book.tariff(self.portion.testbed, day) for day in days]
        if self.kwh(days) is None and any(tariff.per_joule for tariff in tariffs):
            raise NoCostError(f"{self.portion.case}: {NO_ENERGY}, and the price charges for electricity")
        return (
            [self._day(self.seconds, day, t.per_second) for day, t in zip(days, tariffs, strict=True)],
            [self._day(self.joules, day, t.per_joule) for day, t in zip(days, tariffs, strict=True)],
        )

    def kwh(self, days: Sequence[date]) -> float | None:
        if not self.joules or self.joules[0].since > days[-1]:
            return None
        return fmean(self._day(self.joules, day, 0).used for day in days) / JOULES_A_KWH

    def changes(self, first: date, last: date) -> Iterator[LevelChange]:
        quantity: Literal["time", "energy"]
        for quantity in ("time", "energy"):
            for old, new in pairwise(self.seconds if quantity == "time" else self.joules):
                if new.blame and first <= new.since <= last:
                    yield LevelChange(
                        day=new.since,
                        case=self.portion.case,
                        testbed=self.portion.testbed,
                        quantity=quantity,
                        change=new.value / old.value - 1,
                        **new.blame._asdict(),
                    )

    def _day(self, levels: Sequence[Level], day: date, price: float) -> Day:
        if not levels:
            return Day(price, 0, 0)
        level, volume = level_on(levels, day), self.portion.per_month
        return Day(price, level.value * volume, level.by_code * volume)


def monthly_cost(
    connection: Connection, timeline: Timeline, pricing: Pricing, month: str | None
) -> MonthlyCost:
    days = _days_of(date.fromisoformat(f"{month}-01") if month else today())
    days_before = _days_of(days[0] - timedelta(days=1))
    mix = []
    for index, (portion, case) in enumerate(pricing.mix):
        meter, leveller = (
            pricing.meter(index),
            Leveller(timeline, states_by_commit(connection, case.series_ids)),
        )
        seconds, joules = (leveller.levels(meter.points(each)) for each in (meter.seconds, meter.joules))
        mix.append(_Levelled(portion, meter, seconds, joules))

    reasons = [] if mix else [NO_TRAFFIC]

    def resources(case: _Levelled, of_days: Sequence[date]) -> tuple[list[Day], list[Day]] | None:
        try:
            return case.resources(of_days, pricing.book)
        except NoCostError as error:
            reasons.append(f"{of_days[0]:%Y-%m}: {error}")
            return None

    now, before = ([resources(case, each) for case in mix] for each in (days, days_before))
    portions = [
        MonthlyPortion(
            **dict(case.portion),
            dollars=sum(map(cost_of, used)) if used else None,
            previous_dollars=sum(map(cost_of, used_before)) if used_before else None,
            kwh=case.kwh(days),
            last_measured=max(
                (point.time.date() for point in case.meter.points(case.meter.seconds)), default=None
            ),
        )
        for case, used, used_before in zip(mix, now, before, strict=True)
    ]
    dollars = _total([portion.dollars for portion in portions], 2)
    previous = _total([portion.previous_dollars for portion in portions], 2)
    change = None
    if dollars is not None and previous is not None:
        splits = [
            split_change(*resource)
            for old, new in zip(before, now, strict=True)
            for resource in zip(old or (), new or (), strict=True)
        ]
        cents = round(100 * dollars) - round(100 * previous)
        code, environment, price = in_cents([sum(parts) for parts in zip(*splits, strict=True)], cents)
        change = Split(total=cents / 100, code=code / 100, environment=environment / 100, price=price / 100)
    changes = [each for case in mix for each in case.changes(days_before[0], days[-1])]
    return MonthlyCost(
        project=timeline.project.name,
        month=f"{days[0]:%Y-%m}",
        previous_month=f"{days_before[0]:%Y-%m}",
        dollars=dollars,
        previous_dollars=previous,
        change=change,
        kwh=_total([portion.kwh for portion in portions], 6),
        reason=reasons[0] if reasons else None,
        mix=portions,
        level_changes=sorted(changes, key=lambda each: each.day),
        prices=pricing.book.between({each.testbed for each in portions}, days_before[0], days[-1]),
        assumptions=[*ASSUMPTIONS, *_caveats(mix, portions, days, days_before[0])],
    )


def _days_of(day: date) -> list[date]:
    return [day.replace(day=number + 1) for number in range(calendar.monthrange(day.year, day.month)[1])]


def _total(parts: Sequence[float | None], decimals: int) -> float | None:
    """A sum that lacks a case is no figure at all."""
    known = [part for part in parts if part is not None]
    return round(sum(known), decimals) if known and len(known) == len(parts) else None


def _caveats(
    mix: Sequence[_Levelled], portions: Sequence[MonthlyPortion], days: Sequence[date], first: date
) -> Iterator[str]:
    if days[-1] >= today():
        yield "The month is not over. Its remaining days are projected from the newest levels."
    for case, portion in zip(mix, portions, strict=True):
        name = f"{portion.case} on {portion.testbed}"
        if case.seconds and first < case.seconds[0].since <= days[-1]:
            yield f"{name} was first measured on {case.seconds[0].since}; that level stands for earlier days."
        if portion.last_measured and portion.last_measured < days[0]:
            yield f"{name} was last measured on {portion.last_measured}; that level stands for later days."
