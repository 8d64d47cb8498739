"""Errors whose message is written for the user."""

from collections.abc import Iterable, Mapping
from typing import Any

MOST_PROBLEMS_SHOWN = 5


class PerfwatchError(Exception):
    """Shown as one message, without a traceback."""


class NotFoundError(PerfwatchError):
    """The thing asked for is not stored."""


class ConflictError(PerfwatchError):
    """The input contradicts what is stored."""


class ForbiddenError(PerfwatchError):
    """The caller's token may not do this."""


class InvalidError(PerfwatchError):
    """The input makes no sense, whatever is stored."""


class StorageError(PerfwatchError):
    """The database or server cannot be used."""


class SchemaChangedError(StorageError):
    """Another release has migrated the database since this process opened it."""


def describe_problems(problems: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as `field: problem`, without echoing the input."""
    lines = []
    for problem in problems:
        field = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "no such field"
        lines.append(f"{field}: {message}" if field else message)
    hidden = len(lines) - MOST_PROBLEMS_SHOWN
    return "; ".join(lines[:MOST_PROBLEMS_SHOWN]) + (f"; and {hidden} more" if hidden > 0 else "")
