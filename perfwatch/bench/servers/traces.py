"""Arrivals from a recorded trace: Azure's, BurstGPT's, Mooncake's or a plain table."""

from __future__ import annotations

import csv
import heapq
import json
import os
import re
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Context
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from perfwatch.bench.servers.arrivals import Arrival

LONGEST_LINE = 1_000_000
MOST_LINES = 1_000_000
MOST_TOKENS = 10_000_000
MOST_TITLE_LINES = 100
LOOKAHEAD = 1000

_PLAIN = ("seconds", "prompt_tokens", "output_tokens")
_AZURE = ("TIMESTAMP", "ContextTokens", "GeneratedTokens")
_BURSTGPT = ("Timestamp", "Request tokens", "Response tokens")
_MOONCAKE = ("timestamp", "input_length", "output_length")  # in a table, these names would not imply ms
_MOMENT = re.compile(
    r"(.{8,30}?)(?:T|,? +)([01]?\d|2[0-3]):([0-5]\d):([0-5]\d)(?:[.,](\d{1,9}))? ?([AP]M)?"
    r" ?(Z|UTC|GMT|([+-])([01]\d):?([0-5]\d)?)?"
)
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y")
_NUMBER = re.compile(r"\+?(?=[.,]?\d)\d{0,20}(?:([.,])\d{0,30})?(?:[eE][+-]?\d\d?)?")
_GROUPED = re.compile(r"\+?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234 are each a thousand somewhere
_EXACT = Context(prec=50)  # a float would blur a Unix time
_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


def read_trace(path: str | os.PathLike[str], limit: int | None = None) -> list[Arrival]:
    """A trace's requests in order of time, the first at 0, less those with no prompt or no output.

    `limit` keeps the earliest. So that a huge file is quick, reading stops once LOOKAHEAD requests in a
    row are later than all those kept. Whatever is wrong with the file is a ValueError.
    """
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ValueError(f"limit must be None or a whole number of requests, 1 or more, not {limit!r}")
    reader = _Reader()
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            if limit is None and file.seekable():  # counting lines refuses a huge file long before parsing
                for _ in reader.lines(file):
                    pass
                file.seek(0)
            kept = _earliest(reader.requests(file), limit or MOST_LINES)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}; give the path of a readable trace file") from None
    except UnicodeError:
        raise ValueError(f"{path}: not UTF-8 text; save it as uncompressed UTF-8 CSV or JSON lines") from None
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line}: {error}; look for a stray quote") from None
    except ValueError as error:
        raise ValueError(f"{path}, line {reader.line}: {error}") from None
    if not kept:
        raise ValueError(f"{path}: no requests; a trace needs a row with both prompt and output tokens")
    return [Arrival((time - kept[0][0]) / 10**9, prompt, output) for time, prompt, output in kept]


def _earliest(requests: Iterable[tuple[int, int, int]], limit: int) -> list[tuple[int, int, int]]:
    heap: list[tuple[int, int, int, int]] = []  # the latest on top; ties keep the file's order
    later = 0
    for position, (time, prompt, output) in enumerate(requests):
        later = later + 1 if len(heap) == limit and time > -heap[0][0] else 0
        if later == LOOKAHEAD:
            break
        (heapq.heappush if len(heap) < limit else heapq.heappushpop)(heap, (-time, -position, prompt, output))
    return [(-time, prompt, output) for time, _, prompt, output in sorted(heap, reverse=True)]


class _Reader:
    def __init__(self) -> None:
        self.line = 0
        self.decimal_marks: set[str] = set()  # those that the file has shown not to group thousands
        self.zoned: set[bool] = set()

    def requests(self, file: TextIO) -> Iterator[tuple[int, int, int]]:
        """Nanoseconds, prompt tokens and output tokens, in the file's order."""
        for layout, cells in self._rows(self.lines(file)):
            time, prompt, output = (cell.strip() for cell in cells)
            when = self._moment(time) if layout == _AZURE else self._elapsed(time, layout)
            request = when, _tokens(prompt, layout[1]), _tokens(output, layout[2])
            if request[1] and request[2]:
                yield request

    def lines(self, file: TextIO) -> Iterator[str]:
        for self.line, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise ValueError(f"over {LONGEST_LINE:,} characters long; write one request a line")
            if self.line > MOST_LINES:
                raise ValueError(f"over {MOST_LINES:,} lines; pass a smaller limit, and sort oldest first")
            yield line

    def _rows(self, lines: Iterator[str]) -> Iterator[tuple[tuple[str, ...], list[str]]]:
        for line in islice(lines, MOST_TITLE_LINES + 1):
            if line.lstrip().startswith("{"):
                self.decimal_marks.add(".")
                yield from map(_json_row, filter(str.strip, chain([line], lines)))
                return
            for separator in ",;\t| ":
                header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if found := _columns(header, _PLAIN, _AZURE, _BURSTGPT):
                    self.decimal_marks.update("." if separator == "," else "")
                    for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
                        if not "".join(cells).strip():
                            continue
                        if len(cells) != len(header):  # an unquoted 1,5 would shift the cells after it
                            fix = f"write {len(header)} cells, and quote those that contain {separator!r}"
                            raise ValueError(f"{_SHORT.repr(cells)} does not fit the header; {fix}")
                        yield found[0], [cells[column] for column in found[1]]
                    return
        if self.line:
            known = " or ".join(",".join(layout) for layout in (_PLAIN, _AZURE, _BURSTGPT))
            raise ValueError(f"no header so far; start with {known}, or write one JSON object a line")

    def _elapsed(self, text: str, layout: tuple[str, ...]) -> int:
        unit, places = ("milliseconds", 6) if layout == _MOONCAKE else ("seconds", 9)
        if not (match := _NUMBER.fullmatch(text)):
            raise _bad(layout[0], text, f"is not a time in {unit}; write a number, 0 or more, like 1234.5")
        if match[1] not in self.decimal_marks and _GROUPED.fullmatch(text):
            raise _bad(layout[0], text, f"is ambiguous; write {text}0 or {text.replace(match[1], '')}")
        self.decimal_marks.add(match[1])
        time = int(_EXACT.create_decimal(text.replace(",", ".")).scaleb(places, _EXACT))
        if time >= 10**19 or (layout == _MOONCAKE and 10**15 <= time < 2 * 10**15):
            raise _bad(layout[0], text, f"looks like a Unix time in another unit; count {unit} from 0")
        return time

    def _moment(self, text: str) -> int:
        if not (match := _MOMENT.fullmatch(text.upper())) or len(days := _days(match[1])) != 1:
            fix = "write it like 2024-01-31 18:05:09.25, or name the columns " + ",".join(_PLAIN)
            raise _bad(_AZURE[0], text, f"is not an unambiguous date and time with seconds; {fix}")
        _, hour, minute, second, fraction, half, zone, sign, zone_hours, zone_minutes = match.groups("")
        self.zoned.add(bool(zone))
        if len(self.zoned) > 1:
            raise _bad(_AZURE[0], text, "cannot be compared with those above; give all a UTC offset, or none")
        hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
        offset = int(f"{sign}1") * (int(zone_hours or 0) * 60 + int(zone_minutes or 0))
        minutes = (days[0] * 24 + hours) * 60 + int(minute) - offset
        return (minutes * 60 + int(second)) * 10**9 + int(fraction.ljust(9, "0"))


def _json_row(line: str) -> tuple[tuple[str, ...], list[str]]:
    try:  # numbers stay text, to be judged like cells; pairs keep a repeated key visible
        pairs = json.loads(line, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        pairs = None
    if not isinstance(pairs, tuple) or not (found := _columns([k for k, _ in pairs], _MOONCAKE, _PLAIN)):
        fix = f"write one JSON object a line, with the keys {', '.join(_MOONCAKE)}"
        raise ValueError(f"{_SHORT.repr(line.strip())} is not a request; {fix}")
    values = (pairs[column][1] for column in found[1])
    return found[0], [value if isinstance(value, str) else _SHORT.repr(value) for value in values]


def _columns(header: list[str], *layouts: tuple[str, ...]) -> tuple[tuple[str, ...], list[int]] | None:
    """The layout that a header has, and where its columns are."""
    keys = [_key(name) for name in header]
    if not (fitting := [layout for layout in layouts if all(_key(name) in keys for name in layout)]):
        return None
    if len(fitting) > 1 or any(keys.count(_key(name)) > 1 for name in fitting[0]):
        raise ValueError(f"{_SHORT.repr(header)} has two columns for one time or length; remove one")
    return fitting[0], [keys.index(_key(name)) for name in fitting[0]]


@lru_cache(maxsize=64)
def _key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", name.lower())


@lru_cache(maxsize=64)
def _days(text: str) -> list[int]:
    """Every day that a date could mean. With dots, the day comes before the month."""
    days = set()
    for spelling in ["%d %m %Y"] if re.fullmatch(r"\d+\.\d+\.\d{4}", text) else _DAYS:
        with suppress(ValueError):
            days.add(datetime.strptime(re.sub(r"[-/., ]+", " ", text), spelling).toordinal())  # noqa: DTZ007
    return list(days)


def _tokens(text: str, column: str) -> int:
    if _NUMBER.fullmatch(text) and not _GROUPED.fullmatch(text):
        count = float(text.replace(",", "."))
        if count.is_integer() and count <= MOST_TOKENS:
            return int(count)
    raise _bad(column, text, f"is not a length; write 0 to {MOST_TOKENS} in digits alone, like 1234")


def _bad(column: str, text: str, problem: str) -> ValueError:
    return ValueError(f"{column} {_SHORT.repr(text)} {problem}")
