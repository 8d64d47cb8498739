"""The order of a branch's commits: by first parent, and by date only where no chain is known."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple


class Sighting(NamedTuple):
    """The first run that put a commit on the branch."""

    arrival: int
    measured_at: datetime
    named: bool  # False if the run named no branch, and is only presumed to be on this one


class _Line(NamedTuple):
    """From a commit down to the tip that it leads to."""

    start: str
    tip: Sighting
    named: bool
    oldest: datetime | None
    newest: datetime | None


def branch_order(
    sightings: Mapping[str, Sighting],
    parents: Mapping[str, str | None],
    dates: Mapping[str, datetime | None],
) -> list[str]:
    """Oldest first, with the unmeasured ancestors, and without what a force push left behind."""
    children: dict[str | None, list[str]] = defaultdict(list)
    reached: set[str] = set()
    for start in sightings:
        sha: str | None = start
        while sha is not None and sha not in reached:
            reached.add(sha)
            children[parents[sha]].append(sha)
            sha = parents[sha]

    parents_first = list(children[None])
    for commit in parents_first:
        parents_first.extend(children[commit])
    lines: dict[str, _Line] = {}
    following: dict[str, str] = {}
    for commit in reversed(parents_first):
        seen, known = sightings.get(commit), [dates[commit]]
        named = seen is not None and seen.named
        if children[commit]:
            below = _surviving([lines.pop(child) for child in children[commit]])
            following[commit], tip, named = below.start, below.tip, named or below.named
            known += [below.oldest, below.newest]
        else:
            tip = sightings[commit]
        dated = list(filter(None, known))
        lines[commit] = _Line(commit, tip, named, min(dated, default=None), max(dated, default=None))

    chains = [_dated_chain(line, following, dates) for line in lines.values()]
    return [commit for *_, commit in heapq.merge(*chains)]


def _surviving(rivals: Sequence[_Line]) -> _Line:
    """The line heard of last, unless its dates show it to be a late result from before the rewrite."""
    candidates = [line for line in rivals if line.named] or rivals
    survivor, *later = sorted(candidates, key=lambda line: line.tip.arrival)
    for line in later:
        if not (line.newest and survivor.oldest and line.newest < survivor.oldest):
            survivor = line
    return survivor


def _dated_chain(
    line: _Line, following: Mapping[str, str], dates: Mapping[str, datetime | None]
) -> list[tuple[datetime, int, str]]:
    """No commit is dated after its child, so that merging chains by date keeps each one's order."""
    chain = [line.start]
    while chain[-1] in following:
        chain.append(following[chain[-1]])
    date = line.newest or line.tip.measured_at
    dated = []
    for commit in reversed(chain):
        date = min(date, dates[commit] or date)
        dated.append((date, line.tip.arrival, commit))
    return dated[::-1]
