"""Routes under /api/v1: those for documents, and one for each operation."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel

from perfwatch.analysis.cost.tokens import with_cost
from perfwatch.model.comparison import ID_PATTERN, Comparison, ComparisonSummary, ComparisonWithRuns
from perfwatch.model.explanation import ExplanationWithTraces
from perfwatch.model.fields import Limit, Name, Offset, Page, Sha, page_of
from perfwatch.model.github import SignIn
from perfwatch.model.project import Holder, Project
from perfwatch.model.run import Receipt, Run, StoredCase
from perfwatch.server import explanations
from perfwatch.server.access import TOKEN_IS_OPTIONAL, Caller, ReadProject, Store, Who
from perfwatch.server.bodies import UPLOAD_ANSWERS, Upload, documented, parse
from perfwatch.server.problems import problems
from perfwatch.server.routes import add_route, body_model
from perfwatch.store import comparisons, projects, runs
from perfwatch.tracking.operations.catalogue import OPERATIONS
from perfwatch.tracking.pulls.signing_in import check_comparison, vouched_run

UPLOADED_MODELS: list[type[BaseModel]] = [
    Run,
    ComparisonWithRuns,
    ExplanationWithTraces,
    SignIn,
    *filter(None, map(body_model, OPERATIONS)),
]

router = APIRouter(prefix="/api/v1", responses=problems(401, 403, 422, 429, 503))


def _require_right_to_store(caller: Caller, *documents: Run) -> None:
    """A pull request's code can read its token, which therefore must not reach history."""
    project = documents[0].project
    if not (caller.workflow and caller.workflow.project == project):  # whose claims say what it may store
        caller.require(project, "write" if any(run.enters_history for run in documents) else "pull_request")


@router.post("/runs", status_code=201, openapi_extra=documented(Run), responses=UPLOAD_ANSWERS)
def upload_run(caller: Who, body: Upload, database: Store, response: Response) -> Receipt:
    """Store a run document, whole or not at all. A retry is harmless."""
    run = parse(Run, body, strict=True)
    _require_right_to_store(caller, run)
    if caller.workflow:
        run = vouched_run(caller.workflow, run)
    with database.writing() as connection:
        saved = runs.save(connection, run)
    response.status_code = 201 if saved.created else 200
    return Receipt(id=saved.public_id, created=saved.created)


@router.get("/runs", responses=problems(404), openapi_extra=TOKEN_IS_OPTIONAL)
def list_runs(
    database: Store,
    project: ReadProject,
    after: Annotated[Name | None, Query(description="The id of the last run of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=20)] = 10,
) -> list[Run]:
    """Run documents with their raw samples, in the order of their arrival. An empty page is the last."""
    with database.reading() as connection:
        return list(islice(runs.load_all(connection, project, after), limit))


@router.post(
    "/comparisons", status_code=201, openapi_extra=documented(ComparisonWithRuns), responses=UPLOAD_ANSWERS
)
def upload_comparison(caller: Who, body: Upload, database: Store, response: Response) -> Receipt:
    """Store a comparison with its two runs."""
    measured = parse(ComparisonWithRuns, body, strict=True)
    _require_right_to_store(caller, measured.base, measured.head)
    if caller.workflow:
        check_comparison(caller.workflow, measured)
    with database.writing() as connection:
        created = comparisons.save(connection, measured)
    response.status_code = 201 if created else 200
    return Receipt(id=measured.comparison.id, created=created)


@router.get("/comparisons", openapi_extra=TOKEN_IS_OPTIONAL)
def list_comparisons(
    caller: Who,
    database: Store,
    project: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Offset = 0,
) -> list[ComparisonSummary]:
    """The newest first."""
    listed = caller.listed(project)
    with database.reading() as connection:
        return comparisons.newest(connection, listed, limit, offset)


@router.get("/comparisons/{comparison_id}", responses=problems(404), openapi_extra=TOKEN_IS_OPTIONAL)
def get_comparison(
    caller: Who, database: Store, comparison_id: Annotated[str, Path(pattern=ID_PATTERN)]
) -> Comparison:
    """What `perfwatch compare --json` printed."""
    readable = caller.readable()
    with database.reading() as connection:
        return with_cost(comparisons.load(connection, comparison_id, readable))


@router.get("/stored-cases", openapi_extra=TOKEN_IS_OPTIONAL)
def list_stored_cases(database: Store, project: ReadProject, sha: Sha, testbed: Name) -> list[StoredCase]:
    """The cases that `perfwatch run` would skip for this commit."""
    with database.reading() as connection:
        return runs.stored_cases(connection, project, sha, testbed)


@router.get("/projects", openapi_extra=TOKEN_IS_OPTIONAL)
def list_projects(caller: Who, database: Store, limit: Limit = 100, offset: Offset = 0) -> Page[Project]:
    """Those that the caller may read, by name."""
    readable = caller.readable()
    with database.reading() as connection:
        stored = projects.all_projects(connection)
    return page_of(
        [each.shown() for each in stored if readable is None or each.name in readable], limit, offset
    )


@router.get("/token")
def get_token(caller: Who) -> Holder:
    """What the caller's token is for."""
    grant = caller.require_scope("read")
    return Holder(project=grant.project, scope=grant.scope)


router.include_router(explanations.router)
for operation in OPERATIONS:
    add_route(router, operation)
