"""A file to be imported, as text and as JSON."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from perfwatch.errors import InvalidError

LARGEST_FILE = 128 * 2**20

# A log line may begin with a bracket too, as in "[INFO]" or "[12:00:01]".
_JSON_START = re.compile(r'^[ \t]*(?=\{\s*["}]|\[\s*[{\]])', re.MULTILINE)
_JSON_DEBRIS = re.compile(r'"\s*:\s*["\d\[{ntf-]|^\s*[\]}],?\s*$|^\s*[\[{]\s*$')
_LAST_WORD = re.compile(r"[\w.+-]*\s*\Z")
MOST_KEYS_LOGGED = 8  # a tool's record has more
_LOG_KEYS = {"level", "levelname", "severity"}
_JOINED = re.compile(r"[ \t]*(?=\{)")


@dataclass
class Source:
    data: bytes
    # Finds another file by its path from this one's folder, such as "../benchmarks.json".
    neighbour: Callable[[str], "Source | None"] = lambda _: None
    name: str = ""
    names_beside: Callable[[], frozenset[str]] = frozenset
    most_results: float = math.inf  # of all its runs together
    fallback_unit: str | None = None  # the user's, for a table whose metrics are named by their unit
    # What was not stored, as plural nouns for the summary: "rows of spreads".
    left_out: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)  # what was assumed: an ordered set of sentences

    @cached_property
    def text(self) -> str:
        """Every line ends in a line feed alone."""
        if self.data.startswith(b"\x1f\x8b"):
            raise InvalidError("it is compressed with gzip; unpack it first")
        try:
            text = self.data.decode(json.detect_encoding(self.data))
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start) + 1
            raise InvalidError(f"line {line}: it is not text in UTF-8 or UTF-16; save it as UTF-8") from None
        return text.replace("\r\n", "\n").replace("\r", "\n")

    @property
    def values(self) -> list[Any]:
        """Its JSON values, without the log lines around them. None, if it is not JSON."""
        if isinstance(self._parsed, InvalidError):
            raise self._parsed
        return self._parsed

    @cached_property
    def records(self) -> list[Any]:
        """The same for a list as for one value after another."""
        return [item for value in self.values for item in (value if isinstance(value, list) else [value])]

    def refuse_beyond(self, results: int) -> None:
        if results > self.most_results:
            advice = "`perfwatch import` takes any number"
            raise InvalidError(f"a file that is posted may hold {self.most_results:,} results; {advice}")

    def has_keys(self, *keys: str) -> bool:
        """Whether its first record is an object with all of them."""
        first = self.records[0] if self.records else None
        return isinstance(first, dict) and all(key in first for key in keys)

    @cached_property
    def _parsed(self) -> list[Any] | InvalidError:
        # Every format asks, and a damaged file must not be parsed again for each.
        try:
            return _json_values(self.text)
        except InvalidError as error:
            return error


def json_at(text: str, start: int) -> tuple[Any, int]:
    """The value that starts there, and where it ends."""
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except json.JSONDecodeError as error:
        is_cut = _LAST_WORD.match(text, error.pos) or error.msg.startswith("Unterminated")
        cause = "the JSON is cut short" if is_cut else f"not JSON: {error.msg.removesuffix(' at')}"
        raise InvalidError(f"line {error.lineno}: {cause}") from None
    except (RecursionError, ValueError):
        raise InvalidError("it nests too deep, or has an endless number") from None


def _json_values(text: str) -> list[Any]:
    values, end = [], 0
    while start := _JOINED.match(text, end) or _JSON_START.search(text, end):
        _refuse_debris(text, end, start.end())
        value, end = json_at(text, start.end())
        if not (isinstance(value, dict) and len(value) <= MOST_KEYS_LOGGED and _LOG_KEYS & value.keys()):
            values.append(value)
    _refuse_debris(text, end, len(text))
    return values


def _refuse_debris(text: str, start: int, end: int) -> None:
    """The remains of a damaged value must not pass for log lines."""
    for offset, line in enumerate(text[start:end].split("\n")):
        if _JSON_DEBRIS.search(line) and not _quotes_an_object(line):
            number = text.count("\n", 0, start) + offset + 1
            raise InvalidError(f"line {number}: not JSON: a value's beginning is missing or damaged")


def _quotes_an_object(line: str) -> bool:
    """As in `INFO sampling with {"top_k": 1}`."""
    words, brace, rest = line.partition("{")
    is_whole = bool(brace) and line.count("{") == line.count("}")
    return is_whole and words.strip() != "" and '"' not in words and rest.count('":') <= MOST_KEYS_LOGGED
