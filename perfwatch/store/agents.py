"""Agents, and what is known of their devices."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, insert, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.agent import Canary, Device, Registration
from perfwatch.store.bulk import batches
from perfwatch.store.interning import insert_if_absent
from perfwatch.store.tables import agents, devices, tokens


@dataclass(frozen=True)
class StoredAgent:
    id: int
    token_id: int
    registration: Registration
    trusted: bool
    seen_at: datetime
    faults: int
    resting_until: datetime | None


class DeviceRecord(Device):
    driver: str | None = None
    ecc_errors: int | None = None
    past: list[Canary] = Field(default=[], description="Its first canaries under this driver.")


def _stored(row: Any) -> StoredAgent:
    fields = {name: getattr(row, name) for name in StoredAgent.__dataclass_fields__}
    fields["registration"] = Registration(**row.registration)
    return StoredAgent(**fields)


def register(
    connection: Connection,
    project_id: int,
    token_id: int,
    registration: Registration,
    trusted: bool,
    now: datetime,
) -> StoredAgent:
    """The caller holds the project's lock."""
    told = {"registration": registration.model_dump(mode="json"), "trusted": trusted, "seen_at": now}
    same = update(agents).where(agents.c.token_id == token_id, agents.c.name == registration.name)
    new = insert(agents).values(project_id=project_id, token_id=token_id, name=registration.name, faults=0)
    row = connection.execute(same.values(told).returning(agents)).first()
    return _stored(row or connection.execute(new.values(told).returning(agents)).one())


def find(connection: Connection, project_id: int, agent_id: int, token_id: int | None = None) -> StoredAgent:
    """With a token, another's agent is as good as absent."""
    row = connection.execute(
        select(agents).where(agents.c.project_id == project_id, agents.c.id == agent_id)
    ).first()
    if row is None or token_id not in (None, row.token_id):
        raise NotFoundError(f"there is no agent {agent_id}")
    return _stored(row)


def change(connection: Connection, agent_id: int, **values: Any) -> None:
    connection.execute(update(agents).where(agents.c.id == agent_id).values(values))


def seen_since(connection: Connection, project_id: int, moment: datetime) -> list[StoredAgent]:
    """By name, and only those whose token still works."""
    query = select(agents).join(tokens, tokens.c.id == agents.c.token_id).order_by(agents.c.name, agents.c.id)
    recent = query.where(agents.c.project_id == project_id, agents.c.seen_at >= moment)
    return list(map(_stored, connection.execute(recent.where(tokens.c.revoked_at.is_(None)))))


def records_of(connection: Connection, project_id: int, ids: Iterable[str]) -> dict[str, DeviceRecord]:
    """A device that was never checked has a blank one."""
    records = {each: DeviceRecord(id=each) for each in ids}
    for batch in batches(list(records)):
        query = select(devices).where(devices.c.project_id == project_id, devices.c.id.in_(batch))
        records |= {row.id: DeviceRecord(**row.record) for row in connection.execute(query)}
    return records


def save_record(connection: Connection, project_id: int, record: DeviceRecord) -> None:
    stored = record.model_dump(mode="json")
    connection.execute(
        insert_if_absent(connection, devices).values(project_id=project_id, id=record.id, record=stored)
    )
    same = update(devices).where(devices.c.project_id == project_id, devices.c.id == record.id)
    connection.execute(same.values(record=stored))
