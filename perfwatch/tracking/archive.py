"""Where a project is kept: the database, or the service that PERFWATCH_SERVER names."""

import getpass
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError, create_model

from perfwatch.errors import InvalidError, PerfwatchError, describe_problems
from perfwatch.model.comparison import Comparison, ComparisonWithRuns
from perfwatch.model.explanation import Explanation, ExplanationWithTraces
from perfwatch.model.fields import LARGEST_PAGE, Item, Page
from perfwatch.model.project import Project
from perfwatch.model.run import Receipt, Run, StoredCase
from perfwatch.settings import Settings
from perfwatch.store import comparisons, explanations, runs
from perfwatch.store.database import Database
from perfwatch.store.projects import all_projects
from perfwatch.tracking.client import Client
from perfwatch.tracking.operations.operation import BODY, Answer, Arguments, Operation

PATIENCE_SECONDS = 600
POLL_SECONDS = 0.25


class Archive(Protocol):
    def save_run(self, run: Run) -> None: ...

    def save_runs(self, many: Iterable[Run]) -> int:
        """How many were new. A database stores all or none, and a service each one by itself."""

    def save_comparison(self, measured: ComparisonWithRuns) -> None: ...

    def load_comparison(self, identifier: str) -> Comparison: ...

    def save_explanation(self, explained: ExplanationWithTraces) -> None: ...

    def load_explanation(self, identifier: str) -> Explanation: ...

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]: ...

    def load_runs(self, project: str) -> Iterator[Run]: ...

    def projects(self) -> list[Project]: ...

    def catch_up(self, project: str) -> None:
        """Returns once all that is stored now has been analysed."""

    def call(
        self,
        project: str,
        operation: Operation[Arguments, Answer],
        /,
        *positional: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Answer: ...


def open_archive(settings: Settings, project: str | None = None) -> Archive:
    """With a project, fails now, and not after minutes of measuring, if results could not be stored."""
    if settings.server is None:
        return DatabaseArchive(Database.open(settings.database_url))
    client = Client(settings.server, settings.token.get_secret_value() if settings.token else None)
    if project is not None:
        if settings.token is None:
            raise PerfwatchError(
                "PERFWATCH_SERVER is set, so set PERFWATCH_TOKEN too; `perfwatch token create` makes one"
            )
        ServerArchive(client).stored_cases(project, "0" * 40, "any")
    return ServerArchive(client)


def every(page_at: Callable[[int, int], Page[Item]]) -> list[Item]:
    """All the items of a listing, given its page at a limit and an offset."""
    items: list[Item] = []
    while True:
        page = page_at(LARGEST_PAGE, len(items))
        items += page.items
        if not page.items or len(items) >= page.total:
            return items


class DatabaseArchive:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save_run(self, run: Run) -> None:
        self.save_runs([run])

    def save_runs(self, many: Iterable[Run]) -> int:
        with self._database.writing() as connection:
            return sum(runs.save(connection, run).created for run in many)

    def save_comparison(self, measured: ComparisonWithRuns) -> None:
        with self._database.writing() as connection:
            comparisons.save(connection, measured)

    def load_comparison(self, identifier: str) -> Comparison:
        with self._database.reading() as connection:
            return comparisons.load(connection, identifier)

    def save_explanation(self, explained: ExplanationWithTraces) -> None:
        with self._database.writing() as connection:
            explanations.save(connection, explained, trusted=True)

    def load_explanation(self, identifier: str) -> Explanation:
        with self._database.reading() as connection:
            return explanations.load(connection, identifier)

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]:
        with self._database.reading() as connection:
            return runs.stored_cases(connection, project, sha, testbed)

    def load_runs(self, project: str) -> Iterator[Run]:
        with self._database.reading() as connection:
            yield from runs.load_all(connection, project)

    def projects(self) -> list[Project]:
        with self._database.reading() as connection:
            return [project.shown() for project in all_projects(connection)]

    def catch_up(self, project: str) -> None:
        from perfwatch.tracking.watch.analysing import catch_up  # SciPy is slow to import

        catch_up(self._database, project)

    def call(
        self,
        project: str,
        operation: Operation[Arguments, Answer],
        /,
        *positional: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Answer:
        actor = f"{getpass.getuser()} (database)"
        arguments = _checked(operation, positional, named)
        return operation.perform(self._database, Settings(), project, actor, None, arguments)


class ServerArchive:
    def __init__(self, client: Client) -> None:
        self._client = client

    def save_run(self, run: Run) -> None:
        self.save_runs([run])

    def save_runs(self, many: Iterable[Run]) -> int:
        return sum(self._upload("runs", run).created for run in many)

    def save_comparison(self, measured: ComparisonWithRuns) -> None:
        self._upload("comparisons", measured)

    def load_comparison(self, identifier: str) -> Comparison:
        return self._client.request("GET", f"comparisons/{identifier}", Comparison)

    def save_explanation(self, explained: ExplanationWithTraces) -> None:
        self._upload("explanations", explained)

    def load_explanation(self, identifier: str) -> Explanation:
        return self._client.request("GET", f"explanations/{identifier}", Explanation)

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]:
        query = {"project": project, "sha": sha, "testbed": testbed}
        return self._client.request("GET", "stored-cases", list[StoredCase], query)

    def load_runs(self, project: str) -> Iterator[Run]:
        query = {"project": project}
        while page := self._client.request("GET", "runs", list[Run], query):
            yield from page
            query["after"] = str(page[-1].id)

    def projects(self) -> list[Project]:
        return every(
            lambda limit, offset: self._client.request(
                "GET", "projects", Page[Project], {"limit": limit, "offset": offset}
            )
        )

    def catch_up(self, project: str) -> None:
        def ask() -> Project:
            return self._client.request("GET", "project", Project, {"project": project})

        deadline, now = time.monotonic() + PATIENCE_SECONDS, ask()
        wanted = now.revision
        while now.analysed_revision < wanted:
            if time.monotonic() > deadline:
                raise PerfwatchError(
                    f"the service has not finished analysing {project!r}; its log may say why"
                )
            time.sleep(POLL_SECONDS)
            now = ask()

    def call(
        self,
        project: str,
        operation: Operation[Arguments, Answer],
        /,
        *positional: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Answer:
        arguments = _checked(operation, positional, named)
        body = arguments.pop(BODY).model_dump_json(exclude_unset=True) if BODY in arguments else None
        path = operation.path.format_map({name: arguments.pop(name) for name in operation.path_parameters})
        query = {name: value for name, value in arguments.items() if value is not None}
        answer: type[Answer] = operation.signature.return_annotation
        return self._client.request(operation.method, path, answer, query | {"project": project}, body)

    def _upload(self, route: str, document: BaseModel) -> Receipt:
        return self._client.request("POST", route, Receipt, body=document.model_dump_json())


def _checked(
    operation: Operation[..., Any], positional: tuple[Any, ...], named: dict[str, Any]
) -> dict[str, Any]:
    """Held to the limits that the route has, so that both archives refuse the same."""
    given = operation.signature.bind(*positional, **named).arguments
    fields: dict[str, Any] = {name: (operation.signature.parameters[name].annotation, ...) for name in given}
    try:
        return dict(create_model("Arguments", **fields)(**given))
    except ValidationError as error:
        raise InvalidError(describe_problems(error.errors())) from None
