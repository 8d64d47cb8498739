"""Keeps secrets out of the log: those that this process was given, and any of a known shape."""

import os
import re
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import unquote

from pydantic import SecretStr, ValidationError

from perfwatch.errors import describe_problems
from perfwatch.model.redacting import HIDDEN, KNOWN_TOKEN, SHORTEST_SCRUBBED
from perfwatch.settings import Settings
from perfwatch.store.database import plain_cause
from perfwatch.tracking.delivery import SCHEMES

# Callers without a token choose some of the text, so each pattern must take linear time.
_SHAPES = (
    rf"\b(?:{'|'.join(SCHEMES)})://\S+|hooks\.slack\.com/\S+",  # a notification target
    r"(?<=://)[^/:@\s]*:[^/@\s]*(?=@)",  # the user and password in an address
    KNOWN_TOKEN,
    r"\b(?:Bearer|Basic) [\w.+/=-]{16,}",
    r"""(?:\b(?:lease|password)["']?(?:=|: ?(?=["']))["']?|perfwatch_session=)[^\s"'&;]+""",
)
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^@\s]+)@|[?&]password=([^&\s]+)")


def scrubber(settings: Settings) -> Callable[[str], str]:
    given = [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
    passwords = [
        "".join(found) for found in _PASSWORD_IN_URL.findall(" ".join([settings.database_url, *given]))
    ]
    known = {*given, *passwords, *map(unquote, passwords), os.environ.get("PGPASSWORD", "")}
    literals = sorted((each for each in known if len(each) >= SHORTEST_SCRUBBED), key=len, reverse=True)
    return partial(re.compile("|".join([*map(re.escape, literals), *_SHAPES])).sub, HIDDEN)


def message_of(error: BaseException) -> str:
    """Without the input or the row that pydantic and the database would quote."""
    return describe_problems(error.errors()) if isinstance(error, ValidationError) else plain_cause(error)


def traceback_lines(error: BaseException, seen: tuple[BaseException, ...] = ()) -> Iterator[str]:
    """As Python prints them, causes first. A message is one item, whatever it holds."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    for earlier in (cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())):
        if earlier is not None and earlier not in seen:
            yield from traceback_lines(earlier, (*seen, error))
    yield "Traceback (most recent call last):"
    yield from "".join(traceback.format_tb(error.__traceback__)).splitlines()
    yield f"{type(error).__name__}: {message_of(error)}"
