"""One visitor at one project: what every page reads, renders and changes things through."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, HTTPException
from fastapi.responses import HTMLResponse, RedirectResponse

from perfwatch.model.fields import Name
from perfwatch.model.project import Scope
from perfwatch.server.dashboard.addresses import address, own_or_home, repository_page
from perfwatch.server.dashboard.inputs import Fields, Model, Posted, parsed
from perfwatch.server.dashboard.rendering import render
from perfwatch.server.dashboard.visitor import Visiting, Visitor
from perfwatch.tracking.browsing.overview import unresolved_count
from perfwatch.tracking.operations.operation import Operation, Visit, looking

Answer = TypeVar("Answer")
Done = Literal["triaged", "priced", "unpriced", "queued", "cancelled", "too_late", "released"]
# An address names one of these, and never carries the words: anyone can write an address.
NOTICES: dict[Done, str] = {
    "triaged": "The triage is saved.",
    "priced": "The price is saved.",
    "unpriced": "The price is removed.",
    "queued": "It is queued for an agent.",
    "cancelled": "The job is cancelled.",
    "too_late": "The job had already ended.",
    "released": "The GPU gets jobs again.",
}


@dataclass(frozen=True)
class Desk:
    visitor: Visitor
    project: str

    @property
    def site(self) -> str:
        """For addresses that are used elsewhere."""
        request = self.visitor.request
        return str(request.app.state.settings.public_url or request.base_url).rstrip("/")

    def query(self, model: type[Model]) -> Model:
        return parsed(model, self.visitor.request.query_params.multi_items())

    def url(self, path: str, **fields: Any) -> str:
        return address(path, {"project": self.project, **fields}.items())

    def may(self, scope: Scope) -> bool:
        """A bearer token does not count: a proxy could add one to a forged form too."""
        grant = self.visitor.signed_in.get(self.project)
        return grant is not None and grant.covers(scope)

    def reading(self) -> AbstractContextManager[Visit]:
        caller, settings = self.visitor.caller_at(self.project), self.visitor.request.app.state.settings
        return looking(caller.database, settings, self.project, caller.name, caller.grant)

    def render(self, visit: Visit, template: str, **context: Any) -> HTMLResponse:
        request = self.visitor.request
        shared: dict[str, Any] = {
            "visitor": self.visitor,
            "project": visit.project,
            "url": self.url,
            "site": self.site,
            "may": self.may,
            "repository": repository_page(visit),
            "unresolved": unresolved_count(visit),
            "notice": next(
                (text for key, text in NOTICES.items() if key == request.query_params.get("done")), None
            ),
        }
        return render(request, template, **shared | context)


@dataclass(frozen=True)
class Submission:
    """A form that a signed-in visitor sent from one of the project's pages."""

    desk: Desk
    fields: Fields

    def read(self, model: type[Model]) -> Model:
        return parsed(model, self.fields)

    def perform(self, operation: Operation[..., Answer], **arguments: Any) -> Answer:
        visitor, project = self.desk.visitor, self.desk.project
        caller = visitor.caller_at(project)
        caller.require(project, operation.scope)
        settings = visitor.request.app.state.settings
        return operation.perform(caller.database, settings, project, caller.name, caller.grant, arguments)

    def go_to(self, path: str, done: Done) -> RedirectResponse:
        return RedirectResponse(self.desk.url(path, done=done), 303)

    def go_back(self, done: Done) -> RedirectResponse:
        back = own_or_home(dict(self.fields).get("back"))
        return RedirectResponse(f"{back}{'&' if '?' in back else '?'}done={done}", 303)


def _desk(visitor: Visiting, project: Name) -> Desk:
    visitor.caller_at(project).require(project, "read")
    return Desk(visitor, project)


def _submission(fields: Posted, visitor: Visiting, project: Name) -> Submission:
    visitor.require_own_form(fields)
    if project not in visitor.signed_in:
        raise HTTPException(401, "sign in to this project to change anything in it")
    visitor.caller_at(project).require(project, "write")  # the least that any form needs
    return Submission(Desk(visitor, project), fields)


AtDesk = Annotated[Desk, Depends(_desk)]
Submitted = Annotated[Submission, Depends(_submission)]
