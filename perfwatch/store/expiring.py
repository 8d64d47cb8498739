"""Deletes what is of no use once it is old. Each call does a batch, and returns how many rows it had."""

from datetime import datetime

from sqlalchemy import Connection, delete, select, update

from perfwatch.store.tables import HAS_LOG, leases, outbox

BATCH_ROWS = 500
# Short enough for HAS_LOG not to count it.
NO_LOG = "This log has been deleted, as all old ones are."


def forget_logs(connection: Connection, before: datetime) -> int:
    """An attempt keeps its outcome, time and energy."""
    old = select(leases.c.id).where(HAS_LOG, leases.c.started_at < before, leases.c.outcome.is_not(None))
    batch = old.limit(BATCH_ROWS).with_for_update(skip_locked=True)
    return connection.execute(update(leases).where(leases.c.id.in_(batch)).values(log=NO_LOG)).rowcount


def forget_messages(connection: Connection, before: datetime) -> int:
    """Those that were sent or given up."""
    old = select(outbox.c.id).where(outbox.c.due_at.is_(None), outbox.c.created_at < before)
    batch = old.limit(BATCH_ROWS).with_for_update(skip_locked=True)
    return connection.execute(delete(outbox).where(outbox.c.id.in_(batch))).rowcount
