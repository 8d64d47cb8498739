"""Routes for explanations and their traces."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from perfwatch.errors import ForbiddenError
from perfwatch.model.comparison import ID_PATTERN
from perfwatch.model.explanation import (
    MOST_CASES,
    Explanation,
    ExplanationSummary,
    ExplanationWithTraces,
    HeldTrace,
)
from perfwatch.model.fields import Name, Offset, Sha
from perfwatch.model.run import Receipt, Role
from perfwatch.server.access import TOKEN_IS_OPTIONAL, Caller, Store, Who
from perfwatch.server.bodies import UPLOAD_ANSWERS, Upload, documented, parse
from perfwatch.server.problems import problems
from perfwatch.store import explanations

GZIP = "application/gzip"
ExplanationId = Annotated[str, Path(pattern=ID_PATTERN)]
CasePosition = Annotated[int, Path(ge=0, lt=MOST_CASES, description="Among the explanation's cases, from 0.")]

router = APIRouter(prefix="/explanations")


def _admit(caller: Caller, explanation: Explanation) -> bool:
    """Whether the caller may write history. If not, a pull request's code could be the sender."""
    if caller.workflow and caller.workflow.project == explanation.project:
        if explanation.head.sha != caller.workflow.commit_sha:
            raise ForbiddenError(f"this workflow may upload only results of {caller.workflow.commit_sha}")
        return caller.workflow.branch is not None
    caller.require(explanation.project, "pull_request")
    return caller.require_scope("pull_request").covers("write")


@router.post("", status_code=201, openapi_extra=documented(ExplanationWithTraces), responses=UPLOAD_ANSWERS)
def upload_explanation(caller: Who, body: Upload, database: Store, response: Response) -> Receipt:
    """Store an explanation with its traces. Alerts show it only if the caller may write history."""
    explained = parse(ExplanationWithTraces, body, strict=True)
    trusted = _admit(caller, explained.explanation)
    with database.writing() as connection:
        created = explanations.save(connection, explained, trusted=trusted)
    response.status_code = 201 if created else 200
    return Receipt(id=explained.explanation.id, created=created)


@router.get("", openapi_extra=TOKEN_IS_OPTIONAL)
def list_explanations(
    caller: Who,
    database: Store,
    project: Name | None = None,
    base: Sha | None = None,
    head: Sha | None = None,
    limit: Annotated[int, Query(ge=1, le=50)] = 20,
    offset: Offset = 0,
) -> list[ExplanationSummary]:
    """The newest first."""
    listed = caller.listed(project)
    with database.reading() as connection:
        found = explanations.newest(connection, listed, limit, offset, base=base, head=head)
    return [ExplanationSummary.model_validate(each, from_attributes=True) for each in found]


@router.get("/{explanation_id}", responses=problems(404), openapi_extra=TOKEN_IS_OPTIONAL)
def get_explanation(caller: Who, database: Store, explanation_id: ExplanationId) -> Explanation:
    readable = caller.readable()
    with database.reading() as connection:
        return explanations.load(connection, explanation_id, readable)


@router.get("/{explanation_id}/traces", responses=problems(404), openapi_extra=TOKEN_IS_OPTIONAL)
def list_traces(caller: Who, database: Store, explanation_id: ExplanationId) -> list[HeldTrace]:
    """Those that are still kept."""
    readable = caller.readable()
    with database.reading() as connection:
        explanations.load(connection, explanation_id, readable)
        held = explanations.held_traces(connection, explanation_id)
    return [HeldTrace(case=case, side=side, size=size) for (case, side), size in held.items()]


@router.get(
    "/{explanation_id}/traces/{case}/{side}",
    response_class=Response,
    responses={200: {"content": {GZIP: {"schema": {"type": "string", "format": "binary"}}}}} | problems(404),
    openapi_extra=TOKEN_IS_OPTIONAL,
)
def get_trace(
    caller: Who, database: Store, explanation_id: ExplanationId, case: CasePosition, side: Role
) -> Response:
    """One side's trace, for Perfetto."""
    readable = caller.readable()
    with database.reading() as connection:
        trace = explanations.load_trace(connection, explanation_id, case, side, readable)
    # The name holds nothing that the uploader wrote but the id, whose characters are all harmless.
    saved_as = f'attachment; filename="perfwatch-{explanation_id}-{case}-{side}.json.gz"'
    return Response(trace, media_type=GZIP, headers={"Content-Disposition": saved_as})
