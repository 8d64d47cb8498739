"""Lets requests go before analysis. Threads share one core in Python, so each would take twice as long."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

MOST_SAVED_SECONDS = 0.2


class RightOfWay:
    """Any thread may take it, and one gives way."""

    def __init__(self) -> None:
        self._takers, self._changed = 0, threading.Condition()
        self._saved, self._resumed = 0.0, time.monotonic()

    @contextmanager
    def taken(self) -> Iterator[None]:
        with self._changed:
            self._takers += 1
        try:
            yield
        finally:
            with self._changed:
                self._takers -= 1
                self._changed.notify()

    def give_way(self) -> None:
        """In all for no longer than the caller has worked, so that a busy service still analyses."""
        paused = time.monotonic()
        allowed = min(self._saved + paused - self._resumed, MOST_SAVED_SECONDS)
        with self._changed:
            self._changed.wait_for(lambda: not self._takers, allowed)
        self._resumed = time.monotonic()
        self._saved = allowed - (self._resumed - paused)
