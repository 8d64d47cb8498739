"""The seconds and joules that one token or request takes, from whichever metrics a case has."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from perfwatch.analysis.cost.pricing import Tariff
from perfwatch.caching import cached_property
from perfwatch.model.traffic import Counted
from perfwatch.tracking.cost.price_book import NoCostError
from perfwatch.tracking.timeline import CaseHistory, Point, TrackedCase

Formula = dict[str, int]  # a product of metrics, each to the power 1 or −1

SMALLEST = 1e-30  # less counts as zero, so that no quotient overflows
NO_ENERGY = "no energy was measured"
_LACKING: dict[Counted, str] = {
    "output_tokens": "it has no rate of output tokens",
    "input_tokens": "it has no rate of input tokens",
    "requests": "the number of requests is unknown",
}
_UNITS = {"tokens/s", "requests/s", "tokens/request", "tokens/J", "J/token", "J/request", "J", "W"}
# pp512 and tg128 are llama.cpp's names: prompt processing and text generation.
PREFILL = r"prefill|(^|_)pp\d*(_|$)"
DECODE = r"decode|(^|_)tg\d*(_|$)"
_INPUT = f"input|prompt|{PREFILL}"
_NOT_ONE_KIND = "total|user|goodput|peak|max"  # in and out together, or not all that the testbed served


@dataclass(frozen=True)
class Meter:
    history: CaseHistory
    counted: Counted
    seconds: Formula  # empty if the case's metrics do not tell
    joules: Formula
    pace: Formula  # one metric that moves as the seconds do
    energies: Formula  # each of these moves as the joules do; the most telling first

    @property
    def lacking(self) -> str:
        return _LACKING[self.counted]

    def points(self, formula: Formula) -> list[Point]:
        """The formula's value at each commit that has one, and as its method, all those that went into it."""
        found = []
        for point in self.history.tracks[next(iter(formula))].measured if formula else ():
            parts = self._parts(formula, point)
            if value := evaluate(formula, {metric: part.value for metric, part in parts.items()}):
                method = repr([part.measure for part in parts.values()])
                found.append(point._replace(value=value, definition=point.definition._replace(method=method)))
        return found

    def dollars(self, point: Point, tariff: Tariff) -> float:
        """For one token or request, at the point's commit. Raises NoCostError."""
        seconds = self.seconds_at(point)
        joules = self._value(self.joules, point) if tariff.per_joule else 0
        if joules is None:
            raise NoCostError(f"{NO_ENERGY}, and the price charges for electricity")
        return tariff.charge(seconds, joules)

    def seconds_at(self, point: Point) -> float:
        """Raises NoCostError."""
        if point.status != "ok":
            raise NoCostError(": ".join(filter(None, (point.status, point.reason))))
        if (seconds := self._value(self.seconds, point)) is not None:
            return seconds
        for metric, part in self._parts(self.seconds, point).items():
            if part.value is not None and part.value < SMALLEST:
                raise NoCostError(f"its {metric} is zero")
        raise NoCostError(self.lacking)

    def _value(self, formula: Formula, point: Point) -> float | None:
        return evaluate(formula, {metric: part.value for metric, part in self._parts(formula, point).items()})

    def _parts(self, formula: Formula, point: Point) -> dict[str, Point]:
        """A commit measured by two methods has two points. Those of the same run belong together."""
        return {
            metric: next((other for other in alike if other.run.id == point.run.id), alike[-1])
            for metric in formula
            if (alike := self._by_position.get((metric, point.position)))
        }

    @cached_property
    def _by_position(self) -> dict[tuple[str, int], list[Point]]:
        found: dict[tuple[str, int], list[Point]] = {}
        for metric in self.seconds | self.joules:
            for point in self.history.tracks[metric].points:
                found.setdefault((metric, point.position), []).append(point)
        return found


def evaluate(formula: Formula, values: Mapping[str, float | None]) -> float | None:
    factors = [(values.get(metric) or 0, power) for metric, power in formula.items()]
    if not factors or any(value < SMALLEST for value, _ in factors):
        return None
    product = float(math.prod(value**power for value, power in factors))
    return product if product < 1 / SMALLEST**2 else None


def metered(case: TrackedCase) -> list[str]:
    """The metrics that `meter_of` may choose from, so that dozens of percentiles need not be read."""
    return [name for name in case.members if case.series(name).unit in _UNITS or name.lower() == "time"]


def meter_of(history: CaseHistory, counted: Counted) -> Meter:
    def metric(unit: str, named: str = "", unless: str = "^$", first: str = "") -> str | None:
        return _metric(history, unit, named, unless, first)

    rate = metric("tokens/s", unless=f"{_INPUT}|{_NOT_ONE_KIND}", first=f"output|generat|{DECODE}")
    request_rate = metric("requests/s", unless=_NOT_ONE_KIND)
    length = metric("tokens/request", unless=f"{_INPUT}|{_NOT_ONE_KIND}")
    per_token = metric("J/token", unless=_INPUT) or metric("J", "tok", unless=_INPUT)
    per_request = metric("J/request") or metric("J", "req")
    efficiency = metric("tokens/J", unless=_INPUT)
    watts = metric("W", unless="idle|limit|cap|tdp|peak|max|min")

    if counted == "input_tokens":
        input_rate = metric("tokens/s", _INPUT, unless=_NOT_ONE_KIND, first=PREFILL)
        if input_rate and rate:  # then its energy is for each output token
            per_token = per_request = efficiency = None
        rate = input_rate or rate
    if counted == "requests":
        seconds = _first(
            [(request_rate, -1)],
            [(rate, -1), (length, 1)],
            [(rate, -1), (per_request, 1), (per_token, -1)],
            [(per_request, 1), (watts, -1)],
        )
        pace = _first([(request_rate, -1)], [(rate, -1)], [(metric("s", "^time$"), 1)])
        joules = _first(
            [(per_request, 1)],
            [(watts, 1), *seconds.items()],
            [(per_token, 1), (length, 1)],
            [(efficiency, -1), (length, 1)],
        )
        energies = [(per_request, 1), (per_token, 1), (efficiency, -1)]
    else:
        seconds = pace = _first([(rate, -1)])
        joules = _first(
            [(per_token, 1)],
            [(efficiency, -1)],
            [(watts, 1), (rate, -1)],
            [(per_request, 1), (length, -1)],
            [(per_request, 1), (request_rate, 1), (rate, -1)],
        )
        energies = [(per_token, 1), (efficiency, -1), (per_request, 1)]
    known = {name: power for name, power in energies if name}
    return Meter(history, counted, seconds, joules if seconds else {}, pace, known)


def _first(*formulas: Iterable[tuple[str | None, int]]) -> Formula:
    """The first that the case has every metric of."""
    for formula in map(dict, formulas):
        if None not in formula:
            return {str(metric): power for metric, power in formula.items()}
    return {}


def _metric(history: CaseHistory, unit: str, named: str, unless: str, first: str) -> str | None:
    """By unit, since uploads name metrics as they like. One that is still reported beats one that was."""
    candidates = [
        (-track.points[-1].position, not re.search(first, name, re.I), not track.gating, len(name), name)
        for name, track in history.tracks.items()
        if track.series.unit == unit and re.search(named, name, re.I) and not re.search(unless, name, re.I)
    ]
    return min(candidates)[-1] if candidates else None
