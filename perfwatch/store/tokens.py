"""Tokens. Only a hash is stored; a token is random, so a fast one is enough."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, literal, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.project import SCOPES, NewToken, Scope, Token
from perfwatch.model.redacting import TOKEN_PREFIX
from perfwatch.store.projects import lock_project
from perfwatch.store.tables import UtcDateTime, projects, tokens

_VALID = (
    select(tokens.c.id, tokens.c.name, projects.c.name, tokens.c.scope, tokens.c.commit_sha, tokens.c.branch)
    .join(projects)
    .where(tokens.c.revoked_at.is_(None))
    .where(tokens.c.expires_at.is_(None) | (tokens.c.expires_at > bindparam("now")))
)
_VALID_BY_DIGEST = _VALID.where(tokens.c.digest == bindparam("digest"))  # made once, as each request asks


@dataclass(frozen=True)
class Grant:
    token_id: int
    name: str | None
    project: str
    scope: Scope
    commit_sha: str | None = None  # of a workflow, which may upload that commit's results
    branch: str | None = None  # and may put them in this branch's history

    def covers(self, scope: Scope) -> bool:
        return SCOPES.index(self.scope) >= SCOPES.index(scope)


def create_token(
    connection: Connection, project: str, scope: Scope = "write", name: str | None = None
) -> NewToken:
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    new = insert(tokens).values(
        project_id=lock_project(connection, project),
        digest=hashed(secret),
        scope=scope,
        name=name,
        created_at=datetime.now(UTC),
    )
    return NewToken(**connection.execute(new.returning(tokens)).mappings().one(), token=secret)


def create_session(
    connection: Connection,
    project_id: int,
    name: str,
    commit_sha: str,
    branch: str | None,
    now: datetime,
    expires_at: datetime,
) -> str:
    """A workflow's token. Those that have expired are removed."""
    connection.execute(delete(tokens).where(tokens.c.project_id == project_id, tokens.c.expires_at < now))
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    bounds = {"scope": "read", "commit_sha": commit_sha, "branch": branch, "expires_at": expires_at}
    new = insert(tokens).values(project_id=project_id, digest=hashed(secret), name=name, created_at=now)
    connection.execute(new.values(bounds))
    return secret


def grant_of(connection: Connection, secret: str) -> Grant | None:
    found = connection.execute(_VALID_BY_DIGEST, {"digest": hashed(secret), "now": datetime.now(UTC)}).first()
    return None if found is None else Grant(*found)


def valid_grants(connection: Connection, wanted: ColumnElement[bool]) -> list[Grant]:
    return [Grant(*row) for row in connection.execute(_VALID.where(wanted), {"now": datetime.now(UTC)})]


def tokens_of(connection: Connection, project_id: int) -> list[Token]:
    """Without those that workflows signed in for."""
    query = select(tokens).filter_by(project_id=project_id, expires_at=None).order_by(tokens.c.id)
    return [Token(**row) for row in connection.execute(query).mappings()]


def revoke(connection: Connection, project_id: int, token_id: int) -> Token:
    first_time = func.coalesce(tokens.c.revoked_at, literal(datetime.now(UTC), UtcDateTime))
    ours = update(tokens).where(tokens.c.project_id == project_id, tokens.c.id == token_id)
    row = connection.execute(ours.values(revoked_at=first_time).returning(tokens)).mappings().first()
    if row is None:
        raise NotFoundError(f"there is no token {token_id}")
    return Token(**row)


def hashed(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
