"""Remembers the series and definition of each kind of result, since the next run will have the same ones.

Those rows are never changed or deleted, but a rollback or a restore can take them away. Either also takes
away the last run that was stored with them, which is therefore looked for first.
"""

import threading
from collections.abc import Hashable
from datetime import datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, bindparam, select

from perfwatch.store.database import Database, database_of
from perfwatch.store.tables import runs

MOST_KEPT = 20_000  # of all projects together, at about 700 bytes each
LONGEST_KEPT = 1000  # characters of names and parameters

Identities = dict[Hashable, tuple[int, int]]


class _Kept(NamedTuple):
    run_id: int
    received_at: datetime
    identities: Identities


_RECEIVED_AT = select(runs.c.received_at).where(runs.c.id == bindparam("run"))
_lock = threading.Lock()
_kept: WeakKeyDictionary[Database, dict[int, _Kept]] = WeakKeyDictionary()


def take(connection: Connection, project_id: int) -> Identities:
    """The caller holds the project's lock. They are lost unless it hands them back."""
    with _lock:
        kept = _kept.get(database_of(connection), {}).pop(project_id, None)
    if kept and connection.scalar(_RECEIVED_AT, {"run": kept.run_id}) == kept.received_at:
        return kept.identities
    return {}


def is_worth_keeping(key: Hashable) -> bool:
    return len(repr(key)) <= LONGEST_KEPT


def hand_back(
    connection: Connection, project_id: int, run_id: int, received_at: datetime, identities: Identities
) -> None:
    with _lock:
        projects = _kept.setdefault(database_of(connection), {})
        projects[project_id] = _Kept(run_id, received_at, identities)
        while sum(len(each.identities) for each in projects.values()) > MOST_KEPT:
            del projects[next(iter(projects))]
