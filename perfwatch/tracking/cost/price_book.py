"""Which price held on a day."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime

from perfwatch.analysis.cost.pricing import Tariff, tariff_of
from perfwatch.model.price import Price
from perfwatch.model.run import split_label


class NoCostError(Exception):
    """The message says why a figure cannot be computed."""


def today() -> date:
    return datetime.now(UTC).date()


class PriceBook:
    def __init__(self, prices: Iterable[Price]) -> None:
        """Given oldest first."""
        self._prices: dict[str, list[Price]] = defaultdict(list)
        for price in prices:
            self._prices[price.testbed].append(price)

    def price(self, testbed: str, day: date) -> Price:
        """Raises NoCostError."""
        prices = self._applying(testbed)
        for price in reversed(prices):
            if price.since <= day:
                return price
        raise NoCostError(f"{testbed} has no price" + (f" before {prices[0].since}" if prices else ""))

    def tariff(self, testbed: str, day: date) -> Tariff:
        return tariff_of(self.price(testbed, day))

    def between(self, testbeds: Iterable[str], first: date, last: date) -> list[Price]:
        """Those that held on any of the days."""
        held = []
        for testbed in sorted(testbeds):
            begun = [price for price in self._applying(testbed) if price.since <= last]
            held += begun[max(0, sum(price.since <= first for price in begun) - 1) :]
        return held

    def _applying(self, testbed: str) -> list[Price]:
        """Oldest first. Until several GPUs have a price of their own, each costs what one alone does."""
        own, (count, single) = self._prices[testbed], split_label(testbed)
        borrowed = [
            # A price that is for a whole host, however little of it is used, stays that.
            price.model_copy(update={"testbed": testbed, "gpus": max(count, price.gpus)})
            for price in (self._prices[single] if count > 1 else ())
            if not own or price.since < own[0].since
        ]
        return borrowed + own
