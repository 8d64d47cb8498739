"""Where results go: the database, or the service that PERFWATCH_SERVER names."""

from typing import Any, Protocol

import httpx2
from pydantic import BaseModel

from perfwatch.errors import PerfwatchError, StorageError
from perfwatch.model.comparison import ComparisonWithRuns
from perfwatch.model.run import Run, StoredCase
from perfwatch.settings import Settings
from perfwatch.store import comparisons, runs
from perfwatch.store.database import Database

REQUEST_TIMEOUT = 120


class Archive(Protocol):
    def save_run(self, run: Run) -> None: ...

    def save_comparison(self, measured: ComparisonWithRuns) -> None: ...

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]: ...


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


class ServerArchive:
    def __init__(self, url: str, token: str) -> None:
        if not (token.isascii() and token.strip().isprintable()):
            raise PerfwatchError("PERFWATCH_TOKEN holds characters that no token has")
        self._url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token.strip()}", "Content-Type": "application/json"}

    def save_run(self, run: Run) -> None:
        self._request("POST", "runs", body=run)

    def save_comparison(self, measured: ComparisonWithRuns) -> None:
        self._request("POST", "comparisons", body=measured)

    def stored_cases(self, project: str, sha: str, testbed: str) -> list[StoredCase]:
        found = self._request(
            "GET", "stored-cases", query={"project": project, "sha": sha, "testbed": testbed}
        )
        return [StoredCase.model_validate(case) for case in found]

    def _request(
        self, method: str, route: str, body: BaseModel | None = None, query: dict[str, str] | None = None
    ) -> Any:
        try:
            response = httpx2.request(
                method,
                f"{self._url}/api/v1/{route}",
                params=query,
                content=body.model_dump_json() if body else None,
                headers=self._headers,
                timeout=REQUEST_TIMEOUT,
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise StorageError(f"cannot reach PERFWATCH_SERVER: {error}") from None
        if not response.is_success or response.headers.get("content-type") != "application/json":
            raise StorageError(f"PERFWATCH_SERVER answered {response.status_code}: {response.text[:500]}")
        return response.json()
