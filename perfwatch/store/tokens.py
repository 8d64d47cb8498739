"""Tokens. Only a hash is stored; a token is random, so a fast one is enough."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, insert, literal, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.project import NewToken, Scope, Token
from perfwatch.store.projects import lock_project
from perfwatch.store.tables import UtcDateTime, projects, tokens

TOKEN_PREFIX = "pw_"  # lets secret scanners know one


@dataclass(frozen=True)
class Grant:
    token_id: int
    name: str | None
    project: str
    scope: Scope


def create_token(
    connection: Connection, project: str, scope: Scope = "write", name: str | None = None
) -> NewToken:
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    new = insert(tokens).values(
        project_id=lock_project(connection, project),
        digest=_digest(secret),
        scope=scope,
        name=name,
        created_at=datetime.now(UTC),
    )
    return NewToken(**connection.execute(new.returning(tokens)).mappings().one(), token=secret)


def grant_of(connection: Connection, secret: str) -> Grant | None:
    query = select(tokens.c.id, tokens.c.name, projects.c.name, tokens.c.scope).join(projects)
    valid = query.where(tokens.c.digest == _digest(secret), tokens.c.revoked_at.is_(None))
    row = connection.execute(valid).first()
    return None if row is None else Grant(*row)


def tokens_of(connection: Connection, project_id: int) -> list[Token]:
    query = select(tokens).where(tokens.c.project_id == project_id).order_by(tokens.c.id)
    return [Token(**row) for row in connection.execute(query).mappings()]


def revoke(connection: Connection, project_id: int, token_id: int) -> Token:
    first_time = func.coalesce(tokens.c.revoked_at, literal(datetime.now(UTC), UtcDateTime))
    ours = update(tokens).where(tokens.c.project_id == project_id, tokens.c.id == token_id)
    row = connection.execute(ours.values(revoked_at=first_time).returning(tokens)).mappings().first()
    if row is None:
        raise NotFoundError(f"there is no token {token_id}")
    return Token(**row)


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
