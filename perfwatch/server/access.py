"""Who may read and write what."""

import ipaddress
import re
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from perfwatch.store.database import Database
from perfwatch.store.projects import project_of_token

_FORWARDED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


Store = Annotated[Database, Depends(_database)]


def _token_project(credentials: Credentials, database: Store) -> str:
    project = None
    if credentials:
        with database.reading() as connection:
            project = project_of_token(connection, credentials.credentials)
    if project is None:
        detail = "this needs a valid bearer token; `perfwatch token create --project NAME` makes one"
        raise HTTPException(401, detail, headers={"WWW-Authenticate": "Bearer"})
    return project


def _readable_project(request: Request, credentials: Credentials, database: Store) -> str | None:
    """A token's own project, or None, meaning all, for someone at this machine."""
    if credentials is None and _is_local(request):
        return None
    return _token_project(credentials, database)


def _is_local(request: Request) -> bool:
    # The Host header counts too: another site can point its own name at 127.0.0.1.
    # Not request.url, which puts the listening address in place of a malformed header.
    named = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
    hosts = (request.client.host if request.client else "", named)
    return all(map(_is_loopback, hosts)) and not any(header in request.headers for header in _FORWARDED)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_project(allowed: str | None, wanted: str) -> None:
    if allowed not in (None, wanted):
        raise HTTPException(403, f"this token is for the project {allowed!r}, not {wanted!r}")


Writer = Annotated[str, Depends(_token_project)]
Reader = Annotated[str | None, Depends(_readable_project)]
