"""The time and money that measuring takes. An attempt counts on the day that it began, in UTC."""

from collections import defaultdict
from datetime import date, datetime, timedelta

from perfwatch.analysis.cost.pricing import JOULES_A_KWH
from perfwatch.model.job import Usage, Use
from perfwatch.store import leases, prices
from perfwatch.store.leases import Spending
from perfwatch.tracking.cost.price_book import NoCostError, PriceBook
from perfwatch.tracking.operations.operation import Visit


def _midnight(now: datetime) -> datetime:
    return now.replace(hour=0, minute=0, second=0, microsecond=0)


def gpu_hours_today(visit: Visit) -> float:
    """Of automatic work, with what is running now."""
    return leases.automatic_gpu_seconds(visit.connection, visit.project.id, _midnight(visit.now)) / 3600


def usage(visit: Visit, days: int) -> list[Usage]:
    """Oldest first."""
    grouped: dict[tuple[date, str, Use], list[Spending]] = defaultdict(list)
    for each in leases.spending(
        visit.connection, visit.project.id, _midnight(visit.now) - timedelta(days - 1)
    ):
        grouped[each.started_at.date(), each.testbed.label, each.purpose].append(each)
    book = PriceBook(prices.prices_of(visit.connection, visit.project.id))
    return [_usage(*key, attempts, book) for key, attempts in sorted(grouped.items())]


def _usage(day: date, testbed: str, purpose: Use, attempts: list[Spending], book: PriceBook) -> Usage:
    joules = [each.joules for each in attempts if each.joules is not None]
    dollars = reason = None
    try:
        dollars = book.tariff(testbed, day).charge(sum(each.seconds for each in attempts), sum(joules))
    except NoCostError as error:
        reason = str(error)
    return Usage(
        day=day,
        testbed=testbed,
        purpose=purpose,
        attempts=len(attempts),
        gpu_hours=sum(each.gpu_seconds for each in attempts) / 3600,
        kwh=sum(joules) / JOULES_A_KWH if joules else None,
        dollars=dollars,
        reason=reason,
    )
