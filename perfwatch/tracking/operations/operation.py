"""An operation is written once. The server makes a route of it, and a command calls it here or there."""

import inspect
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Concatenate, Generic, Literal, ParamSpec, TypeVar

from perfwatch.model.project import Scope
from perfwatch.store.database import Connection, Database
from perfwatch.store.projects import StoredProject, find_project, lock_project
from perfwatch.tracking.timeline import Timeline

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

BODY = "body"  # the parameter that travels as JSON; the others go in the path, or else the query


@dataclass(frozen=True)
class Visit:
    """One call, in one transaction. Unless it only reads, it holds the project's lock."""

    connection: Connection
    project: StoredProject
    actor: str

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.connection, self.project)


@dataclass(frozen=True)
class Operation(Generic[Arguments, Answer]):
    method: Method
    path: str
    scope: Scope
    function: Callable[Concatenate[Visit, Arguments], Answer]

    @cached_property
    def signature(self) -> inspect.Signature:
        """Without the visit."""
        whole = inspect.signature(self.function)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    @property
    def path_parameters(self) -> list[str]:
        return [name for _, name, _, _ in string.Formatter().parse(self.path) if name]

    def perform(self, database: Database, project: str, actor: str, arguments: dict[str, Any]) -> Answer:
        """The arguments are valid, and the caller is allowed."""
        function: Callable[..., Answer] = self.function
        with database.snapshot() if self.method == "GET" else database.writing() as connection:
            found = find_project(connection, project)
            if self.method != "GET":
                lock_project(connection, project)
                found = find_project(connection, project)  # as the writer before left it
            return function(Visit(connection, found, actor), **arguments)


def operation(
    method: Method, path: str, scope: Scope
) -> Callable[[Callable[Concatenate[Visit, Arguments], Answer]], Operation[Arguments, Answer]]:
    return lambda function: Operation(method, path, scope, function)
