"""Errors whose message is written for the user."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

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


def describe_invalid(error: "ValidationError") -> str:
    """For a stranger's input: a million unknown keys would take a gigabyte as `error.errors()`."""
    listed = error.json(include_url=False, include_context=False, include_input=False)
    first, end = [], 0
    for _ in range(min(error.error_count(), MOST_PROBLEMS_SHOWN)):
        problem, end = json.JSONDecoder().raw_decode(listed, end + 1)
        first.append(problem)
    return describe_problems(first, error.error_count() - len(first))


def describe_problems(problems: Iterable[Mapping[str, Any]], more: int = 0) -> str:
    """Pydantic's errors as `field: problem`, without echoing the input."""
    lines = []
    for problem in problems:
        field = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "no such field"
        lines.append(f"{field}: {message}" if field else message)
    hidden = more + len(lines) - MOST_PROBLEMS_SHOWN
    return "; ".join(lines[:MOST_PROBLEMS_SHOWN]) + (f"; and {hidden} more" if hidden > 0 else "")
