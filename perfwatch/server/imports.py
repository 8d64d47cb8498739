"""The route that takes other tools' files."""

import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from perfwatch.errors import InvalidError, PerfwatchError
from perfwatch.formats.draft import Given, GpuCount
from perfwatch.formats.files import File, files_at
from perfwatch.model.fields import Name, Sha, storable
from perfwatch.model.imports import ImportSummary
from perfwatch.model.run import LARGEST_DOCUMENT, MOST_RESULTS
from perfwatch.model.units import Better
from perfwatch.report.terminal.imports import error_lines
from perfwatch.server.access import Store, Who
from perfwatch.server.bodies import BODY_REFUSALS, no_disk, receive, refuse_heavy, take_room
from perfwatch.server.problems import problems
from perfwatch.server.room import HEAVIEST, weight_of
from perfwatch.store.projects import find_project
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.fleet.mirror import mirror_of
from perfwatch.tracking.importing.importer import Importer
from perfwatch.tracking.importing.placing import Placer
from perfwatch.tracking.importing.reading import read

# A small file can stand for many results. This lets in one import at a time, and usual uploads beside it.
IMPORT_WEIGHT = HEAVIEST * 3 // 4
HEAVIEST_FILE = HEAVIEST // 2  # it is held as text, as values and as results at once
MIRROR_PATIENCE = 20  # seconds
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/api/v1", responses=problems(401, 403, 422, 429, 503, *BODY_REFUSALS))


async def _receive_file(request: Request, caller: Who, project: Name) -> IO[bytes]:
    caller.require(project, "write")
    if caller.workflow:  # it vouches for one commit, and a file may name any
        raise HTTPException(403, "a workflow's sign-in cannot import files; use a write token")
    return (await receive(request, LARGEST_DOCUMENT)).file


Body = Annotated[IO[bytes], Depends(_receive_file)]


def _find_placer(request: Request, database: Store, project: Name, _: Body) -> Placer:
    """It knows the commits of the project's remote, if that has one that answers."""
    with database.reading() as connection:
        url = find_project(connection, project).settings.repository
    if url:
        with suppress(PerfwatchError, OSError), ExitStack() as stack:
            try:
                mirror = stack.enter_context(mirror_of(url, request.app.state.settings, MIRROR_PATIENCE))
            except TimeoutError:
                detail = "the project's repository is being fetched; send this again"
                raise HTTPException(503, detail, headers={"Retry-After": "30"}) from None
            head, tips = mirror.tips()
            if tips and mirror.obtain(*tips.values()):
                return Placer(mirror.git, head)
    return Placer()


async def _in_room(request: Request, placer: Annotated[Placer, Depends(_find_placer)]) -> Placer:
    """Only now, since a first fetch may take minutes."""
    await take_room(request, IMPORT_WEIGHT)
    return placer


@router.post(
    "/imports",
    status_code=201,
    responses={200: {"model": ImportSummary, "description": "Stored already"}},
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
def import_file(
    response: Response,
    database: Store,
    body: Body,
    placer: Annotated[Placer, Depends(_in_room)],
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
        files = _files_in(body, stack)
        importer = Importer(given, lambda: placer, DatabaseArchive(database).save_runs)
        for file in files:
            importer.take(file, read(file, given))
    summary = importer.summary
    if not summary.runs:
        raise InvalidError("; ".join(error_lines(summary)) or "there are no results in the body")
    response.status_code = 201 if summary.created else 200
    return summary


def _files_in(body: IO[bytes], stack: ExitStack) -> list[File]:
    try:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with (folder / "body").open("wb") as copy:
            shutil.copyfileobj(body, copy)
    except OSError as error:
        raise no_disk(error) from None
    files = stack.enter_context(files_at(folder / "body", "body", folder, LARGEST_DOCUMENT, MOST_RESULTS))
    for file in files:
        with file.path.open("rb") as content:
            data = content.read(LARGEST_DOCUMENT)  # what is larger is refused when it is read
        # These part a table's cells, as commas do.
        refuse_heavy(
            weight_of(data) + data.count(b";") + data.count(b"\t"), storable(file.label, 200), HEAVIEST_FILE
        )
    return files
