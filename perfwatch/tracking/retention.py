"""Lets go of old bulk: raw samples, traces, logs, sent messages and unused mirrors."""

import logging
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from perfwatch.settings import Settings
from perfwatch.store import expiring, thinning, traces
from perfwatch.store.database import Database
from perfwatch.store.projects import StoredProject, all_projects, find_project, lock_project
from perfwatch.tracking.fleet.mirror import remove_mirrors

EVERY_SECONDS = 600
RUNS_A_TURN = 50  # of each project, so that a backlog is worked off with pauses
RECORDS_KEPT = timedelta(days=90)
MIRRORS_KEPT = timedelta(days=30)
_logger = logging.getLogger(__name__)


@dataclass
class Pruner:
    database: Database
    settings: Settings
    _finished_at: float = -math.inf

    def look(self) -> None:
        if time.monotonic() - self._finished_at >= EVERY_SECONDS and not prune_all(
            self.database, self.settings, datetime.now(UTC)
        ):
            self._finished_at = time.monotonic()


def prune_all(database: Database, settings: Settings, now: datetime) -> bool:
    """One turn, in short transactions. True if more may be due."""
    with database.reading() as connection:
        projects = all_projects(connection)
    has_more = False
    for project in projects:
        _prune_traces(database, project, now)
        has_more |= _thin(database, project, now) == RUNS_A_TURN
    for forget in (expiring.forget_logs, expiring.forget_messages):
        with database.writing() as connection:
            has_more |= forget(connection, now - RECORDS_KEPT) == expiring.BATCH_ROWS
    remove_mirrors(
        settings, now - MIRRORS_KEPT, filter(None, (each.settings.repository for each in projects))
    )
    return has_more


def _prune_traces(database: Database, project: StoredProject, now: datetime) -> None:
    with database.reading() as connection:
        if not traces.past_keeping(connection, project, now):
            return
    with database.writing() as connection:
        lock_project(connection, project.name)
        traces.prune(connection, find_project(connection, project.name), now)


def _thin(database: Database, project: StoredProject, now: datetime) -> int:
    """Returns how many runs it dealt with."""
    if project.settings.sample_days is None:
        return 0
    before = now - timedelta(days=project.settings.sample_days)
    with database.snapshot() as connection:
        if not (due := thinning.oldest_due(connection, project.id, before, RUNS_A_TURN)):
            return 0
        kept = thinning.commits_in_evidence(connection, project.id)
    results = 0
    for run in due:
        with database.writing() as connection:
            if thinning.claim(connection, run.id) and run.sha not in kept:
                results += thinning.thin(connection, run.id)
    if results:
        _logger.info("thinned old samples", extra={"project": project.name, "results": results})
    return len(due)
