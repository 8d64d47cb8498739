"""The service's background work. All that it must remember is in the database, so any replica may do it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from perfwatch.errors import StorageError
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.tracking.delivery import deliver_next
from perfwatch.tracking.fleet.investigating import Investigator
from perfwatch.tracking.fleet.reaping import Reaper
from perfwatch.tracking.fleet.watching import Watcher
from perfwatch.tracking.pulls.access import GitHub
from perfwatch.tracking.pulls.liaison import Liaison
from perfwatch.tracking.retention import Pruner
from perfwatch.tracking.watch.analyst import Analyst

POLL_SECONDS = 0.5
_logger = logging.getLogger(__name__)


@contextmanager
def working(database: Database, settings: Settings, github: GitHub) -> Iterator[None]:
    """Work that the end cuts short is done again at the next start."""
    stop = threading.Event()

    def drain(take_next: Callable[[], bool]) -> None:
        while not stop.is_set() and take_next():
            pass

    analyst, watcher = Analyst(database), Watcher(database, settings)
    investigator, reaper = Investigator(database, settings), Reaper(database, settings)
    works: list[Callable[[], None]] = [analyst.look, watcher.look, investigator.look, reaper.look]
    works += [Pruner(database, settings).look, partial(drain, partial(deliver_next, database))]
    if github.has_credentials:
        liaison = Liaison(database, settings, github)
        works += [liaison.look_at_links, partial(drain, liaison.visit_next)]
    for work in works:
        threading.Thread(target=_repeat, args=(work, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _repeat(work: Callable[[], None], stop: threading.Event) -> None:
    logged = None
    while not stop.wait(POLL_SECONDS):
        try:
            work()
            logged = None
        except Exception as error:
            if str(error) != logged:  # an outage is logged once, and not twice a second
                _logger.error("%s", error, exc_info=not isinstance(error, StorageError))
            logged = str(error)
