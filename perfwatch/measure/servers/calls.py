"""What the calls of a case on one server came to, as its metrics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from perfwatch.analysis.energy import Energy
from perfwatch.measure.cases import Case
from perfwatch.measure.trials import metrics
from perfwatch.measure.trials.metrics import Metric, Readings
from perfwatch.measure.trials.records import Trial

METHOD = "http-stream"
# A server that keeps up makes tokens as fast as requests come, so a slowdown shows first in latency.
GATES_WHEN_PACED = "latency_mean"

_Count = Annotated[int, Field(ge=1, le=10**12)]


class ServerCall(BaseModel):
    """As bench/servers/served.py reports it. Its tokens and latencies are of served requests only."""

    started: FiniteFloat
    ended: FiniteFloat
    sent: _Count
    served: _Count
    tokens: _Count
    prompt_tokens: FiniteFloat | None
    failures: dict[str, _Count]  # the commonest
    latencies: dict[str, FiniteFloat]
    reading_share: FiniteFloat

    @property
    def seconds(self) -> float:
        return max(self.ended - self.started, 1e-9)


@dataclass(frozen=True)
class ServedTrial(Trial):
    calls: Sequence[ServerCall] = ()
    unavailable: dict[Metric, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Tally:
    """Of any number of calls."""

    sent: int
    failed: int
    tokens_per_request: float
    commonest_failure: str

    @classmethod
    def of(cls, calls: Sequence[ServerCall]) -> "Tally":
        sent, served = sum(call.sent for call in calls), sum(call.served for call in calls)
        failures = sum((Counter(call.failures) for call in calls), Counter[str]())
        commonest = max(failures, key=failures.__getitem__, default="")
        return cls(sent, sent - served, sum(call.tokens for call in calls) / served, commonest)

    @property
    def success_rate(self) -> float:
        return 1 - self.failed / self.sent


def readings_of(case: Case, calls: Sequence[ServerCall], startup_seconds: float, is_paced: bool) -> Readings:
    """A call is a round. Counts are of all calls together, or trimming would drop the one that failed."""
    each_call = [
        {
            "throughput": call.tokens / call.seconds,
            "request_rate": call.served / call.seconds,
            "time": call.seconds,
            **({"prompt_length": call.prompt_tokens} if call.prompt_tokens else {}),
            **call.latencies,
        }
        for call in calls
    ]
    values = {
        name: [call[name] for call in each_call]
        for name in each_call[0]
        if all(name in call for call in each_call)
    }
    tally = Tally.of(calls)
    values |= {
        "success_rate": [tally.success_rate],
        "failed_requests": [tally.failed / len(calls)],
        "output_length": [tally.tokens_per_request],
        "startup_time": [startup_seconds],
    }
    gates = {GATES_WHEN_PACED} if is_paced else set()
    return {
        Metric(name, each.unit, each.better, each.gating or name in gates, METHOD): np.array([values[name]]).T
        for name, each in case.metrics.items()
        if name in values
    }


def energy_readings(case: Case, calls: Sequence[ServerCall], watts: Sequence[float]) -> Readings:
    """Those that were served bear the energy of those that failed."""
    each_call = [
        metrics.from_energy(
            case,
            Energy(joules_per_call=power * call.seconds, watts=power),
            {"requests": call.served, "tokens": call.tokens},
        )
        for call, power in zip(calls, watts, strict=True)
    ]
    return {metric: np.concatenate([call[metric] for call in each_call]) for metric in each_call[0]}
