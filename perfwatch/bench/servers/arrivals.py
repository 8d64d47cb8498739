"""When requests reach a server, and how long they are."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Arrival:
    """A request that arrives `seconds` after the first one."""

    seconds: float
    prompt_tokens: int
    output_tokens: int


def poisson_arrivals(
    count: int, rate: float, prompt_tokens: tuple[int, int], output_tokens: tuple[int, int], seed: int = 0
) -> list[Arrival]:
    """`count` requests from independent users, `rate` a second on average, the first at 0.

    Lengths are log-uniform within the inclusive (shortest, longest) ranges: many short, a few long.
    A seed gives the same requests on every Python version, and the same lengths at every rate.
    """
    if not is_whole(count, least=1):
        raise ValueError(f"count must be a whole number of requests, 1 or more, not {count!r}")
    if isinstance(rate, bool) or not isinstance(rate, (int, float)) or not 1e-9 <= rate <= 1e9:
        raise ValueError(f"rate must be a number of requests a second, from 1e-9 to 1e9, not {rate!r}")
    if not is_whole(seed, least=0):  # Random(None) differs every time, and Random(-1) is Random(1)
        raise ValueError(f"seed must be a whole number, 0 or more, not {seed!r}")
    _check_range("prompt_tokens", prompt_tokens)
    _check_range("output_tokens", output_tokens)

    draw = random.Random(seed).random  # the only method whose sequence Python promises to keep
    arrivals, seconds = [], 0.0
    for _ in range(count):
        # Rounded to nanoseconds because the last bit of a logarithm depends on the C library.
        arrivals.append(
            Arrival(round(seconds, 9), _length(draw(), *prompt_tokens), _length(draw(), *output_tokens))
        )
        seconds -= math.log(1 - draw()) / rate
    return arrivals


def _length(quantile: float, shortest: int, longest: int) -> int:
    # Length n stands for [n, n + 1), so that the longest gets its share too.
    return min(int(shortest * ((longest + 1) / shortest) ** quantile), longest)


def is_whole(value: object, least: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def _check_range(name: str, lengths: object) -> None:
    if not (
        isinstance(lengths, (tuple, list))
        and len(lengths) == 2
        and is_whole(lengths[0], least=1)
        and is_whole(lengths[1], least=lengths[0])
    ):
        raise ValueError(
            f"{name} must be (shortest, longest), whole numbers with 1 <= shortest <= longest, "
            f"such as (16, 512), not {lengths!r}"
        )
