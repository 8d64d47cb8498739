"""The route that takes other tools' files."""

import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from perfwatch.errors import InvalidError, PerfwatchError
from perfwatch.formats.draft import Given, GpuCount
from perfwatch.formats.files import files_at
from perfwatch.model.fields import Name, Sha
from perfwatch.model.imports import ImportSummary
from perfwatch.model.run import LARGEST_DOCUMENT
from perfwatch.model.units import Better
from perfwatch.report.terminal.imports import error_lines
from perfwatch.server.access import Store, Who
from perfwatch.server.bodies import read_bytes
from perfwatch.server.problems import problems
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.store.projects import find_project
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.fleet.mirror import mirror_of
from perfwatch.tracking.importing.importer import Importer
from perfwatch.tracking.importing.placing import Placer
from perfwatch.tracking.importing.reading import read

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/api/v1", responses=problems(400, 401, 403, 413, 422, 429, 503))


async def _read_file(request: Request, caller: Who, project: Name) -> bytes:
    caller.require(project, "write")
    if caller.workflow:  # it vouches for one commit, and a file may name any
        raise HTTPException(403, "a workflow's sign-in cannot import files; use a write token")
    return await read_bytes(request, LARGEST_DOCUMENT)


@router.post(
    "/imports",
    status_code=201,
    responses={200: {"model": ImportSummary, "description": "Stored already"}},
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
def import_file(
    request: Request,
    response: Response,
    database: Store,
    body: Annotated[bytes, Depends(_read_file)],
    project: Name,
    commit: Sha | None = None,
    name: Annotated[Name | None, Query(description="The benchmark.")] = None,
    unit: Name | None = None,
    better: Better | None = None,
    testbed: Annotated[Name | None, Query(description="The GPU's model.")] = None,
    gpus: GpuCount | None = None,
    branch: Name | None = None,
) -> ImportSummary:
    """Store a file in any format that `perfwatch import` reads, or a ZIP archive of them.

    The parameters are that command's flags. Each file is stored whole or not at all.
    """
    said = {"commit": commit, "name": name, "unit": unit, "better": better, "testbed": testbed, "gpus": gpus}
    given = Given.model_validate(said | {"project": project, "branch": branch})
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "body").write_bytes(body)
        files = stack.enter_context(files_at(folder / "body", "body", folder, LARGEST_DOCUMENT))
        find_placer = partial(_placer, database, request.app.state.settings, project)
        importer = Importer(given, find_placer, DatabaseArchive(database).save_runs)
        for file in files:
            importer.take(file, read(file, given))
    summary = importer.summary
    if not summary.runs:
        raise InvalidError("; ".join(error_lines(summary)) or "there are no results in the body")
    response.status_code = 201 if summary.created else 200
    return summary


def _placer(database: Database, settings: Settings, project: str) -> Placer:
    """Knows the commits of the project's remote, if it has one that answers."""
    with database.reading() as connection:
        chosen = find_project(connection, project).settings
    if chosen.repository:
        with suppress(PerfwatchError, OSError), mirror_of(chosen.repository, settings) as mirror:
            head, tips = mirror.tips()
            if tips and mirror.obtain(*tips.values()):
                return Placer(mirror.git, head)
    return Placer()
