"""Who is looking at the dashboard. Unlike the API, it also takes a browser's sign-in."""

import hmac
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from perfwatch.server.access import Caller, Store, Who
from perfwatch.server.dashboard.inputs import Fields
from perfwatch.store.projects import public_names
from perfwatch.store.sessions import grants_in
from perfwatch.store.tokens import Grant

COOKIE = "perfwatch_session"
CSRF_FIELD = "csrf"


@dataclass(frozen=True)
class Visitor:
    request: Request
    caller: Caller  # as the API would see it
    secret: str | None
    signed_in: dict[str, Grant]  # by project

    @property
    def csrf_token(self) -> str:
        """Only a page of this site can read it, and it says nothing of the secret."""
        return hmac.new(self.secret.encode(), b"form", "sha256").hexdigest() if self.secret else ""

    def require_own_form(self, fields: Fields) -> None:
        if not self.signed_in:
            raise HTTPException(401, "sign in to change anything")
        if not hmac.compare_digest(dict(fields).get(CSRF_FIELD, "").encode(), self.csrf_token.encode()):
            raise HTTPException(
                403, "the form is from another sign-in. Go back, reload the page and try again"
            )

    def readable(self) -> set[str] | None:
        """None means every project."""
        if self.caller.local or not self.signed_in:
            return self.caller.readable()
        with self.caller.database.reading() as connection:
            own = {self.caller.grant.project} if self.caller.grant else set()
            return public_names(connection) | self.signed_in.keys() | own

    def caller_at(self, project: str) -> Caller:
        self.request.state.grant = grant = self.signed_in.get(project, self.caller.grant)  # for the log
        return replace(self.caller, grant=grant)


def _visitor(request: Request, caller: Who, database: Store) -> Visitor:
    if not (secret := request.cookies.get(COOKIE)):
        return Visitor(request, caller, None, {})
    with database.reading() as connection:
        return Visitor(request, caller, secret, grants_in(connection, secret))


Visiting = Annotated[Visitor, Depends(_visitor)]
