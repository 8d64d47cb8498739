"""The requests that a server is sent: how many, how long, and when."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from perfwatch.bench.servers.arrivals import Arrival, is_whole, poisson_arrivals

ROUTES = {"completions": "/v1/completions", "chat": "/v1/chat/completions"}
MOST_REQUESTS = 100_000
MOST_PROMPT_TOKENS = 100_000_000  # of a call, whose requests are all written before it starts
MOST_CALLS = 100
FEW_REQUESTS = 8
LONGEST_WARM_UP_GAP = 1.0
_OUR_FIELDS = ("prompt", "messages", "max_tokens", "stream", "n")


@dataclass(frozen=True)
class Load:
    """`requests` at a `concurrency` or a `rate`; or a `trace`. With either of the last two, it is a limit."""

    requests: int | None = None
    concurrency: int | None = None
    rate: float | None = None  # requests a second, from independent users
    trace: Sequence[Arrival] | None = None
    prompt_tokens: int | tuple[int, int] | None = None  # a length, or (shortest, longest)
    output_tokens: int | tuple[int, int] | None = None
    calls: int = 1
    warm_up: int | None = None  # requests
    api: Literal["completions", "chat"] = "completions"
    body: Mapping[str, Any] = field(default_factory=dict)  # further fields of a request; None removes one
    silence: float = 120  # seconds without a byte, after which a request has failed

    def __post_init__(self) -> None:
        for name, least, most in (
            ("requests", 1, MOST_REQUESTS),
            ("concurrency", 1, MOST_REQUESTS),
            ("warm_up", 0, MOST_REQUESTS),
            ("calls", 1, MOST_CALLS),
        ):
            value = getattr(self, name)
            if (value is not None or name == "calls") and not (is_whole(value, least) and value <= most):
                raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r:.60}")
        if self.api not in ROUTES:
            raise ValueError(f"api must be 'completions' or 'chat', not {self.api!r}")
        if not (isinstance(self.silence, (int, float)) and self.silence > 0):
            raise ValueError(f"silence must be a number of seconds, not {self.silence!r}")
        self._check_body()
        self._check_source()
        if (total := sum(each.prompt_tokens for each in self.arrivals())) > MOST_PROMPT_TOKENS:
            raise ValueError(f"its prompts have {total:,} tokens, and {MOST_PROMPT_TOKENS:,} is the most")

    @property
    def is_paced(self) -> bool:
        """Its requests come when they are due, and not when earlier ones have ended."""
        return self.rate is not None or self.trace is not None

    @property
    def one_wave(self) -> int:
        """Enough requests to reach the size of batch that it is served in."""
        return min(len(self.arrivals()), self.concurrency or FEW_REQUESTS)

    def arrivals(self) -> list[Arrival]:
        if self.trace is not None:
            ordered = sorted(self.trace, key=lambda each: each.seconds)[: self.requests]
            return [replace(each, seconds=each.seconds - ordered[0].seconds) for each in ordered]
        assert self.requests is not None
        lengths = (_as_range(name, getattr(self, name)) for name in ("prompt_tokens", "output_tokens"))
        rate = 1 if self.rate is None else self.rate
        drawn = poisson_arrivals(self.requests, rate, next(lengths), next(lengths))
        return drawn if self.is_paced else [replace(each, seconds=0) for each in drawn]

    def warm_up_arrivals(self) -> list[Arrival]:
        """The first, at their own pace: a burst could overload a server that bears the load itself."""
        arrivals, seconds, wave = self.arrivals(), 0.0, []
        gaps = [later.seconds - earlier.seconds for earlier, later in zip(arrivals, arrivals[1:])] or [0]
        for number in range(self.one_wave if self.warm_up is None else self.warm_up):
            wave.append(replace(arrivals[number % len(arrivals)], seconds=seconds))
            seconds += min(gaps[number % len(gaps)], LONGEST_WARM_UP_GAP)
        return wave

    def _check_source(self) -> None:
        if self.trace is None:
            if None in (self.requests, self.prompt_tokens, self.output_tokens):
                raise ValueError("a load needs requests, prompt_tokens and output_tokens; or a trace")
            if self.concurrency is None and self.rate is None:
                raise ValueError("a load needs a concurrency, a rate or a trace")
            if self.rate is None and (self.requests or 0) < (self.concurrency or 0):
                raise ValueError(f"{self.requests} requests never reach a concurrency of {self.concurrency}")
        elif (self.rate, self.prompt_tokens, self.output_tokens) != (None, None, None):
            raise ValueError("a trace has its own times and lengths: leave out the rate and the tokens")
        elif not (isinstance(self.trace, (list, tuple)) and self.trace and all(map(_is_sound, self.trace))):
            raise ValueError(f"trace must be a list as bench.read_trace gives, not {self.trace!r:.60}")
        elif len(self.trace[: self.requests]) > MOST_REQUESTS:
            raise ValueError(f"the trace has over {MOST_REQUESTS:,} requests; keep fewer with requests=")

    def _check_body(self) -> None:
        try:
            json.dumps({**self.body}, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError(f"body must be a dict that JSON can hold, not {self.body!r:.60}") from None
        if taken := [name for name in _OUR_FIELDS if name in self.body]:
            raise ValueError(f"body cannot set {taken[0]}, which is perfwatch's to choose")


def _as_range(name: str, lengths: Any) -> Any:
    if isinstance(lengths, (tuple, list)):
        return lengths
    if not is_whole(lengths, least=1):
        raise ValueError(f"{name} must be a whole number from 1, or (shortest, longest), not {lengths!r:.60}")
    return lengths, lengths


def _is_sound(arrival: object) -> bool:
    return (
        isinstance(arrival, Arrival)
        and isinstance(arrival.seconds, (int, float))
        and math.isfinite(arrival.seconds)
        and is_whole(arrival.prompt_tokens, least=1)
        and is_whole(arrival.output_tokens, least=1)
    )
