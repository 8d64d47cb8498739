"""Finds new commits by asking each project's git remote, so that any host will do."""

import logging
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from perfwatch.errors import PerfwatchError, StorageError
from perfwatch.model.fields import LONGEST_NAME, storable
from perfwatch.model.investigation import GraphCommit
from perfwatch.report.fleet import remote_notice
from perfwatch.settings import Settings
from perfwatch.store import outbox, remotes
from perfwatch.store.database import Connection, Database
from perfwatch.store.interning import digest_of
from perfwatch.store.projects import StoredProject, find_project, lock_project
from perfwatch.store.remotes import Remote
from perfwatch.tracking.fleet.mirror import mirror_of
from perfwatch.tracking.fleet.planning import plan
from perfwatch.tracking.fleet.roster import push_testbeds
from perfwatch.tracking.timeline import is_named

LOOKS_AT_ONCE = 8
DORMANT_AFTER = timedelta(days=30)  # a release branch this quiet is not measured
TELL_AFTER = timedelta(hours=1)
_logger = logging.getLogger(__name__)


@dataclass
class Watcher:
    database: Database
    settings: Settings
    _looks: dict[str, threading.Thread] = field(default_factory=dict)

    def look(self) -> None:
        """Each in a thread, so that one slow host holds up no other project."""
        self._looks = {name: thread for name, thread in self._looks.items() if thread.is_alive()}
        with self.database.reading() as connection:
            due = remotes.due(connection, datetime.now(UTC) - timedelta(seconds=self.settings.poll_seconds))
        for name in due:
            if name not in self._looks and len(self._looks) < LOOKS_AT_ONCE:
                self._looks[name] = threading.Thread(target=self._look_at, args=(name,), daemon=True)
                self._looks[name].start()

    def _look_at(self, name: str) -> None:
        try:
            look_at(self.database, self.settings, name, datetime.now(UTC))
        except Exception as error:
            _logger.error("could not watch %r: %s", name, error, exc_info=not isinstance(error, StorageError))


@dataclass(frozen=True)
class _Sight:
    head: str | None
    digest: bytes
    chains: dict[str, dict[str, GraphCommit]] | None  # None if nothing has changed


def look_at(database: Database, settings: Settings, name: str, now: datetime) -> None:
    """Holds no transaction while git runs."""
    with database.writing() as connection:
        project = find_project(connection, name)
        if not remotes.start_look(
            connection, project.id, now - timedelta(seconds=settings.poll_seconds), now
        ):
            return
        remote, testbeds = remotes.find(connection, project.id), push_testbeds(connection, project, now)
    assert remote is not None
    sight: _Sight | Exception
    try:
        sight = _see(project, remote, testbeds, settings, now)
    except (PerfwatchError, OSError) as error:
        sight = error
    with database.writing() as connection:
        remote = remotes.find(connection, lock_project(connection, name))
        assert remote is not None
        if remote.looked_at and remote.looked_at > now:  # a later look was quicker
            return
        if isinstance(sight, Exception):
            _note_failure(connection, project, remote, storable(str(sight)), now)
            return
        if sight.chains is not None:
            plan(connection, project, sight.chains, testbeds, now)
        seen = {"head": sight.head, "digest": sight.digest, "error": None, "failing_since": None}
        remotes.change(connection, project.id, looked_at=now, **seen)


def _see(
    project: StoredProject, remote: Remote, testbeds: list[str], settings: Settings, now: datetime
) -> _Sight:
    chosen = project.settings
    if chosen.repository is None:
        return _Sight(None, b"", None if remote.digest == b"" else {})
    with mirror_of(chosen.repository, settings) as mirror:
        head, tips = mirror.tips()
        default = chosen.default_branch or head or project.default_branch
        if not tips:
            raise PerfwatchError("the remote has no commits")
        if default not in tips:
            raise PerfwatchError(
                f"the remote has no branch {default or 'that its HEAD names'}; "
                "`perfwatch project set --default-branch` says which to measure"
            )
        watched = {
            branch: tips[branch]
            for branch in sorted(tips, key=lambda branch: branch != default)
            if branch == default or any(is_named(branch, pattern) for pattern in chosen.release_branches)
        }
        head = head and storable(head, LONGEST_NAME)
        digest = digest_of([watched, testbeds, chosen.backfill])
        if digest == remote.digest:
            return _Sight(head, digest, None)
        mirror.obtain(*watched.values())
        chains = {branch: mirror.chain(tip) for branch, tip in watched.items()}
    lively = {
        storable(branch, LONGEST_NAME): chain
        for branch, chain in chains.items()
        if branch == default or now - (chain[watched[branch]].time or now) < DORMANT_AFTER
    }
    return _Sight(head, digest, lively)


def _note_failure(
    connection: Connection, project: StoredProject, remote: Remote, error: str, now: datetime
) -> None:
    since = remote.failing_since or now
    remotes.change(connection, project.id, looked_at=now, error=error, failing_since=since)
    if (remote.looked_at or now) - since < TELL_AFTER <= now - since:
        outbox.post(connection, project.id, *remote_notice(project.name, error))
