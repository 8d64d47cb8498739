"""The traces of explanations. They are anybody's bytes, so nothing here unpacks them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, func, insert, select

from perfwatch.errors import InvalidError
from perfwatch.model.explanation import Trace
from perfwatch.store.bulk import batches
from perfwatch.store.projects import StoredProject
from perfwatch.store.tables import explanations, traces

_GZIP_MAGIC = b"\x1f\x8b\x08"


def check(some: Sequence[Trace]) -> None:
    for position, trace in enumerate(some):
        if not trace.gzip.startswith(_GZIP_MAGIC):
            raise InvalidError(f"traces.{position}.gzip: it is not compressed with gzip")


def add(connection: Connection, explanation_id: int, some: Sequence[Trace]) -> None:
    rows = [{"position": t.case, "side": t.side, "size": len(t.gzip), "gzip": t.gzip} for t in some]
    if rows:
        connection.execute(insert(traces).values(explanation_id=explanation_id), rows)


def past_keeping(connection: Connection, project: StoredProject, now: datetime) -> list[int]:
    """The explanations whose traces are too old or do not fit. One side's is no use alone, so all go."""
    held = (
        select(explanations.c.id, explanations.c.received_at)
        .add_columns(func.sum(func.sum(traces.c.size)).over(order_by=explanations.c.id.desc()).label("total"))
        .join(traces)
        .where(explanations.c.project_id == project.id)
        .group_by(explanations.c.id, explanations.c.received_at)
        .subquery()
    )
    is_old = held.c.received_at <= now - timedelta(days=project.settings.trace_days)
    is_over = held.c.total > project.settings.trace_megabytes * 1e6
    return list(connection.scalars(select(held.c.id).where(is_old | is_over)))


def prune(connection: Connection, project: StoredProject, now: datetime) -> None:
    """The caller holds the project's lock."""
    for batch in batches(past_keeping(connection, project, now)):
        connection.execute(delete(traces).where(traces.c.explanation_id.in_(batch)))
