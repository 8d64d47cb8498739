"""Finds or adds the rows of tables that hold each distinct value once."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Insert, Table, insert, select
from sqlalchemy.dialects import postgresql, sqlite

from perfwatch.store.bulk import among

_as_json = json.JSONEncoder(sort_keys=True).encode


def digest_of(value: Any) -> bytes:
    return hashlib.sha256(_as_json(value).encode()).digest()[:16]


def insert_if_absent(connection: Connection, table: Table) -> Insert:
    """For rows that no lock guards: the loser of a race adds nothing, and does not fail."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def intern(
    connection: Connection, table: Table, project_id: int, rows: Sequence[Mapping[str, Any]]
) -> list[int]:
    """Each row's id. The caller holds the project's lock, so nobody else is adding the same rows."""
    digests = [digest_of(row) for row in rows]
    distinct = dict(zip(digests, rows, strict=True))
    ids: dict[bytes, int] = {}
    for wanted in among(connection, table.c.digest, list(distinct)):
        known = select(table.c.digest, table.c.id).where(table.c.project_id == project_id, wanted)
        ids.update((digest, row_id) for digest, row_id in connection.execute(known).all())
    new = [
        {**row, "project_id": project_id, "digest": key} for key, row in distinct.items() if key not in ids
    ]
    if new:
        added = connection.execute(insert(table).returning(table.c.digest, table.c.id), new)
        ids |= {row.digest: row.id for row in added}
    return [ids[digest] for digest in digests]
