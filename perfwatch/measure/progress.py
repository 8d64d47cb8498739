"""How long work tells whoever is waiting where it stands."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    doing: str
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    at_most: bool = False  # seconds_left is a bound, not an estimate


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """For callers that nobody is watching."""


def seconds_left(elapsed: float, done: int, total: int) -> float | None:
    return elapsed / done * (total - done) if done else None
