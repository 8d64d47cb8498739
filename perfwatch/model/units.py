"""Units, and the base unit that each is stored in."""

import re
from typing import Literal

Better = Literal["lower", "higher"]

_SMALL = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3}
_LARGE = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY = {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_SPELLED = {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3, "kilo": 1e3, "mega": 1e6, "giga": 1e9}

# Letter case matters in symbols (mW, MW), and not in words.
_SYMBOLS = {
    prefix + symbol: (base, factor)
    for symbols, base, prefixes in (
        ("s sec", "s", _SMALL),
        ("J", "J", _SMALL | _LARGE),
        ("W", "W", _SMALL | _LARGE),
        ("B", "B", _LARGE | _BINARY),
        ("FLOP", "FLOP", _LARGE),
        ("FLOPS", "FLOP/s", _LARGE),
        ("tok tokens", "tokens", _LARGE),
    )
    for symbol in symbols.split()
    for prefix, factor in (prefixes | {"": 1.0}).items()
} | {"Wh": ("J", 3.6e3), "kWh": ("J", 3.6e6), "h": ("s", 3600.0)}

_WORDS = {
    prefix + word + plural: (base, size * factor)
    for words, base, size in (
        ("second sec", "s", 1.0),
        ("minute min", "s", 60.0),
        ("hour", "s", 3600.0),
        ("joule", "J", 1.0),
        ("watt", "W", 1.0),
        ("byte", "B", 1.0),
        ("token tok", "tokens", 1.0),
        ("request req", "requests", 1.0),
    )
    for word in words.split()
    for plural in ("", "s")
    for prefix, factor in (_SPELLED | {"": 1.0}).items()
}
_SINGULAR = {"tokens": "token", "requests": "request"}


def to_base(unit: str) -> tuple[str, float]:
    """The base unit, and the factor that converts to it. An unknown unit is its own base."""
    amount, *divisor = re.split(r"/|\sper\s", unit.strip(), maxsplit=1)
    base, factor = _simple(amount)
    if not divisor:
        return base, factor
    per, size = _simple(divisor[0])
    return f"{base}/{_SINGULAR.get(per, per)}", factor / size


def _simple(unit: str) -> tuple[str, float]:
    unit = unit.strip()
    return _SYMBOLS.get(unit) or _WORDS.get(unit.lower()) or (unit, 1.0)


def usual_direction(base_unit: str) -> Better | None:
    """Which way is better, for a metric that does not say."""
    if base_unit == "W":
        return None
    return "higher" if base_unit.endswith(("/s", "/J", "/W")) else "lower"
