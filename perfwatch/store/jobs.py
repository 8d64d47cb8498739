"""The queue. Whoever locks both a project and a job locks the project first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, false, func, insert, or_, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.job import Job, JobState, Priority, Work
from perfwatch.store.bulk import batches
from perfwatch.store.tables import jobs

UNFINISHED = ("queued", "running")
# A job is overtaken only by more urgent ones that arrive within this time of it, so none starves.
HANDICAPS: dict[Priority, timedelta] = {
    "pull_request": timedelta(0),
    "confirmation": timedelta(hours=1),
    "push": timedelta(hours=2),
    "backfill": timedelta(hours=12),
}
PROFILE_HANDICAP = timedelta(hours=6)  # of a branch's: behind all that can raise an alert, but for backfill
IS_PROFILE = jobs.c.work["explain"].as_string().is_not(None)
_IS_BRANCH_PROFILE = IS_PROFILE & (jobs.c.priority != "pull_request")


@dataclass(frozen=True)
class StoredJob:
    id: int
    project_id: int
    state: JobState
    priority: Priority
    ready_at: datetime
    testbed: str | None
    head: str
    key: str | None
    investigation_id: int | None
    work: Work
    failures: int
    reason: str | None
    result: str | None
    created_at: datetime

    def shown(self) -> Job:
        work = self.work
        return Job(
            **vars(self),
            purpose=work.purpose,
            base=work.base,
            branch=work.head.branch,
            fork=work.fork,
            explain=work.explain,
            investigation=self.investigation_id,
        )


@dataclass(frozen=True)
class Appetite:
    """Which jobs an agent may be given."""

    testbed: str | None  # None stands for every one
    branches: bool
    pull_requests: bool
    forks: bool
    parts: tuple[str, ...] = ()  # the testbeds that fewer of its cards make
    only_parts: bool = False  # it lacks the cards for its own testbed, which a job for any is given too


def _stored(row: Any) -> StoredJob:
    fields = {name: getattr(row, name) for name in StoredJob.__dataclass_fields__}
    fields["work"] = Work(**row.work)
    return StoredJob(**fields)


def _all(connection: Connection, query: Select[Any]) -> list[StoredJob]:
    return list(map(_stored, connection.execute(query)))


def place(priority: Priority, ready_at: datetime, is_profile: bool = False) -> dict[str, Any]:
    """The columns that order the queue."""
    handicap = PROFILE_HANDICAP if is_profile and priority != "pull_request" else HANDICAPS[priority]
    return {"priority": priority, "ready_at": ready_at, "turn": ready_at + handicap}


def add(
    connection: Connection,
    project_id: int,
    work: Work,
    priority: Priority,
    testbed: str | None,
    now: datetime,
    *,
    ready_at: datetime | None = None,
    key: str | None = None,
    investigation_id: int | None = None,
) -> StoredJob:
    new = insert(jobs).values(
        project_id=project_id,
        state="queued",
        testbed=testbed,
        head=work.head.sha,
        fork=work.fork,
        key=key,
        investigation_id=investigation_id,
        work=work.model_dump(mode="json", exclude_defaults=True),
        failures=0,
        created_at=now,
        **place(priority, ready_at or now, bool(work.explain)),
    )
    return _stored(connection.execute(new.returning(jobs)).one())


def change(connection: Connection, job_id: int, **values: Any) -> StoredJob:
    return _stored(
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(values).returning(jobs)).one()
    )


def find(connection: Connection, project_id: int, job_id: int, *, lock: bool = False) -> StoredJob:
    query = select(jobs).where(jobs.c.project_id == project_id, jobs.c.id == job_id)
    found = _all(connection, query.with_for_update() if lock else query)
    if not found:
        raise NotFoundError(f"there is no job {job_id}")
    return found[0]


def _suiting(project_id: int, appetite: Appetite) -> list[ColumnElement[bool]]:
    is_pull_request = jobs.c.priority == "pull_request"
    kinds = [
        (appetite.branches, ~is_pull_request),
        (appetite.pull_requests, is_pull_request & ~jobs.c.fork),
        (appetite.forks, is_pull_request & jobs.c.fork),
    ]
    wanted = [jobs.c.project_id == project_id, or_(false(), *(kind for taken, kind in kinds if taken))]
    if appetite.testbed is not None:
        whole = jobs.c.testbed.is_(None) | (jobs.c.testbed == appetite.testbed)
        wanted.append(jobs.c.testbed.in_(appetite.parts) | (false() if appetite.only_parts else whole))
    return wanted


def claim(
    connection: Connection,
    project_id: int,
    appetite: Appetite,
    now: datetime,
    profiles_ready_by: datetime | None = None,
) -> StoredJob | None:
    """Starts the first job that nobody else is starting, without waiting for them."""
    ready = select(jobs.c.id).where(jobs.c.state == "queued", jobs.c.ready_at <= now)
    if profiles_ready_by:
        ready = ready.where(~_IS_BRANCH_PROFILE | (jobs.c.ready_at <= profiles_ready_by))
    first = ready.where(*_suiting(project_id, appetite)).order_by(jobs.c.turn, jobs.c.id).limit(1)
    claimed = update(jobs).where(jobs.c.id == first.with_for_update(skip_locked=True).scalar_subquery())
    row = connection.execute(claimed.values(state="running", reason=None).returning(jobs)).first()
    return None if row is None else _stored(row)


def count(
    connection: Connection,
    project_id: int,
    appetite: Appetite,
    state: JobState,
    ready_by: datetime | None = None,
) -> int:
    query = select(func.count()).where(jobs.c.state == state, *_suiting(project_id, appetite))
    return connection.execute(query.where(jobs.c.ready_at <= ready_by) if ready_by else query).scalar_one()


def newest_waiting(connection: Connection, project_id: int, appetite: Appetite, now: datetime) -> int | None:
    query = select(func.max(jobs.c.id)).where(jobs.c.state == "queued", jobs.c.ready_at <= now)
    newest: int | None = connection.scalar(query.where(*_suiting(project_id, appetite)))
    return newest


def lock_unfinished(connection: Connection, project_id: int) -> list[StoredJob]:
    query = select(jobs).where(jobs.c.project_id == project_id, jobs.c.state.in_(UNFINISHED))
    return _all(connection, query.order_by(jobs.c.id).with_for_update())


def lock_keyed(connection: Connection, project_id: int, key: str) -> list[StoredJob]:
    query = select(jobs).where(
        jobs.c.project_id == project_id, jobs.c.state.in_(UNFINISHED), jobs.c.key == key
    )
    return _all(connection, query.with_for_update())


def waiting_since_before(connection: Connection, moment: datetime) -> list[StoredJob]:
    return _all(connection, select(jobs).where(jobs.c.state == "queued", jobs.c.ready_at < moment))


def attempted(connection: Connection, project_id: int, shas: Sequence[str]) -> set[tuple[str, str]]:
    """The testbeds and commits that have a job for history. A cancelled one may be queued anew."""
    query = select(jobs.c.testbed, jobs.c.head).where(
        jobs.c.project_id == project_id,
        jobs.c.priority.in_(("push", "backfill")),
        jobs.c.state != "cancelled",
    )
    return {
        (row.testbed, row.head)
        for batch in batches(shas)
        for row in connection.execute(query.where(jobs.c.head.in_(batch)))
    }


def of_investigation(connection: Connection, investigation_id: int) -> list[StoredJob]:
    return _all(
        connection, select(jobs).where(jobs.c.investigation_id == investigation_id).order_by(jobs.c.id)
    )


def profiles_of(connection: Connection, project_id: int, heads: Collection[str]) -> list[StoredJob]:
    """Oldest first, and without pull requests'."""
    query = select(jobs).where(jobs.c.project_id == project_id, jobs.c.head.in_(heads), _IS_BRANCH_PROFILE)
    return _all(connection, query.order_by(jobs.c.id))


def last_end_like(connection: Connection, job: StoredJob) -> JobState | None:
    """How the newest other job of its priority and testbed ended, profiles aside."""
    query = select(jobs.c.state).where(
        jobs.c.project_id == job.project_id,
        jobs.c.priority == job.priority,
        jobs.c.testbed == job.testbed,
        jobs.c.state.in_(("done", "failed")),
        jobs.c.id != job.id,
        ~IS_PROFILE,
    )
    state: JobState | None = connection.scalar(query.order_by(jobs.c.id.desc()).limit(1))
    return state


def newest(
    connection: Connection,
    project_id: int,
    state: JobState | None,
    investigation_id: int | None,
    limit: int,
    offset: int,
) -> tuple[list[StoredJob], int]:
    """A page, and how many there are in all."""
    wanted = [jobs.c.project_id == project_id]
    if state:
        wanted.append(jobs.c.state == state)
    if investigation_id:
        wanted.append(jobs.c.investigation_id == investigation_id)
    page = _all(
        connection, select(jobs).where(*wanted).order_by(jobs.c.id.desc()).limit(limit).offset(offset)
    )
    return page, connection.execute(select(func.count()).where(*wanted)).scalar_one()


def counts_by_state(connection: Connection) -> dict[str, int]:
    """Of the unfinished ones, in all projects."""
    query = select(jobs.c.state, func.count()).where(jobs.c.state.in_(UNFINISHED)).group_by(jobs.c.state)
    return dict.fromkeys(UNFINISHED, 0) | dict(connection.execute(query).all())
