"""Values and changes as people read them."""

import math
import re
from collections.abc import Iterable, Sequence

_SMALL = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))
_LARGE = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_PREFIXES = {"s": _SMALL, "J": _SMALL, "B": _LARGE, "B/s": _LARGE, "FLOP/s": _LARGE}
NOTHING = "–"
PERCENTILE = re.compile(r"(.+)_(p\d\d)")  # a metric's name


def scale_for(unit: str, *values: float | None) -> tuple[float, str]:
    """One divisor and unit for values that are shown side by side."""
    if unit == "share":
        return 0.01, "%"
    smallest = min((abs(value) for value in values if value), default=1.0)
    prefixes = _PREFIXES.get(unit, ((1.0, ""),))
    factor, prefix = next((entry for entry in prefixes if smallest >= entry[0]), prefixes[-1])
    return factor, prefix + unit


def number(value: float | None) -> str:
    """Four significant digits: enough to see 1%."""
    if value is None:
        return NOTHING
    if value and not 1e-4 <= abs(value) < 1e9:
        text = f"{abs(value):.3e}"
    else:
        rounded = float(f"{abs(value):.4g}")  # 9.9999 becomes 10.00, and not 10.000
        decimals = max(0, 3 - math.floor(math.log10(rounded))) if value else 0
        text = f"{abs(value):,.{decimals}f}"
    return f"−{text}" if value < 0 else text


def quantity(value: float, unit: str) -> str:
    factor, scaled_unit = scale_for(unit, value)
    return f"{number(value / factor)}{' ' * (scaled_unit != '%')}{scaled_unit}"


def percentiles(metrics: Iterable[tuple[str, float, str]]) -> dict[str, str]:
    """From names, values and units: {"ttft": "p50 7.100 ms, p95 9.300 ms"}."""
    families: dict[str, list[str]] = {}
    for name, value, unit in sorted(metrics):
        if named := PERCENTILE.fullmatch(name):
            families.setdefault(named[1], []).append(f"{named[2]} {quantity(value, unit)}")
    return {family: ", ".join(parts) for family, parts in families.items()}


def percent(share: float | None, signed: bool = True) -> str:
    if share is None:
        return NOTHING
    if abs(share) >= 100:
        return ">9999%" if share > 0 else "<−9999%"
    text = f"{share * 100:{'+' if signed else ''}z.{1 if abs(share) < 1 else 0}f}%"
    return text.replace("-", "−")


def interval(bounds: tuple[float, float] | None) -> str:
    return NOTHING if bounds is None else f"{percent(bounds[0]).removesuffix('%')} … {percent(bounds[1])}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
