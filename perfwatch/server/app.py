"""Puts the service together."""

import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pydantic import ValidationError
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from perfwatch import __version__
from perfwatch.bundled import bundled
from perfwatch.errors import ConflictError, NotFoundError, StorageError, describe_problems
from perfwatch.model.fields import storable
from perfwatch.server import api, pages
from perfwatch.store.database import Database

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_logger = logging.getLogger(__name__)


def create_app(database: Database) -> FastAPI:
    # FastAPI's documentation pages load scripts from the internet.
    app = FastAPI(title="perfwatch", version=__version__, docs_url=None, redoc_url=None)
    app.state.database = database
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=bundled("web") / "static"))
    for error in (
        HTTPException,
        ValidationError,
        RequestValidationError,
        NotFoundError,
        ConflictError,
        StorageError,
    ):
        app.add_exception_handler(error, _refuse)

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    seconds = Histogram("perfwatch_request_seconds", "Time to answer", ["route", "status"], registry=registry)

    @app.middleware("http")
    async def observe(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        started = time.perf_counter()
        response = await answer(request)
        route = getattr(request.scope.get("route"), "path", "other")
        seconds.labels(route, response.status_code).observe(time.perf_counter() - started)
        response.headers.update(_HEADERS)
        return response

    @app.get("/healthz", responses={503: {"model": api.Problem}})
    def health() -> dict[str, str]:
        """Answers 200 while the database does."""
        database.check()
        return {"status": "ok"}

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    _document_uploads(app)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, ValidationError | RequestValidationError):
        status, detail = 422, storable(describe_problems(error.errors()))
    elif isinstance(error, StorageError):
        _logger.error("%s", error)  # it names the database, which is not the caller's business
        status, detail = 503, "the database is unavailable"
    else:
        status, detail = 404 if isinstance(error, NotFoundError) else 409, str(error)
    if pages.wants_page(request):
        return pages.render("error.html", status, detail=detail)
    return JSONResponse({"detail": detail}, status, headers)


def _document_uploads(app: FastAPI) -> None:
    generate = app.openapi

    def with_uploads() -> dict[str, Any]:
        schema = generate()
        _, uploads = models_json_schema(
            [(model, "validation") for model in api.UPLOADED_MODELS],
            ref_template="#/components/schemas/{model}",
        )
        schema["components"]["schemas"] = uploads["$defs"] | schema["components"]["schemas"]
        return schema

    app.openapi = with_uploads  # type: ignore[method-assign]
