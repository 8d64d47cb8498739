"""Puts the service together."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pydantic.json_schema import models_json_schema

from perfwatch import __version__
from perfwatch.bundled import bundled
from perfwatch.server import api, pages
from perfwatch.server.problems import REFUSED, problems, refuse
from perfwatch.server.rate import RateLimit
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.tracking.watch.worker import watching

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def create_app(database: Database) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with watching(database):
            yield

    # FastAPI's documentation pages load scripts from the internet.
    app = FastAPI(title="perfwatch", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.database = database
    app.state.rate = RateLimit(Settings().requests_per_minute)
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=bundled("web") / "static"))
    for error in REFUSED:
        app.add_exception_handler(error, refuse)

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

    @app.get("/healthz", responses=problems(503))
    def health() -> dict[str, str]:
        """Answers 200 while the database does."""
        database.check()
        return {"status": "ok"}

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    _document_uploads(app)
    return app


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
