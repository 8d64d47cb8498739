"""Puts the dashboard's pages on the service."""

from fastapi import FastAPI

from perfwatch.server.dashboard import (
    alerts,
    assets,
    badge,
    benchmarks,
    compare,
    cost,
    distributions,
    explanations,
    overview,
    runners,
    series,
    signing_in,
)

PAGES = (
    overview,
    alerts,
    benchmarks,
    series,
    compare,
    distributions,
    explanations,
    cost,
    runners,
    badge,
    signing_in,
    assets,
)


def add_to(app: FastAPI) -> None:
    for module in PAGES:
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", assets.OwnFiles())
