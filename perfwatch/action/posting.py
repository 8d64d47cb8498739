"""Keeps one job's section in the comment that all of a pull request's jobs share.

GitHub has no compare-and-swap, so a job writes, waits out any other job's write, and looks again.
"""

import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from perfwatch.github.api import Api
from perfwatch.github.client import GitHubError
from perfwatch.github.resources import Comment
from perfwatch.report.pull.markers import Section, sections_in
from perfwatch.report.pull.sections import MARKER, compose

MOST_ROUNDS = 20
SHORTEST_PAUSE = 2.0  # longer than another job takes from its reading to its writing


@dataclass
class SharedComment:
    api: Api
    number: int
    sleep: Callable[[float], None] = time.sleep
    # Every section seen so far, so that one which another job's write has lost is put back.
    _known: dict[str, Section] = field(default_factory=dict)

    def post(self, own: Section, *, unless_ended: bool = False) -> bool:
        """False if a newer push or run has taken its place. `unless_ended` leaves this run's result there."""
        has_written = False
        for attempt in range(MOST_ROUNDS):
            started = time.monotonic()
            comments = self.api.own_comments(self.number, MARKER)
            found = [section for comment in comments for section in sections_in(comment.body)]
            current = [section for section in found if section.head == own.head]
            if (not has_written or current != found) and self.api.pull(self.number).head.sha != own.head:
                return False
            self._learn(current)
            rival = self._known.get(own.name, own)
            if rival.order > own.order:
                return False
            if not (unless_ended and _recency(rival) >= _recency(own)):
                self._known[own.name] = own
            is_whole = len(comments) == 1 and _digest(found) == _digest(self._known.values())
            if is_whole and (has_written or unless_ended):
                return True
            self._write(comments)
            has_written = True
            # Where GitHub is slow it is so for the others too. A crowd spreads out further each round.
            pause = max(SHORTEST_PAUSE, 2 * min(time.monotonic() - started, 5 * SHORTEST_PAUSE))
            self.sleep(pause + random.uniform(0, SHORTEST_PAUSE * (attempt + 1) / 2))
        raise GitHubError(f"other jobs overwrote it {MOST_ROUNDS} times")

    def _learn(self, sections: Iterable[Section]) -> None:
        for section in sections:
            if _recency(section) >= _recency(self._known.get(section.name, section)):
                self._known[section.name] = section

    def _write(self, comments: list[Comment]) -> None:
        """Jobs that start together may each have made one. The oldest takes in the others."""
        body = compose(self._known.values())
        if not comments:
            self.api.create_comment(self.number, MARKER, body)
        elif self.api.edit_comment(comments[0].id, body):
            for duplicate in comments[1:]:
                self.api.delete_comment(duplicate.id)


def _recency(section: Section) -> tuple[tuple[int, int], bool, bool]:
    return section.order, section.standing != "pending", section.is_profiled


def _digest(sections: Iterable[Section]) -> set[object]:
    """Without their text, which a full comment shortens."""
    return {(section.name, section.head, section.standing, _recency(section)) for section in sections}
