"""In words: how a comparison's sides differ beside their commits."""

import shlex
from collections.abc import Sequence

from perfwatch.model.comparison import ComparisonHeader, Difference, Variation

PACKAGES_SHOWN = 12
_NOUNS = {"python": "interpreter", "args": "arguments", "build": "build", "wrapper": "wrapper"}


def subject_of(variation: Variation) -> str:
    return variation.name or _NOUNS[variation.kind]


def values_of(difference: Difference | Variation) -> tuple[str, str]:
    """The base's and the head's."""
    lack = "(absent)" if isinstance(difference, Difference) else "(unset)" if difference.name else "(none)"
    base, head = (lack if value is None else value or '""' for value in (difference.base, difference.head))
    return base, head


def describe_variation(variation: Variation) -> str:
    return f"{subject_of(variation)}: {' → '.join(values_of(variation))}"


def describe_package(package: Difference) -> str:
    return f"{package.name} {' → '.join(values_of(package))}"


def describe_packages(packages: Sequence[Difference]) -> str:
    more = f", and {len(packages) - PACKAGES_SHOWN:,} more" if packages[PACKAGES_SHOWN:] else ""
    return ", ".join(map(describe_package, packages[:PACKAGES_SHOWN])) + more


def _is_from_settings(python: str) -> bool:
    """Only they name one inside the built tree. As a flag, it would mean the user's own .venv."""
    return "/" in python and not python.startswith(("/", "~"))


def flags_of(comparison: ComparisonHeader) -> str:
    """What `compare` needs to repeat it, each with a space before it."""
    flags = [
        f"--{role}-{each.kind}={shlex.quote(f'{each.name}={value}' if each.name else value)}"
        for each in comparison.varied
        for role, value in (("base", each.base), ("head", each.head))
        if value is not None and not (each.kind == "python" and _is_from_settings(value))
    ]
    return "".join(f" {flag}" for flag in flags)
