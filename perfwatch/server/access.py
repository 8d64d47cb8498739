"""Who is calling, and what they may do."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from perfwatch.model.fields import Name
from perfwatch.model.project import Scope
from perfwatch.server.rate import RateLimit
from perfwatch.store.database import Database
from perfwatch.store.projects import public_names
from perfwatch.store.tokens import Grant, grant_of

_FORWARDED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")

# For the OpenAPI entry of a route that only reads: a public project needs no token, nor a local user.
TOKEN_IS_OPTIONAL: dict[str, Any] = {"security": [{}]}

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _database(request: Request) -> Database:
    """FastAPI would send a plain function to a thread."""
    database: Database = request.app.state.database
    return database


Store = Annotated[Database, Depends(_database)]


@dataclass(frozen=True)
class Caller:
    database: Database
    grant: Grant | None
    local: bool  # at this machine, with no token

    @property
    def name(self) -> str:
        if self.grant is None:
            return "anonymous"
        return " ".join(filter(None, [self.grant.name, f"(token {self.grant.token_id})"]))

    @property
    def workflow(self) -> Grant | None:
        """The grant, if a workflow signed in for it."""
        return self.grant if self.grant and self.grant.commit_sha else None

    def readable(self) -> set[str] | None:
        """None means every project."""
        if self.local:
            return None
        with self.database.reading() as connection:
            names = public_names(connection) | ({self.grant.project} if self.grant else set())
        if not names:
            raise _unauthorised()
        return names

    def listed(self, project: str | None) -> set[str] | None:
        """Whose things a listing shows, which may name a project."""
        if project:
            self.require(project, "read")
            return {project}
        return {self.grant.project} if self.grant else self.readable()

    def require(self, project: str, scope: Scope) -> None:
        """Answers alike for a private project and one that does not exist."""
        own = self.grant is not None and self.grant.project == project
        if scope == "read" and (own or self.local or project in (self.readable() or ())):
            return
        grant = self.require_scope(scope)
        if not own:
            raise HTTPException(403, f"this token is for the project {grant.project!r}, not {project!r}")

    def require_scope(self, scope: Scope) -> Grant:
        if self.grant is None:
            raise _unauthorised()
        if not self.grant.covers(scope):
            raise HTTPException(403, f"this needs the scope {scope}, and the token has {self.grant.scope}")
        return self.grant


def _caller(request: Request, credentials: Credentials, database: Store) -> Caller:
    grant = None
    if credentials:
        with database.reading() as connection:
            grant = grant_of(connection, credentials.credentials)
    request.state.grant = grant  # for the log
    rate: RateLimit = request.app.state.rate
    rate.count(f"token {grant.token_id}" if grant else _address(request))
    if credentials and grant is None:
        raise _unauthorised()
    return Caller(database, grant, local=grant is None and _is_local(request))


Who = Annotated[Caller, Depends(_caller)]


def admitting(scope: Scope) -> Callable[..., str]:
    """A dependency that takes the `project` of the query, and refuses before the rest of it is looked at."""

    def admit(caller: Who, project: Name) -> str:
        caller.require(project, scope)
        return project

    return admit


ReadProject = Annotated[str, Depends(admitting("read"))]


def _unauthorised() -> HTTPException:
    detail = (
        "this needs a valid bearer token; `perfwatch token create --project NAME --scope SCOPE` makes one"
    )
    return HTTPException(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _is_local(request: Request) -> bool:
    # The Host header counts too: another site can point its own name at 127.0.0.1.
    # Not request.url, which puts the listening address in place of a malformed header.
    named = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
    proxied = any(header in request.headers for header in _FORWARDED)
    return _is_loopback(_address(request)) and _is_loopback(named) and not (proxied or _from_a_page(request))


def _from_a_page(request: Request) -> bool:
    """Whether another site's page made the browser ask. Following its link is the user's own act."""
    headers = request.headers
    own_origin = f"{request.scope['scheme']}://{headers.get('host')}"
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return headers.get("origin", own_origin) != own_origin or (
        foreign and headers.get("sec-fetch-dest") != "document"
    )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
