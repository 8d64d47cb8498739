"""An operation is written once. The server makes a route of it, and a command calls it here or there."""

import inspect
import string
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Concatenate, Generic, Literal, ParamSpec, TypeVar

from perfwatch.caching import cached_property
from perfwatch.model.project import Scope
from perfwatch.model.series import Standing
from perfwatch.settings import Settings
from perfwatch.store.analyses import standings_of
from perfwatch.store.database import Connection, Database
from perfwatch.store.projects import StoredProject, find_project, lock_project
from perfwatch.store.tokens import Grant
from perfwatch.tracking.cost.pricing import Pricing
from perfwatch.tracking.timeline import Known, Timeline
from perfwatch.tracking.timeline.memory import recall, remember

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

LARGEST_EDIT = 2**20
BODY = "body"  # the parameter that travels as JSON; the others go in the path, or else the query


@dataclass(frozen=True)
class Visit:
    """One call, in one transaction. As a rule it holds the project's lock, unless it only reads."""

    connection: Connection
    project: StoredProject
    actor: str
    grant: Grant | None  # None for someone who has the database, or who reads without a token
    settings: Settings
    now: datetime
    known: Known | None = None

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.connection, self.project, self.known)

    @cached_property
    def standings(self) -> dict[int, Standing]:
        return standings_of(self.connection, self.project.id)

    @cached_property
    def pricing(self) -> Pricing:
        return Pricing(self.connection, self.timeline)


@contextmanager
def looking(
    database: Database, settings: Settings, project: str, actor: str, grant: Grant | None
) -> Iterator[Visit]:
    """A visit that only reads, and so can start from what earlier ones have read."""
    known = recall(database, project)
    with database.snapshot() as connection:
        found = find_project(connection, project)
        visit = Visit(connection, found, actor, grant, settings, datetime.now(UTC), known)
        try:
            yield visit
        finally:
            remember(database, project, visit.timeline.known)


@dataclass(frozen=True)
class Operation(Generic[Arguments, Answer]):
    method: Method
    path: str
    scope: Scope
    function: Callable[Concatenate[Visit, Arguments], Answer]
    locks: bool
    largest_body: int

    @cached_property
    def signature(self) -> inspect.Signature:
        """Without the visit."""
        whole = inspect.signature(self.function)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    @property
    def path_parameters(self) -> list[str]:
        return [name for _, name, _, _ in string.Formatter().parse(self.path) if name]

    def perform(
        self,
        database: Database,
        settings: Settings,
        project: str,
        actor: str,
        grant: Grant | None,
        arguments: dict[str, Any],
    ) -> Answer:
        """The arguments are valid, and the caller is allowed."""
        function: Callable[..., Answer] = self.function
        if self.method == "GET":
            with looking(database, settings, project, actor, grant) as visit:
                return function(visit, **arguments)
        with database.writing() as connection:
            found = find_project(connection, project)
            if self.locks:
                lock_project(connection, project)
                found = find_project(connection, project)  # as the writer before left it
            return function(Visit(connection, found, actor, grant, settings, datetime.now(UTC)), **arguments)


def operation(
    method: Method, path: str, scope: Scope, *, locks: bool = True, largest_body: int = LARGEST_EDIT
) -> Callable[[Callable[Concatenate[Visit, Arguments], Answer]], Operation[Arguments, Answer]]:
    return lambda function: Operation(method, path, scope, function, locks, largest_body)
