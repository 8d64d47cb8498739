"""Attempts at jobs, each held by one agent for as long as it is heard from."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, insert, select, update

from perfwatch.model.job import Attempt, Outcome, Use
from perfwatch.model.run import Testbed
from perfwatch.store.jobs import IS_PROFILE
from perfwatch.store.tables import agents, jobs, leases, projects


@dataclass(frozen=True)
class Lease:
    id: int
    job_id: int
    agent_id: int
    testbed: Testbed
    devices: list[str]
    started_at: datetime
    expires_at: datetime
    outcome: Outcome | None


class Spending(NamedTuple):
    started_at: datetime
    testbed: Testbed
    purpose: Use
    seconds: float
    gpu_seconds: float
    joules: float | None


_COLUMNS = [leases.c[name] for name in Lease.__dataclass_fields__]


def _stored(row: Any) -> Lease:
    return Lease(**{**row._mapping, "testbed": Testbed(**row.testbed)})


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def add(
    connection: Connection,
    key: str,
    job_id: int,
    agent_id: int,
    testbed: Testbed,
    devices: list[str],
    now: datetime,
    expires_at: datetime,
) -> Lease:
    new = insert(leases).values(
        job_id=job_id,
        agent_id=agent_id,
        digest=_digest(key),
        testbed=testbed.model_dump(exclude_defaults=True),
        devices=devices,
        started_at=now,
        expires_at=expires_at,
        seconds=0,
        gpu_seconds=0,
        log="",
    )
    return _stored(connection.execute(new.returning(*_COLUMNS)).one())


def with_key(connection: Connection, key: str) -> Lease | None:
    row = connection.execute(select(*_COLUMNS).where(leases.c.digest == _digest(key))).first()
    return None if row is None else _stored(row)


def latest(connection: Connection, job_id: int) -> Lease | None:
    query = select(*_COLUMNS).where(leases.c.job_id == job_id).order_by(leases.c.id.desc()).limit(1)
    row = connection.execute(query).first()
    return None if row is None else _stored(row)


def count(connection: Connection, job_id: int) -> int:
    return connection.execute(select(func.count()).where(leases.c.job_id == job_id)).scalar_one()


def change(connection: Connection, lease: Lease, **values: Any) -> None:
    if "seconds" in values:
        values["gpu_seconds"] = values["seconds"] * len(lease.devices)
    connection.execute(update(leases).where(leases.c.id == lease.id).values(values))


def expired(connection: Connection, now: datetime) -> list[tuple[str, int]]:
    """The project's name and the job, for each."""
    query = (
        select(projects.c.name, jobs.c.id)
        .select_from(jobs.join(leases).join(projects, projects.c.id == jobs.c.project_id))
        .where(jobs.c.state == "running", leases.c.outcome.is_(None), leases.c.expires_at < now)
    )
    return [(name, job_id) for name, job_id in connection.execute(query)]


def jobs_by_agent(connection: Connection, project_id: int) -> dict[int, int]:
    query = select(leases.c.agent_id, jobs.c.id).select_from(jobs.join(leases))
    held = query.where(jobs.c.project_id == project_id, jobs.c.state == "running", leases.c.outcome.is_(None))
    return dict(connection.execute(held).all())


def devices_out(connection: Connection) -> set[str]:
    """Those of every running job, in any project."""
    query = select(leases.c.devices).select_from(jobs.join(leases))
    held = query.where(jobs.c.state == "running", leases.c.outcome.is_(None))
    return {device for devices in connection.scalars(held) for device in devices}


def attempts_at(connection: Connection, job_id: int) -> list[Attempt]:
    query = select(leases, agents.c.name.label("agent")).join(agents).where(leases.c.job_id == job_id)
    return [Attempt(**row) for row in connection.execute(query.order_by(leases.c.id)).mappings()]


def automatic_gpu_seconds(connection: Connection, project_id: int, since: datetime) -> float:
    query = select(func.coalesce(func.sum(leases.c.gpu_seconds), 0)).select_from(leases.join(jobs))
    ours = query.where(jobs.c.project_id == project_id, jobs.c.priority != "pull_request")
    return float(connection.execute(ours.where(leases.c.started_at >= since)).scalar_one())


def spending(connection: Connection, project_id: int, since: datetime) -> Iterator[Spending]:
    purpose = case((IS_PROFILE, "profile"), else_=jobs.c.work["purpose"].as_string())
    query = (
        select(leases.c.started_at, leases.c.testbed, purpose)
        .add_columns(leases.c.seconds, leases.c.gpu_seconds, leases.c.joules)
        .select_from(leases.join(jobs))
        .where(jobs.c.project_id == project_id, leases.c.started_at >= since)
    )
    for started_at, testbed, *rest in connection.execute(query):
        yield Spending(started_at, Testbed(**testbed), *rest)
