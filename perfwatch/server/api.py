"""Routes under /api/v1."""

from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from perfwatch.analysis.cost import with_cost
from perfwatch.model.comparison import ID_PATTERN, Comparison, ComparisonSummary, ComparisonWithRuns
from perfwatch.model.fields import Name, Sha
from perfwatch.model.run import Run, StoredCase
from perfwatch.server.access import Reader, Store, Writer, require_project
from perfwatch.server.bodies import Body, documented
from perfwatch.store import comparisons, runs

UPLOADED_MODELS = (Run, ComparisonWithRuns)


class Receipt(BaseModel):
    id: str
    created: bool = Field(description="False if exactly this was stored already.")


class Problem(BaseModel):
    detail: str


_UPLOAD_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": Receipt, "description": "Stored already"},
    **{status: {"model": Problem} for status in (403, 409, 413)},
}

router = APIRouter(prefix="/api/v1", responses={status: {"model": Problem} for status in (401, 422, 503)})


@router.post("/runs", status_code=201, openapi_extra=documented(Run), responses=_UPLOAD_ANSWERS)
def upload_run(project: Writer, body: Body, database: Store, response: Response) -> Receipt:
    """Store a run document, whole or not at all. A retry is harmless."""
    run = Run.model_validate_json(body)
    require_project(project, run.project)
    with database.writing() as connection:
        saved = runs.save(connection, run)
    response.status_code = 201 if saved.created else 200
    return Receipt(id=saved.public_id, created=saved.created)


@router.get("/runs", responses={status: {"model": Problem} for status in (403, 404)})
def list_runs(
    allowed: Reader,
    database: Store,
    project: Name,
    after: Annotated[Name | None, Query(description="The id of the last run of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=20)] = 10,
) -> list[Run]:
    """Run documents with their raw samples, in the order of their arrival. An empty page is the last."""
    require_project(allowed, project)
    with database.reading() as connection:
        return list(islice(runs.load_all(connection, project, after), limit))


@router.post(
    "/comparisons", status_code=201, openapi_extra=documented(ComparisonWithRuns), responses=_UPLOAD_ANSWERS
)
def upload_comparison(project: Writer, body: Body, database: Store, response: Response) -> Receipt:
    """Store a comparison with its two runs."""
    measured = ComparisonWithRuns.model_validate_json(body)
    require_project(project, measured.comparison.project)
    with database.writing() as connection:
        created = comparisons.save(connection, measured)
    response.status_code = 201 if created else 200
    return Receipt(id=measured.comparison.id, created=created)


@router.get("/comparisons", responses={403: {"model": Problem}})
def list_comparisons(
    allowed: Reader,
    database: Store,
    project: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[ComparisonSummary]:
    """The newest first."""
    if project:
        require_project(allowed, project)
    with database.reading() as connection:
        return comparisons.newest(connection, project or allowed, limit, offset)


@router.get("/comparisons/{comparison_id}", responses={404: {"model": Problem}})
def get_comparison(
    allowed: Reader, database: Store, comparison_id: Annotated[str, Path(pattern=ID_PATTERN)]
) -> Comparison:
    """What `perfwatch compare --json` printed."""
    with database.reading() as connection:
        return with_cost(comparisons.load(connection, comparison_id, allowed))


@router.get("/stored-cases", responses={403: {"model": Problem}})
def list_stored_cases(
    allowed: Reader, database: Store, project: Name, sha: Sha, testbed: Name
) -> list[StoredCase]:
    """The cases that `perfwatch run` would skip for this commit."""
    require_project(allowed, project)
    with database.reading() as connection:
        return runs.stored_cases(connection, project, sha, testbed)
