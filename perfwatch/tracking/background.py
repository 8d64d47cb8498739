"""The service's background work. All that it must remember is in the database, so any replica may do it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from perfwatch.errors import StorageError
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.tracking.clone import FETCH_SECONDS
from perfwatch.tracking.delivery import SEND_SECONDS, deliver_next
from perfwatch.tracking.fleet.investigating import Investigator
from perfwatch.tracking.fleet.reaping import Reaper
from perfwatch.tracking.fleet.watching import Watcher
from perfwatch.tracking.logs.lines import noting
from perfwatch.tracking.pulls.access import GitHub
from perfwatch.tracking.pulls.liaison import Liaison
from perfwatch.tracking.retention import Pruner
from perfwatch.tracking.watch.analyst import Analyst
from perfwatch.tracking.yielding import RightOfWay

POLL_SECONDS = 0.5
STUCK_SECONDS = 2 * FETCH_SECONDS  # the longest step that is allowed
STOPPING_SECONDS = SEND_SECONDS + 1  # so that a message that has been sent is not sent again
_logger = logging.getLogger(__name__)

Turn = Callable[[], bool | None]  # true if the next should follow at once


class Worker(threading.Thread):
    def __init__(self, name: str, turn: Turn, stop: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self._turn, self._stopping = turn, stop
        self._turned_at = time.monotonic()
        self.succeeded_at = 0.0  # as a Unix time
        self.failures = 0

    @property
    def trouble(self) -> str | None:
        """What only a restart can mend. A turn that fails is simply taken again."""
        if not self.is_alive():
            return "dead"
        return "stuck" if time.monotonic() - self._turned_at > STUCK_SECONDS else None

    def run(self) -> None:
        with noting(worker=self.name):
            self._take_turns()

    def _take_turns(self) -> None:
        logged, has_more = None, False
        while not self._stopping.wait(0 if has_more else POLL_SECONDS):
            self._turned_at = time.monotonic()
            try:
                has_more = bool(self._turn())
            except Exception as error:
                if str(error) != logged:  # an outage is logged once, and not twice a second
                    _logger.error("%s", error, exc_info=not isinstance(error, StorageError))
                logged, has_more = str(error), False
                self.failures += 1
            else:
                if logged is not None:
                    _logger.info("working again")
                logged, self.succeeded_at = None, time.time()


def turns_of_service(
    database: Database, settings: Settings, github: GitHub, requests: RightOfWay
) -> dict[str, Turn]:
    turns: dict[str, Turn] = {
        "analysis": Analyst(database, requests).look,
        "remotes": Watcher(database, settings).look,
        "investigations": Investigator(database, settings).look,
        "leases": Reaper(database, settings).look,
        "retention": Pruner(database, settings).look,
        "notifications": partial(deliver_next, database),
    }
    if github.has_credentials:
        liaison = Liaison(database, settings, github)
        turns |= {"github": liaison.look_at_links, "pull_requests": liaison.visit_next}
    return turns


@contextmanager
def working(turns: dict[str, Turn]) -> Iterator[list[Worker]]:
    """At the end, turns get a while to finish. One that is cut short is taken again at the next start."""
    stop = threading.Event()
    workers = [Worker(name, turn, stop) for name, turn in turns.items()]
    for worker in workers:
        worker.start()
    try:
        yield workers
    finally:
        stop.set()
        deadline = time.monotonic() + STOPPING_SECONDS
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
