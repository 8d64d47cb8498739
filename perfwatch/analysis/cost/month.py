"""A month's cost, and what its change from the month before is due to. docs/cost.md has the formulas."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple


class Day(NamedTuple):
    """One resource, seconds or joules, on one day."""

    price: float  # dollars for one
    used: float  # by a whole month's volume, at this day's level
    by_code: float  # how much of that is due to the code's changes so far


class Parts(NamedTuple):
    code: float
    environment: float
    price: float


def cost_of(month: Sequence[Day]) -> float:
    """The volume is spread evenly over the days."""
    return fmean(day.price * day.used for day in month)


def split_change(before: Sequence[Day], after: Sequence[Day]) -> Parts:
    """Changes of level are valued at the earlier month's mean price, so no new price counts as code."""
    constant = fmean(day.price for day in before)
    used = fmean(day.used for day in after) - fmean(day.used for day in before)
    by_code = fmean(day.by_code for day in after) - fmean(day.by_code for day in before)
    change = cost_of(after) - cost_of(before)
    return Parts(constant * by_code, constant * (used - by_code), change - constant * used)


def in_cents(parts: Sequence[float], total_cents: int) -> list[int]:
    """Rounded so that they add up to the total. The largest takes the odd cents, so a zero stays one."""
    cents = [round(100 * part) for part in parts]
    largest = max(range(len(parts)), key=lambda index: abs(parts[index]))
    cents[largest] += total_cents - sum(cents)
    return cents
