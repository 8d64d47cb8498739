"""Where notifications go, and those that are on their way."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.project import Target
from perfwatch.store.tables import outbox, targets


class Message(NamedTuple):
    id: int
    url: str
    title: str
    body: str
    attempts: int  # this one included


def add_target(connection: Connection, project_id: int, url: str, shown: str) -> int:
    """The same URL again is the same target."""
    same = select(targets.c.id).where(targets.c.project_id == project_id, targets.c.url == url)
    new = insert(targets).values(project_id=project_id, url=url, shown=shown).returning(targets.c.id)
    return int(connection.scalar(same) or connection.execute(new).scalar_one())


def remove_target(connection: Connection, project_id: int, target_id: int) -> None:
    connection.execute(delete(targets).where(targets.c.project_id == project_id, targets.c.id == target_id))


def find_target(connection: Connection, project_id: int, target_id: int) -> Target:
    for target in targets_of(connection, project_id):
        if target.id == target_id:
            return target
    raise NotFoundError(f"there is no target {target_id}")


def targets_of(connection: Connection, project_id: int) -> list[Target]:
    failed = outbox.alias()
    last_error = select(failed.c.error).where(failed.c.target_id == targets.c.id, failed.c.error.is_not(None))
    sent, waiting = func.count(outbox.c.sent_at), func.count(outbox.c.due_at)
    query = (
        select(targets.c.id, targets.c.shown.label("url"), sent.label("sent"), waiting.label("waiting"))
        .add_columns((func.count(outbox.c.id) - sent - waiting).label("given_up"))
        .add_columns(last_error.order_by(failed.c.id.desc()).limit(1).scalar_subquery().label("last_error"))
        .select_from(targets.outerjoin(outbox))
        .where(targets.c.project_id == project_id)
        .group_by(targets.c.id)
        .order_by(targets.c.id)
    )
    return [Target(**row) for row in connection.execute(query).mappings()]


def post(connection: Connection, project_id: int, title: str, body: str, only: int | None = None) -> None:
    """To each of the project's targets, if this transaction commits."""
    now = datetime.now(UTC)
    message = {"title": title, "body": body, "created_at": now, "due_at": now, "attempts": 0}
    for target_id in connection.scalars(select(targets.c.id).where(targets.c.project_id == project_id)).all():
        if only in (None, target_id):
            connection.execute(insert(outbox).values(target_id=target_id, **message))


def any_due(connection: Connection, now: datetime) -> bool:
    return connection.scalar(select(outbox.c.id).where(outbox.c.due_at <= now).limit(1)) is not None


def claim(connection: Connection, now: datetime, until: datetime) -> Message | None:
    """No other sender gets it before `until`. If this one dies, it is due again then."""
    first = select(outbox.c.id).where(outbox.c.due_at <= now).order_by(outbox.c.due_at, outbox.c.id).limit(1)
    claimed = update(outbox).where(outbox.c.id == first.with_for_update(skip_locked=True).scalar_subquery())
    row = connection.execute(
        claimed.values(due_at=until, attempts=outbox.c.attempts + 1).returning(outbox)
    ).first()
    if row is None:
        return None
    url = connection.execute(select(targets.c.url).where(targets.c.id == row.target_id)).scalar_one()
    return Message(row.id, url, row.title, row.body, row.attempts)


def mark_sent(connection: Connection, message: Message, now: datetime) -> None:
    connection.execute(
        update(outbox).where(outbox.c.id == message.id).values(due_at=None, sent_at=now, error=None)
    )


def mark_failed(connection: Connection, message: Message, error: str, retry_at: datetime | None) -> None:
    unsent = update(outbox).where(outbox.c.id == message.id, outbox.c.sent_at.is_(None))
    connection.execute(unsent.values(due_at=retry_at, error=error))
