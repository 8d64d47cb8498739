"""Where results go: the database, or the service that PERFWATCH_SERVER names."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError

from perfwatch import __version__
from perfwatch.errors import PerfwatchError, StorageError
from perfwatch.model.comparison import ComparisonWithRuns
from perfwatch.model.run import Run, StoredCase
from perfwatch.settings import Settings
from perfwatch.store import comparisons, runs
from perfwatch.store.database import Database

REQUEST_TIMEOUT = 120

Answer = TypeVar("Answer")


class Archive(Protocol):
    def save_run(self, run: Run) -> None: ...

    def save_comparison(self, measured: ComparisonWithRuns) -> None: ...

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]: ...

    def load_runs(self, project: str) -> Iterator[Run]: ...


def open_archive(settings: Settings, project: str) -> Archive:
    """Fails now, and not after minutes of measuring, if results could not be stored."""
    if settings.server is None:
        return DatabaseArchive(Database.open(settings.database_url))
    if settings.token is None:
        raise PerfwatchError(
            "PERFWATCH_SERVER is set, so set PERFWATCH_TOKEN too; `perfwatch token create` makes one"
        )
    archive = ServerArchive(settings.server, settings.token.get_secret_value())
    archive.stored_cases(project, "0" * 40, "any")
    return archive


class DatabaseArchive:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save_run(self, run: Run) -> None:
        with self._database.writing() as connection:
            runs.save(connection, run)

    def save_comparison(self, measured: ComparisonWithRuns) -> None:
        with self._database.writing() as connection:
            comparisons.save(connection, measured)

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]:
        with self._database.reading() as connection:
            return runs.stored_cases(connection, project, sha, testbed)

    def load_runs(self, project: str) -> Iterator[Run]:
        with self._database.reading() as connection:
            yield from runs.load_all(connection, project)


class ServerArchive:
    def __init__(self, url: str, token: str) -> None:
        if not (token.strip() and token.isascii() and token.strip().isprintable()):
            raise PerfwatchError("PERFWATCH_TOKEN holds characters that no token has")
        self._url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token.strip()}", "Content-Type": "application/json"}

    def save_run(self, run: Run) -> None:
        self._request("runs", dict[str, object], body=run)

    def save_comparison(self, measured: ComparisonWithRuns) -> None:
        self._request("comparisons", dict[str, object], body=measured)

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]:
        query = {"project": project, "sha": sha, "testbed": testbed}
        return self._request("stored-cases", list[StoredCase], query=query)

    def load_runs(self, project: str) -> Iterator[Run]:
        query = {"project": project}
        while page := self._request("runs", list[Run], query=query):
            yield from page
            query["after"] = str(page[-1].id)

    def _request(
        self,
        route: str,
        answer: type[Answer],
        body: BaseModel | None = None,
        query: dict[str, str] | None = None,
    ) -> Answer:
        try:
            response = httpx2.request(
                "POST" if body else "GET",
                f"{self._url}/api/v1/{route}",
                params=query,
                content=body.model_dump_json() if body else None,
                headers=self._headers,
                timeout=REQUEST_TIMEOUT,
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise StorageError(f"cannot reach PERFWATCH_SERVER: {error}") from None
        if not response.is_success:
            raise StorageError(f"PERFWATCH_SERVER answered {response.status_code}: {_detail(response)}")
        try:
            return TypeAdapter(answer).validate_json(response.content)
        except ValidationError:
            raise StorageError(
                f"PERFWATCH_SERVER does not answer as perfwatch {__version__} does: {response.text[:200]}"
            ) from None


def _detail(response: httpx2.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):  # a proxy's own page
        return response.reason_phrase
