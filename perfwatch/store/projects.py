"""Projects and their tokens."""

import hashlib
import secrets
from datetime import UTC, datetime

from sqlalchemy import Connection, insert, select

from perfwatch.store.interning import insert_if_absent
from perfwatch.store.tables import projects, tokens

TOKEN_PREFIX = "pw_"  # lets secret scanners know one


def lock_project(connection: Connection, name: str) -> int:
    """Creates it if need be, and makes other writers to it wait until this transaction ends."""
    locked = select(projects.c.id).where(projects.c.name == name).with_for_update(key_share=True)
    if (found := connection.scalar(locked)) is None:
        new = insert_if_absent(connection, projects)
        connection.execute(new.values(name=name, created_at=datetime.now(UTC)))
        found = connection.execute(locked).scalar_one()
    return int(found)


def create_token(connection: Connection, project: str) -> str:
    """Only its hash is stored. It is random, so a fast hash is enough."""
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    row = {"project_id": lock_project(connection, project), "digest": _digest(token), "scope": "write"}
    connection.execute(insert(tokens).values(**row, created_at=datetime.now(UTC)))
    return token


def project_of_token(connection: Connection, token: str) -> str | None:
    query = select(projects.c.name).join(tokens)
    name: str | None = connection.scalar(
        query.where(tokens.c.digest == _digest(token), tokens.c.revoked_at.is_(None))
    )
    return name


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
