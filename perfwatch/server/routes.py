"""Makes a route of each operation."""

import inspect
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from perfwatch.server.access import TOKEN_IS_OPTIONAL, Store, Who, admitting
from perfwatch.server.bodies import BODY_REFUSALS, documented, parse, read_bytes
from perfwatch.server.problems import problems
from perfwatch.tracking.operations.operation import BODY, Operation


def body_model(operation: Operation[..., Any]) -> type[BaseModel] | None:
    parameter = operation.signature.parameters.get(BODY)
    return None if parameter is None else parameter.annotation


def add_route(router: APIRouter, operation: Operation[..., Any]) -> None:
    model, admit = body_model(operation), admitting(operation.scope)

    async def read(request: Request, _: Annotated[str, Depends(admit)]) -> BaseModel | None:
        if model is None:
            return None
        return await run_in_threadpool(parse, model, await read_bytes(request, operation.largest_body))

    def answer(
        *,
        request: Request,
        database: Store,
        caller: Who,
        admitted: Annotated[str, Depends(admit)],
        **given: Any,
    ) -> Any:
        settings = request.app.state.settings
        return operation.perform(database, settings, admitted, caller.name, caller.grant, given)

    # FastAPI reads what a route takes from its signature.
    own = [
        parameter.replace(annotation=Annotated[Any, Depends(read)]) if name == BODY else parameter
        for name, parameter in operation.signature.parameters.items()
    ]
    parameters = [*list(inspect.signature(answer).parameters.values())[:-1], *own]
    answer.__signature__ = operation.signature.replace(  # type: ignore[attr-defined]
        parameters=[parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    router.add_api_route(
        f"/{operation.path}",
        answer,
        methods=[operation.method],
        name=operation.function.__name__,
        description=f"{inspect.getdoc(operation.function) or ''}\n\nScope: {operation.scope}.".strip(),
        status_code=201 if operation.method == "POST" else 200,
        responses=problems(
            404, *((409,) if operation.method != "GET" else ()), *(BODY_REFUSALS if model else ())
        ),
        openapi_extra=documented(model)
        if model
        else TOKEN_IS_OPTIONAL
        if operation.scope == "read"
        else None,
    )
