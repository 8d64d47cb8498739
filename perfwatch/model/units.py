"""Units, and the base unit that each is stored in."""

from typing import Literal

Better = Literal["lower", "higher"]

_SMALL = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3}
_LARGE = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY = {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}

# Letter case matters in symbols (mW, MW), and not in words.
_SYMBOLS = {
    prefix + base: (base, factor)
    for base, prefixes in {
        "s": _SMALL,
        "J": _SMALL | _LARGE,
        "W": _SMALL | _LARGE,
        "B": _LARGE | _BINARY,
        "B/s": _LARGE | _BINARY,
        "FLOP/s": _LARGE,
        "tokens/s": _LARGE,
    }.items()
    for prefix, factor in (prefixes | {"": 1.0}).items()
} | {"Wh": ("J", 3.6e3), "kWh": ("J", 3.6e6), "h": ("s", 3600.0)}

_WORDS = {
    spelling: conversion
    for spellings, conversion in {
        "nanosecond nanoseconds": ("s", 1e-9),
        "microsecond microseconds usec": ("s", 1e-6),
        "millisecond milliseconds msec": ("s", 1e-3),
        "second seconds sec": ("s", 1.0),
        "minute minutes min": ("s", 60.0),
        "hour hours": ("s", 3600.0),
        "joule joules": ("J", 1.0),
        "watt watts": ("W", 1.0),
        "byte bytes": ("B", 1.0),
        "bytes/s bytes/second": ("B/s", 1.0),
        "tok/s token/s tokens/s tokens/sec tokens/second": ("tokens/s", 1.0),
        "tokens/ms": ("tokens/s", 1e3),
        "tokens/min": ("tokens/s", 1 / 60),
    }.items()
    for spelling in spellings.split()
}


def to_base(unit: str) -> tuple[str, float]:
    """The base unit, and the factor that converts to it. An unknown unit is its own base."""
    unit = unit.strip()
    return _SYMBOLS.get(unit) or _WORDS.get(unit.lower()) or (unit, 1.0)


def usual_direction(base_unit: str) -> Better | None:
    """Which way is better, for a metric that does not say."""
    if base_unit == "W":
        return None
    return "higher" if base_unit.endswith(("/s", "/sec", "/second")) else "lower"
