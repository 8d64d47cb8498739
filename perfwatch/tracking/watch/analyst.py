"""When the service analyses each project."""

import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from perfwatch.errors import StorageError
from perfwatch.store.analyses import progress_of
from perfwatch.store.database import Connection, Database
from perfwatch.store.projects import StoredProject, all_projects
from perfwatch.tracking.watch.analysing import analyse
from perfwatch.tracking.yielding import RightOfWay

LONGEST_WAIT_SECONDS = 10  # for uploads to pause
RETRY_SECONDS = 30
SILENCE_CHECK = timedelta(hours=1)
_logger = logging.getLogger(__name__)


@dataclass
class Analyst:
    database: Database
    requests: RightOfWay = field(default_factory=RightOfWay)
    _revisions: dict[str, int] = field(default_factory=dict)
    _waiting_since: dict[str, float] = field(default_factory=dict)
    _resting_until: dict[str, float] = field(default_factory=dict)

    def look(self) -> None:
        with self.database.reading() as connection:
            due = [project.name for project in all_projects(connection) if self._is_due(connection, project)]
        for name in due:
            try:
                started = time.monotonic()
                cases = analyse(self.database, name, pause=self.requests.give_way)
                ms = round(1000 * (time.monotonic() - started))
                _logger.info("analysed", extra={"project": name, "cases": cases, "ms": ms})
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
