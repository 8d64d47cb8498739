"""The service's background work. All that it must remember is in the database, so any replica may do it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from perfwatch.errors import StorageError
from perfwatch.store.analyses import progress_of
from perfwatch.store.database import Connection, Database
from perfwatch.store.projects import StoredProject, all_projects
from perfwatch.tracking.delivery import deliver_next
from perfwatch.tracking.watch.analysing import analyse

POLL_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 10  # for uploads to pause
RETRY_SECONDS = 30
SILENCE_CHECK = timedelta(hours=1)
_logger = logging.getLogger(__name__)


@dataclass
class Analyst:
    database: Database
    _revisions: dict[str, int] = field(default_factory=dict)
    _waiting_since: dict[str, float] = field(default_factory=dict)
    _resting_until: dict[str, float] = field(default_factory=dict)

    def look(self) -> None:
        with self.database.reading() as connection:
            due = [project.name for project in all_projects(connection) if self._is_due(connection, project)]
        for name in due:
            try:
                analyse(self.database, name)
            except Exception as error:  # one project's trouble must not stop the others' alerts
                _logger.error(
                    "could not analyse %r: %s", name, error, exc_info=not isinstance(error, StorageError)
                )
                self._resting_until[name] = time.monotonic() + RETRY_SECONDS
            self._waiting_since.pop(name, None)

    def _is_due(self, connection: Connection, project: StoredProject) -> bool:
        now, name = time.monotonic(), project.name
        if now < self._resting_until.get(name, now):
            return False
        if project.analysed_revision >= project.revision:
            self._waiting_since.pop(name, None)
            progress = progress_of(connection, project.id) if project.settings.silent_days else None
            return progress is not None and datetime.now(UTC) - progress.finished_at > SILENCE_CHECK
        # A burst of uploads is analysed once, when it ends.
        paused, self._revisions[name] = self._revisions.get(name) == project.revision, project.revision
        return paused or now - self._waiting_since.setdefault(name, now) > LONGEST_WAIT_SECONDS


@contextmanager
def watching(database: Database) -> Iterator[None]:
    """Analyses and notifies meanwhile. Work that the end cuts short is done again at the next start."""
    stop = threading.Event()

    def deliver() -> None:
        while not stop.is_set() and deliver_next(database):
            pass

    for work in (Analyst(database).look, deliver):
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
