"""What Prometheus scrapes. It needs no token, so no label holds anything that a user has named."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from perfwatch import __version__
from perfwatch.errors import StorageError
from perfwatch.server.probing import Probe
from perfwatch.settings import Settings
from perfwatch.store.database import MOST_CONNECTIONS, Database
from perfwatch.store.vitals import Vitals, vitals
from perfwatch.tracking.background import Worker

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

router = APIRouter()


@router.get("/metrics", include_in_schema=False)
async def scrape(request: Request) -> Response:
    state = request.app.state
    return Response(await state.metrics.text(state.workers), media_type=CONTENT_TYPE_LATEST)


class Metrics:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._heard_within = database, timedelta(seconds=settings.lease_seconds)
        self._registry, self._probe = CollectorRegistry(), Probe(self._vitals)
        ProcessCollector(registry=self._registry)
        self.requests = Histogram(
            "perfwatch_request_seconds",
            "Time to answer",
            ["method", "route", "status"],
            registry=self._registry,
            buckets=_BUCKETS,
        )
        errors = Counter("perfwatch_logged_errors", "Errors in the log", registry=self._registry)
        self.error_counter = _Counting(errors)

    async def text(self, workers: Sequence[Worker]) -> bytes:
        try:
            found = await self._probe.answer()
        except StorageError:  # the rest matters most in an outage
            found = None
        families = [*_of_process(self._database, workers), *_of_database(found)]
        return await asyncio.to_thread(generate_latest, _Scrape(self._registry, families))

    def _vitals(self) -> Vitals:
        with self._database.reading() as connection:
            return vitals(connection, datetime.now(UTC), self._heard_within)


class _Counting(logging.Handler):
    """A worker that goes on past one project's trouble logs it, and its turn does not fail."""

    def __init__(self, counter: Counter) -> None:
        super().__init__(logging.ERROR)
        self._counter = counter

    def emit(self, record: logging.LogRecord) -> None:
        self._counter.inc()


class _Scrape:
    def __init__(self, registry: CollectorRegistry, families: list[Metric]) -> None:
        self._registry, self._families = registry, families

    def collect(self) -> Iterator[Metric]:
        yield from self._registry.collect()
        yield from self._families


def _of_process(database: Database, workers: Sequence[Worker]) -> Iterator[Metric]:
    yield _gauges("build_info", "The release", "version", {__version__: 1})
    for what in ("runs", "results"):
        yield CounterMetricFamily(f"perfwatch_{what}_stored", f"New {what}", database.committed(what))
    yield _gauges("database_connections", "Open connections", "state", database.connections())
    yield _gauge("database_connections_limit", "The most that may be open", MOST_CONNECTIONS)
    yield _gauges("worker_up", "Neither dead nor stuck", "worker", {w.name: not w.trouble for w in workers})
    succeeded = {worker.name: worker.succeeded_at for worker in workers}
    yield _gauges("worker_last_success_timestamp_seconds", "When a turn last ended well", "worker", succeeded)
    failures = CounterMetricFamily("perfwatch_worker_failures", "Turns that failed", labels=["worker"])
    for worker in workers:
        failures.add_metric([worker.name], worker.failures)
    yield failures


def _of_database(found: Vitals | None) -> Iterator[Metric]:
    yield _gauge("database_up", "Whether it answered this scrape", found is not None)
    if found is None:
        return
    yield _gauge("analysis_pending_projects", "With runs or edits to analyse", found.unanalysed_projects)
    yield _gauge("analysis_lag_seconds", "Age of the oldest run not yet analysed", found.analysis_lag)
    yield _gauges("jobs", "Unfinished jobs", "state", found.jobs)
    yield _gauge("job_wait_seconds", "Longest wait of a ready job, backfill aside", found.job_wait)
    yield _gauge("agents", "Heard from within a lease's time", found.agents)
    yield _gauge("quarantined_devices", "GPUs that are given no jobs", found.quarantined_devices)
    yield _gauge("outbox_messages", "Notifications still to be sent", found.messages)
    yield _gauge("outbox_wait_seconds", "Age of the oldest of them", found.message_wait)
    yield _gauge("pull_request_wait_seconds", "How overdue a visit to one is", found.pull_wait)
    yield _gauges("failing", "Those whose last try failed", "kind", found.failing)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"perfwatch_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"perfwatch_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
