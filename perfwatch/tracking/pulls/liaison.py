"""When the service does what for GitHub. Any replica may do any of it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from perfwatch.errors import PerfwatchError, StorageError
from perfwatch.github.client import RateLimitError
from perfwatch.model.fields import storable
from perfwatch.settings import Settings
from perfwatch.store import links, pulls
from perfwatch.store.database import Database
from perfwatch.store.links import StoredLink
from perfwatch.store.projects import find_project
from perfwatch.tracking.pulls.access import GitHub
from perfwatch.tracking.pulls.dispatching import cancel_measured, dispatch_if_needed
from perfwatch.tracking.pulls.merged import trace_alerts
from perfwatch.tracking.pulls.sweeping import sweep
from perfwatch.tracking.pulls.visiting import HOLD, PullVisit

FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(minutes=30)
MOST_FAILURES = 150  # about three days; after that, only news of a pull request brings another try
LINK_RETRY = timedelta(minutes=1)
_logger = logging.getLogger(__name__)


@dataclass
class Liaison:
    database: Database
    settings: Settings
    github: GitHub
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    _seen: dict[int, object] = field(default_factory=dict)
    _unreleased: tuple[pulls.HeldPull, datetime | None, str | None] | None = None
    _resting_until: dict[int, datetime] = field(default_factory=dict)

    def visit_next(self) -> bool:
        """False if no pull request is due."""
        self._let_go()
        self._wake_for_jobs()
        with self.database.reading() as connection:
            if not pulls.any_due(connection, self.clock()):
                return False
        with self.database.writing() as connection:
            held = pulls.claim(connection, self.clock(), self.clock() + HOLD)
            stored = held and links.of_project(connection, held.project_id)
        if not (held and stored):
            return False
        try:
            api = self.github.api(stored.link.repository)
            visit = PullVisit(self.database, api, stored, held, self.settings.public_url, self.clock)
            due_at, problem = visit.perform(), None
        except Exception as error:  # one pull request's trouble must not stop the others
            problem = _logged(f"{stored.link.repository}#{held.number}", error)
            wait = _wait_after(error, min(FIRST_RETRY * 2 ** min(held.failures, 10), LONGEST_RETRY))
            due_at = self.clock() + wait if held.failures < MOST_FAILURES else None
        self._unreleased = held, due_at, problem
        self._let_go()
        return True

    def _let_go(self) -> None:
        """If the database is away, this comes first once it is back, and nobody waits for the hold to end."""
        if self._unreleased:
            with self.database.writing() as connection:
                pulls.release(connection, *self._unreleased)
            self._unreleased = None

    def look_at_links(self) -> None:
        with self.database.reading() as connection:
            linked = links.all_links(connection)
        for stored in linked:
            now = self.clock()
            if now < self._resting_until.get(stored.project_id, now):
                continue
            try:
                self._look_at(stored, now)
            except StorageError:
                raise
            except Exception as error:
                self._resting_until[stored.project_id] = again = now + _wait_after(error, LINK_RETRY)
                problem = _logged(stored.link.repository, error)
                with self.database.writing() as connection:
                    links.change(connection, stored.project_id, error=problem, due_at=again)

    def _look_at(self, stored: StoredLink, now: datetime) -> None:
        api = self.github.api(stored.link.repository)
        if stored.due_at <= now:
            later = now + timedelta(seconds=self.settings.github_poll_seconds)
            with self.database.writing() as connection:
                is_ours = links.change(connection, stored.project_id, {"due_at": stored.due_at}, due_at=later)
            if is_ours:
                sweep(self.database, api, stored, now)
        with self.database.reading() as connection:
            project = find_project(connection, stored.project)
            news = pulls.last_alert_event(connection), pulls.last_explanation(connection, project.id)
            state = project.revision, project.analysed_revision, *news
        if self._seen.get(project.id) != state:
            if stored.link.workflow:
                cancel_measured(self.database, project.name)
            trace_alerts(self.database, api, stored, now)
            self._seen[project.id] = state
        dispatch_if_needed(self.database, api, self.settings, stored, now)

    def _wake_for_jobs(self) -> None:
        with self.database.reading() as connection:
            changed = pulls.changed_jobs(connection)
        for job in changed:
            with self.database.writing() as connection:
                pulls.note_job(connection, job.job_id, job.state)
                pulls.wake(connection, job.project_id, job.number, self.clock())


def _wait_after(error: Exception, usual: timedelta) -> timedelta:
    return timedelta(seconds=error.seconds) if isinstance(error, RateLimitError) else usual


def _logged(subject: str, error: Exception) -> str:
    """Returns what a project's admin may be told."""
    _logger.error("%s: %s", subject, error, exc_info=not isinstance(error, PerfwatchError))
    if isinstance(error, PerfwatchError) and not isinstance(error, StorageError):
        return storable(str(error))
    return "the service failed; its log says why"
