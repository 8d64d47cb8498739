"""Commits as people name them, and stretches of a branch."""

import re
from itertools import islice
from typing import NamedTuple

from perfwatch.errors import InvalidError, NotFoundError
from perfwatch.store.history import CommitRow
from perfwatch.tracking.timeline import Line, Timeline

RECENT_COMMITS = 100
_HASH = re.compile("[0-9a-f]{4,64}")


class Place(NamedTuple):
    line: Line
    position: int

    @property
    def commit(self) -> CommitRow:
        return self.line.commits[self.position]

    @property
    def sha(self) -> str:
        return self.commit.sha


def newest_measured(line: Line, count: int) -> list[CommitRow]:
    return [line.commits[position] for position in islice(reversed(line.runs_at), count)]


def as_hash(name: str) -> str | None:
    """None unless it could be a hash, or the start of one."""
    return name.lower() if _HASH.fullmatch(name.lower()) else None


def position_on(line: Line, name: str) -> int:
    if (position := _position(line, name)) is None:
        raise NotFoundError(f"{line.branch or 'the branch'} has no commit {name!r} in its stored history")
    return position


def place_of(timeline: Timeline, name: str) -> Place | None:
    """Of a commit, or of a branch's tip."""
    if name in timeline.branches and (line := timeline.line(name)).commits:
        return Place(line, len(line.commits) - 1)
    for line in map(timeline.line, timeline.branches):
        if (position := _position(line, name)) is not None:
            return Place(line, position)
    return None


def _position(line: Line, name: str) -> int | None:
    start = as_hash(name)
    if start in line.positions:
        return line.positions[start]
    found = [at for at, commit in enumerate(line.commits) if commit.sha.startswith(start)] if start else []
    if len(found) > 1:
        raise InvalidError(f"{len(found)} commits start with {start}; give more of the hash")
    return found[0] if found else None


def span_of(line: Line, first: str | None = None, last: str | None = None, count: int | None = None) -> range:
    """From one commit to another, or `count` up to the last. By default, all that was measured."""
    measured_from = next(iter(line.runs_at), 0)
    end = position_on(line, last) if last else len(line.commits) - 1
    start = position_on(line, first) if first else max(measured_from, end + 1 - count if count else 0)
    return range(min(start, end), max(start, end) + 1) if line.commits else range(0)


def recent(line: Line) -> range:
    return span_of(line, count=RECENT_COMMITS)


def around(line: Line, first: int, last: int, reach: int) -> range:
    whole = span_of(line)
    return range(max(min(whole.start, first), first - reach), min(whole.stop, last + reach + 1))
