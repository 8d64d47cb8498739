"""Files of run documents: one document, a list of them, or one after another, as `export` and jq write."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from perfwatch.errors import InvalidError, describe_invalid, describe_problems
from perfwatch.formats.draft import NO_COMMIT, UNNAMED, UNSTATED, Given
from perfwatch.formats.source import Source
from perfwatch.model.parsing import validated
from perfwatch.model.run import LARGEST_DOCUMENT, Run

_CHUNK = 2**16
_MOST_PROBLEMS_ADVISED_ON = 1000
_FORMAT = re.compile(r'"format"\s*:\s*"perfwatch\.run')
_SPACE = re.compile(r"\s*")


def begins_as_one(file: Path) -> bool:
    """Without reading more, since an export may be of any size."""
    with file.open("rb") as start:
        head = start.read(_CHUNK)
    return bool(_FORMAT.search(head.decode(json.detect_encoding(head), errors="ignore")))


def recognises(source: Source) -> bool:
    """Also one whose format comes late, or is misspelt."""
    with suppress(InvalidError):
        return source.has_keys("format", "results") or source.has_keys("testbed", "results")
    return False


def read_runs(file: Path, given: Given) -> Iterator[Run]:
    """One in memory at a time. Raises InvalidError with the line at fault."""
    with file.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    with file.open(encoding=encoding) as text:
        try:
            for line, document in _Documents(text):
                yield _validated(document, given, line)
        except UnicodeError:
            raise InvalidError("it is not text in UTF-8 or UTF-16") from None


def _validated(document: Any, given: Given, line: int) -> Run:
    if not isinstance(document, dict) or "format" not in document:
        raise InvalidError(f'line {line}: this is no run document, which has "format": "perfwatch.run/1"')
    if given.project:
        document["project"] = given.project

    def fill(holder: Any, key: str, flag: str | None, stand_in: str) -> None:
        """A dry run's stand-ins are never stored."""
        if isinstance(holder, dict) and holder.get(key, stand_in) == stand_in:
            holder.pop(key, None)
            if flag or given.is_dry_run:
                holder[key] = flag or stand_in

    fill(document, "project", None, UNNAMED)
    fill(document.setdefault("commit", {}), "sha", given.commit, NO_COMMIT)
    for result in document["results"] if isinstance(document.get("results"), list) else ():
        fill(result, "benchmark", given.name, UNNAMED)
        if isinstance(result, dict) and result.get("trials"):
            if result.get("unit") == UNSTATED and given.unit:
                result.pop("better", None)
            fill(result, "unit", given.unit, UNSTATED)
            if "unit" not in result:
                raise InvalidError(f"line {line}: a result has no unit; give --unit")
    try:
        # From JSON, so that a file is held to exactly what an upload is.
        return validated(Run, json.dumps(document), strict=True)
    except RecursionError:
        raise InvalidError(f"line {line}: it nests too deep") from None
    except ValidationError as error:
        if error.error_count() > _MOST_PROBLEMS_ADVISED_ON:
            raise InvalidError(f"line {line}: {describe_invalid(error)}") from None
        flags = {"project": "--project", "sha": "--commit", "benchmark": "--name"}
        problems = [
            {**problem, "msg": f"it is missing; give {flags[str(problem['loc'][-1])]}"}
            if problem["type"] == "missing" and problem["loc"][-1] in flags
            else problem
            for problem in error.errors()
        ]
        raise InvalidError(f"line {line}: {describe_problems(problems)}") from None


class _Documents:
    """The JSON values of a text, each with its line. The items of a list come one by one too."""

    def __init__(self, text: TextIO) -> None:
        self._text, self._held, self._line = text, "", 1

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        while self._peek():
            if not self._take("["):
                yield self._line, self._value()
                continue
            while not self._take("]"):
                yield self._line, self._value()
                if not self._take(",") and self._peek() != "]":
                    raise InvalidError(f"line {self._line}: the list of documents lacks a comma, or its end")

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._drop(_SPACE.match(self._held).end())  # type: ignore[union-attr]
            if self._held or not self._read_more():
                return self._held[:1]

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._drop(int(found))
        return found

    def _value(self) -> Any:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._held)
            except json.JSONDecodeError as error:
                # What is merely cut short fails near the end of what is held, or in a string that is.
                if error.msg.startswith("Unterminated") or len(self._held) - error.pos < 20:
                    if len(self._held) > LARGEST_DOCUMENT:
                        size = f"{LARGEST_DOCUMENT // 2**20} MiB"
                        raise InvalidError(f"line {self._line}: a document may hold {size} at most") from None
                    if self._read_more():
                        continue
                raise InvalidError(f"line {self._line + error.lineno - 1}: not JSON: {error.msg}") from None
            except (RecursionError, ValueError):
                raise InvalidError(
                    f"line {self._line}: it nests too deep, or has an endless number"
                ) from None
            self._drop(end)
            return value

    def _read_more(self) -> bool:
        # Doubling, so that a large document is parsed a few times and not once for each chunk.
        more = self._text.read(max(_CHUNK, min(len(self._held), LARGEST_DOCUMENT + 1 - len(self._held))))
        self._held += more
        return bool(more)

    def _drop(self, count: int) -> None:
        self._line += self._held.count("\n", 0, count)
        self._held = self._held[count:]
