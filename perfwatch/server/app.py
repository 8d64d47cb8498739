"""Puts the service together."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pydantic.json_schema import models_json_schema

from perfwatch import __version__
from perfwatch.errors import StorageError
from perfwatch.server import api, github, imports
from perfwatch.server.dashboard import assets, site
from perfwatch.server.problems import REFUSED, problems, refuse
from perfwatch.server.rate import RateLimit
from perfwatch.server.room import RoomMiddleware
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.store.jobs import counts_by_state
from perfwatch.tracking.background import working
from perfwatch.tracking.pulls.access import GitHub

_HEADERS = {
    "Content-Security-Policy": assets.CONTENT_SECURITY_POLICY,
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(database: Database) -> FastAPI:
    settings = Settings()
    access = GitHub(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with working(database, settings, access):
            yield

    # FastAPI's documentation pages load scripts from the internet.
    app = FastAPI(title="perfwatch", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.database = database
    app.state.settings = settings
    app.state.rate = RateLimit(settings.requests_per_minute)
    app.state.verifier = github.verifier_for(settings)
    app.add_middleware(RoomMiddleware)
    app.include_router(api.router)
    app.include_router(imports.router)
    app.include_router(github.router)
    site.add_to(app)
    for error in REFUSED:
        app.add_exception_handler(error, refuse)

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    seconds = Histogram("perfwatch_request_seconds", "Time to answer", ["route", "status"], registry=registry)
    unfinished = Gauge("perfwatch_jobs", "Unfinished jobs of all projects", ["state"], registry=registry)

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
        with suppress(StorageError), database.reading() as connection:  # the rest matters most in an outage
            for state, count in counts_by_state(connection).items():
                unfinished.labels(state).set(count)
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
