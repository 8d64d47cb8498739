"""Takes jobs back from agents that have gone quiet, and gives up on those that no agent takes."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from perfwatch.errors import StorageError
from perfwatch.report.fleet import job_notice
from perfwatch.settings import Settings
from perfwatch.store import jobs, leases, outbox, remotes
from perfwatch.store.database import Database
from perfwatch.store.projects import all_projects, find_project, lock_project
from perfwatch.tracking.fleet.ending import cancel, lose

LONGEST_WAIT = timedelta(days=2)  # outlasts a day's spent budget
_logger = logging.getLogger(__name__)


@dataclass
class Reaper:
    database: Database
    settings: Settings
    _listening_since: float | None = None

    def look(self) -> None:
        """No agent could be heard while the service or its database was down, so they get time to call."""
        try:
            self._listening_since = self._listening_since or time.monotonic()
            if time.monotonic() - self._listening_since < self.settings.lease_seconds / 2:
                self.database.check()
            else:
                reap(self.database, datetime.now(UTC))
        except StorageError:
            self._listening_since = None
            raise


def reap(database: Database, now: datetime) -> None:
    with database.reading() as connection:
        lost = leases.expired(connection, now)
        untaken = jobs.waiting_since_before(connection, now - LONGEST_WAIT)
        names = {project.id: project.name for project in all_projects(connection)} if untaken else {}
    for name, job_id in lost:
        _expire(database, name, job_id, now)
    for job in untaken:
        _give_up(database, names[job.project_id], job.id)


def _expire(database: Database, name: str, job_id: int, now: datetime) -> None:
    with database.writing() as connection:
        job = jobs.find(connection, lock_project(connection, name), job_id, lock=True)
        lease = leases.latest(connection, job.id)
        if lease and lease.outcome is None and lease.expires_at < now:
            _logger.warning("an agent went quiet", extra={"project": name, "job": job.id})
            lose(connection, find_project(connection, name), job, lease)


def _give_up(database: Database, name: str, job_id: int) -> None:
    with database.writing() as connection:
        job = jobs.find(connection, lock_project(connection, name), job_id, lock=True)
        if job.state == "queued":
            job = cancel(connection, job, f"no agent took it in {LONGEST_WAIT.days} days")
            if job.priority == "push":
                remotes.change(connection, job.project_id, digest=None)  # so that it is queued anew
                outbox.post(connection, job.project_id, *job_notice(name, job.shown()))
