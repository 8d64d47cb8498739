"""Latencies and goodput of served requests, by the definitions of `vllm bench serve`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perfwatch.bench.failures import CaseError

CLOCK_SLACK = 0.02  # a tick of a coarse clock
LATENCIES = ("ttft", "tpot", "itl", "latency")
# A percentile is reported once a value is expected beyond it. Of fewer, it would only restate the largest.
FEWEST_FOR_PERCENTILE = {50: 1, 95: 20, 99: 100}
LATENCY_METRICS = [
    f"{latency}_{summary}"
    for latency in LATENCIES
    for summary in ("mean", *(f"p{percent}" for percent in FEWEST_FOR_PERCENTILE))
]


@dataclass(frozen=True)
class Response:
    """One request. Times are seconds on any one clock."""

    arrival: float  # when it was due, so that the wait behind a slow server counts
    chunk_times: Sequence[float]  # when each batch of one or more tokens was received
    output_tokens: int


@dataclass(frozen=True)
class Slo:
    """Limits in seconds; None is no limit. The defaults are MLPerf's for an interactive Llama 3.1 8B."""

    ttft: float | None = 0.5
    tpot: float | None = 0.03
    latency: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (isinstance(limit, (int, float)) and limit > 0):
                raise ValueError(f"the SLO's {name} must be seconds above zero, or None, not {limit!r}")

    def is_met(self, **seconds: float) -> bool:
        return all(limit is None or seconds[name] <= limit for name, limit in vars(self).items())


def as_responses(output: Any) -> list[Response]:
    """Checked, and holding Python's own numbers."""
    if not (isinstance(output, (list, tuple)) and output and all(isinstance(r, Response) for r in output)):
        raise CaseError(f"a serving benchmark must return a list of bench.Response, not {output!r:.60}")
    responses = []
    for number, response in enumerate(output):
        try:
            times = [float(response.arrival), *map(float, response.chunk_times)]
            tokens = operator.index(response.output_tokens)
        except (TypeError, ValueError):
            raise CaseError(f"response {number} must hold a time, a list of times and a count") from None
        if not 1 <= len(times) - 1 <= tokens:
            raise CaseError(f"response {number} needs at least one chunk, and a token for each")
        if not all(map(math.isfinite, times)) or times != sorted(times):
            raise CaseError(f"response {number} must have finite times that run forwards from its arrival")
        responses.append(Response(times[0], times[1:], tokens))
    return responses


def counts_of(responses: Sequence[Response]) -> dict[str, float]:
    return {"tokens": sum(each.output_tokens for each in responses), "requests": len(responses)}


def check_repeats(responses: Sequence[Response], first_counts: dict[str, float], call_seconds: float) -> None:
    """Rates divide the first call's counts by this call's time, so the two must belong together."""
    if (counts := counts_of(responses)) != first_counts:
        raise CaseError(f"every call must serve the same: the first had {first_counts}, a later one {counts}")
    if (duration := _duration(responses)) > call_seconds * 1.01 + CLOCK_SLACK:
        raise CaseError(
            f"the responses span {duration:.4g} s, and the call only {call_seconds:.4g} s: "
            "give arrivals and chunks in seconds, on one clock"
        )


def _duration(responses: Sequence[Response]) -> float:
    return max(each.chunk_times[-1] for each in responses) - min(each.arrival for each in responses)


def serving_values(responses: Sequence[Response], slo: Slo, duration: float = 0) -> dict[str, float]:
    """Leaves out what there are too few values for. `duration` is the call's, if longer than theirs."""
    seconds: dict[str, list[float]] = {name: [] for name in LATENCIES}
    good = 0
    for response in responses:
        times = response.chunk_times
        ttft, latency, tpot = times[0] - response.arrival, times[-1] - response.arrival, 0.0
        if response.output_tokens > 1:
            tpot = (times[-1] - times[0]) / (response.output_tokens - 1)
            seconds["tpot"].append(tpot)
        seconds["ttft"].append(ttft)
        seconds["latency"].append(latency)
        seconds["itl"] += [later - earlier for earlier, later in zip(times, times[1:])]
        good += slo.is_met(ttft=ttft, tpot=tpot, latency=latency)

    duration = max(duration, _duration(responses))
    values = {"goodput": good / duration} if duration else {}
    for name, observed in seconds.items():
        observed.sort()
        if observed:
            values[f"{name}_mean"] = math.fsum(observed) / len(observed)
        for percent, fewest in FEWEST_FOR_PERCENTILE.items():
            if len(observed) >= fewest:
                values[f"{name}_p{percent}"] = _percentile(observed, percent)
    return values


def _percentile(ordered: Sequence[float], percent: int) -> float:
    """Interpolated as NumPy does by default, and so vLLM."""
    rank = (len(ordered) - 1) * percent / 100
    low, high = ordered[math.floor(rank)], ordered[math.ceil(rank)]
    return low + (high - low) * (rank % 1)
