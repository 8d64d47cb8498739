"""Puts the service together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI

from perfwatch import __version__
from perfwatch.server import api, github, health, imports, metrics
from perfwatch.server.dashboard import site
from perfwatch.server.observing import Observing
from perfwatch.server.probing import Probe
from perfwatch.server.problems import REFUSED, refuse
from perfwatch.server.rate import RateLimit
from perfwatch.server.room import RoomMiddleware
from perfwatch.server.schema import document_uploads
from perfwatch.settings import Settings
from perfwatch.store.database import MOST_CONNECTIONS, Database
from perfwatch.tracking.background import turns_of_service, working
from perfwatch.tracking.pulls.access import GitHub
from perfwatch.tracking.yielding import RightOfWay

REQUEST_THREADS = MOST_CONNECTIONS // 2  # the rest are for the background work and the probes


def create_app(database: Database) -> FastAPI:
    settings = Settings()
    requests = RightOfWay()
    turns = turns_of_service(database, settings, GitHub(settings), requests)
    counted = metrics.Metrics(database, settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        current_default_thread_limiter().total_tokens = REQUEST_THREADS
        logging.getLogger("perfwatch").addHandler(counted.error_counter)
        with working(turns) as app.state.workers:
            watchdog = asyncio.create_task(health.feed_watchdog(app.state))
            yield
            watchdog.cancel()
        logging.getLogger("perfwatch").removeHandler(counted.error_counter)

    # FastAPI's documentation pages load scripts from the internet.
    app = FastAPI(title="perfwatch", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.database = database
    app.state.settings = settings
    app.state.rate = RateLimit(settings.requests_per_minute)
    app.state.verifier = github.verifier_for(settings)
    app.state.workers = []
    app.state.readiness = Probe(database.check)
    app.state.metrics = counted
    for routes in (api, imports, github, health, metrics):
        app.include_router(routes.router)
    site.add_to(app)
    for error in REFUSED:
        app.add_exception_handler(error, refuse)
    app.add_middleware(RoomMiddleware)
    app.add_middleware(Observing, seconds=counted.requests, requests=requests)
    document_uploads(app)
    return app
