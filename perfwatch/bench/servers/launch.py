"""How a benchmark's server is started."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass

PORT, CACHE, TRACES = "{port}", "{cache}", "{traces}"
_WORD = (str, os.PathLike, int, float)


@dataclass(frozen=True)
class Launch:
    """One case's. Cases with equal ones are served by one start."""

    command: list[str]
    env: dict[str, str]
    health: str
    profile: list[str]  # further words for `explain`

    @classmethod
    def checked(cls, command: object, env: object, health: object, profile: object) -> Launch:
        if not (isinstance(env, Mapping) and all(_is_variable(*each) for each in env.items())):
            raise ValueError(f"env must map names to text, not {env!r:.60}")
        if not (isinstance(health, str) and health.startswith("/") and health.split() == [health]):
            raise ValueError(f"health must be a route, such as '/health', not {health!r:.60}")
        words, variables = _as_words("the command", command), {name: str(env[name]) for name in env}
        if not words or not any(PORT in text for text in (*words, *variables.values())):
            raise ValueError(f'the command must tell the server its port, as in ["--port", "{PORT}"]')
        return cls(words, variables, health, _as_words("profile", profile))

    def digest(self, portable: Callable[[str], str]) -> str:
        described = json.dumps(asdict(self), sort_keys=True, ensure_ascii=False)
        return hashlib.sha256(portable(described).encode(errors="replace")).hexdigest()[:16]


def _is_variable(name: object, value: object) -> bool:
    return isinstance(name, str) and bool(name) and "=" not in name and isinstance(value, _WORD)


def _as_words(what: str, given: object) -> list[str]:
    if (
        isinstance(given, Sequence)
        and not isinstance(given, str)
        and all(isinstance(w, _WORD) for w in given)
    ):
        return [str(word) for word in given]
    raise ValueError(f"{what} must be a list of words, not {given!r:.60}")
