"""Amounts as people type them. Each parser names its flag when it cannot read one."""

import re
from datetime import date

from perfwatch.errors import PerfwatchError

_NUMBER = r"((?:\d{1,3}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+)"
_SIZES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}


def _read(flag: str, text: str, before: str, after: str, wanted: str) -> tuple[float, str]:
    """The number, and the first group of what follows it."""
    found = re.fullmatch(f"{before} ?{_NUMBER} ?{after}", text.strip().lower(), re.ASCII)
    if found is None:
        raise PerfwatchError(f"{flag}: give {wanted}, not {text[:60]!r}")
    return float(found[1].replace(",", "")), found[2] or ""


def dollars(flag: str, text: str | None, per: str = "") -> float | None:
    """`per` is a pattern for the unit that may follow, as in $2.50/h."""
    if text is None:
        return None
    if re.match(r"\s*\.\d", text):
        # What a shell leaves of an unquoted $2.50.
        raise PerfwatchError(f"{flag}: did the shell swallow a $ before {text[:60]!r}? Write 2.50 or 0.50")
    unit = f"(?:/(?:{per}))?" if per else ""
    amount, size = _read(flag, text, r"\$?", f"([km])?{unit}", "dollars, such as 2.50 or 30k")
    return amount * _SIZES[size]


def count(flag: str, text: str) -> float:
    amount, size = _read(flag, text, "", "([kmbgt])?", "a number, such as 2B, 500M or 2e9")
    if not 1 <= amount * _SIZES[size] <= 1e18:
        raise PerfwatchError(f"{flag}: give a number from 1 to 1e18")
    return amount * _SIZES[size]


def share(flag: str, text: str | None) -> float | None:
    if text is None:
        return None
    amount, sign = _read(flag, text, "", "(%)?", "a share, such as 60% or 0.6")
    if not 0.001 <= (amount := amount / 100 if sign else amount) <= 1:
        raise PerfwatchError(f"{flag}: give a share from 0.1% to 100%, such as 60% or 0.6")
    return amount


def years(flag: str, text: str | None) -> float | None:
    if text is None:
        return None
    amount, unit = _read(
        flag, text, "", "(y|yrs?|years?|mo?|months?)?", "years or months, such as 4y or 48mo"
    )
    return amount / 12 if unit.startswith("m") else amount


def day(flag: str, text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text.strip())
    except ValueError:
        raise PerfwatchError(f"{flag}: give a date as YYYY-MM-DD, not {str(text)[:60]!r}") from None


def weighted(flag: str, text: str) -> tuple[str, float | None]:
    """CASE or CASE=WEIGHT. The = signs of a case's parameters lie inside its parentheses."""
    case, sign, weight = text.rpartition("=")
    if not sign or re.search(r"[)*?@]", weight):
        return text.strip(), None
    amount, size = _read(flag, weight, "", "(?:%|([kmbgt]))?", "a weight after the last =, such as 3 or 75%")
    if not 1e-9 <= amount * _SIZES[size] <= 1e18:
        raise PerfwatchError(f"{flag}: give a weight from 1e-9 to 1e18, or leave the case out")
    return case.strip(), amount * _SIZES[size]
