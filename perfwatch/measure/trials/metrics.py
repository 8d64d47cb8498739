"""Which metrics a case has, and how each follows from what its trials read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perfwatch.analysis.difference import Samples
from perfwatch.analysis.energy import Energy
from perfwatch.analysis.roofline import least_seconds
from perfwatch.bench.workers.channel import VALUE
from perfwatch.measure.cases import Case
from perfwatch.model.units import Better, to_base, usual_direction

ENERGY_METHOD = "counter-ticks"
TOO_FEW_VALUES = "a call gave too few values for it: a p95 needs 20, and a p99 100"
_VALUE_NAMES = {
    "time": "time",
    "timeraw": "time",
    "track": "value",
    "mem": "memory",
    "peakmem": "peak_memory",
}
_RATES = {
    "tokens": ("throughput", "tokens/s"),
    "requests": ("request_rate", "requests/s"),
    "flops": ("flop_rate", "FLOP/s"),
    "bytes": ("bandwidth", "B/s"),
}


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    better: Better | None
    gating: bool = False
    method: str | None = None


Readings = dict[Metric, Samples]  # each shaped [round, sample]
ROOFLINE = Metric("roofline", "share", "higher", method="datasheet")
# It has no direction, since many tools run for a set time, however fast the code is.
COMMAND_TIME = Metric("command_time", "s", None, method="wall")


def main_metric(case: Case) -> Metric:
    """The one that stands for the case, also when it fails or is skipped."""
    if case.command:
        return replace(COMMAND_TIME, gating=True)
    if case.is_timed and case.has_tokens:
        return Metric("throughput", "tokens/s", "higher", gating=True)
    if case.metrics and not case.is_timed:
        gating = [name for name, declared in case.metrics.items() if declared.gating]
        name = (gating or list(case.metrics))[0]
        return Metric(name, to_base(case.metrics[name].unit)[0], case.metrics[name].better, gating=True)
    unit = to_base(case.unit)[0] or "unit"
    return Metric(_VALUE_NAMES[case.kind], unit, case.better or usual_direction(unit), gating=True)


def energy_metric(case: Case) -> Metric:
    name = "energy_per_call" if case.style == "kernel" else "energy_per_request"
    return Metric(name, "J", "lower", gating=True, method=ENERGY_METHOD)


def from_samples(
    case: Case, samples: Mapping[str, list[list[float]]], amounts: Mapping[str, float], method: str
) -> Readings:
    main = main_metric(case)
    readings: Readings = {}

    def add(name: str, unit: str, better: Better | None, values: Samples, gating: bool = False) -> None:
        readings[Metric(name, unit, better, gating or name == main.name, method)] = values

    if VALUE in samples and not case.is_timed:
        add(main.name, main.unit, main.better, np.array(samples[VALUE]) * to_base(case.unit)[1])
    elif VALUE in samples:
        seconds = np.maximum(np.array(samples[VALUE]), 0)
        add("time", "s", "lower", seconds)
        for amount, (name, unit) in _RATES.items():
            if amount in amounts and seconds.all():
                add(name, unit, "higher", amounts[amount] / seconds)
    taken = max(sum(map(len, rounds)) for rounds in samples.values())
    for name, declared in case.metrics.items():
        if sum(map(len, samples.get(name, ()))) < taken:
            continue  # a percentile that some call had too few values for
        unit, factor = to_base(declared.unit)
        add(name, unit, declared.better, np.array(samples[name]) * factor, declared.gating)
    return readings


def condensed(samples: Samples, most: int) -> Samples:
    """The means of so many equal shares of the sorted samples, which keeps their mean and their quantiles."""
    if samples.size <= most:
        return samples
    ordered = np.sort(samples, axis=None)
    sums = np.concatenate([[0], np.cumsum(ordered - ordered[0])])
    at_edges = np.interp(np.linspace(0, ordered.size, most + 1), np.arange(sums.size), sums)
    return np.array([ordered[0] + np.diff(at_edges) * most / ordered.size])


def lacking_values(case: Case, readings: Readings) -> dict[Metric, str]:
    """Gating metrics that were left out. Those that only describe go unmentioned."""
    read = {metric.name for metric in readings}
    return {
        Metric(name, to_base(declared.unit)[0], declared.better, gating=True): TOO_FEW_VALUES
        for name, declared in case.metrics.items()
        if declared.gating and name not in read
    }


def from_roofline(card: str, seconds: Samples, prepared: Mapping[str, Any]) -> Readings:
    """Raises NoCeilingError. A warm cache or a wall clock says nothing about the card's memory."""
    flops, moved_bytes = (prepared["amounts"].get(name, 0) for name in ("flops", "bytes"))
    applies = prepared["method"] == "device-cold" or prepared["link"] != "memory"
    if not (applies and (flops or moved_bytes) and (seconds > 0).all()):
        return {}
    return {
        ROOFLINE: least_seconds(card, flops, prepared["precision"], moved_bytes, prepared["link"]) / seconds
    }


def from_energy(case: Case, energy: Energy, amounts: Mapping[str, float]) -> Readings:
    requests = 1 if case.style == "kernel" else amounts.get("requests", 1)
    values = {
        energy_metric(case): energy.joules_per_call / requests,
        Metric("power", "W", None, method=ENERGY_METHOD): energy.watts,
    }
    if "tokens" in amounts:
        per_token = Metric("energy_per_token", "J", "lower", method=ENERGY_METHOD)
        values[per_token] = energy.joules_per_call / amounts["tokens"]
    return {metric: np.array([[value]]) for metric, value in values.items()}


def from_peak_memory(peak_bytes: float, uses_gpu: bool) -> Readings:
    metric = Metric("peak_memory", "B", "lower", method="gpu-allocated" if uses_gpu else "resident")
    return {metric: np.array([[float(peak_bytes)]])}


def from_fragmentation(share: float) -> Readings:
    return {Metric("fragmentation", "share", None, method="gpu-reserved"): np.array([[share]])}
