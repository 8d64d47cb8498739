"""The schema. docs/storage.md says why it has this shape; a change here needs a migration."""

from perfwatch.store.tables.alerting import (
    alert_events,
    alerts,
    analyses,
    findings,
    outbox,
    standings,
    targets,
)
from perfwatch.store.tables.columns import UtcDateTime, metadata
from perfwatch.store.tables.experiments import comparisons, explanations, traces, verdicts
from perfwatch.store.tables.fleet import HAS_LOG, agents, devices, investigations, jobs, leases, remotes
from perfwatch.store.tables.github import deliveries, github_links, pull_alerts, pull_jobs, pulls
from perfwatch.store.tables.history import (
    STATUSES,
    cases,
    commits,
    definitions,
    environments,
    results,
    runs,
    samples,
    series,
    telemetry,
    testbeds,
)
from perfwatch.store.tables.project import aliases, budgets, prices, projects, sessions, tokens

__all__ = [
    "HAS_LOG",
    "STATUSES",
    "UtcDateTime",
    "agents",
    "alert_events",
    "alerts",
    "aliases",
    "analyses",
    "budgets",
    "cases",
    "commits",
    "comparisons",
    "definitions",
    "deliveries",
    "devices",
    "environments",
    "explanations",
    "findings",
    "github_links",
    "investigations",
    "jobs",
    "leases",
    "metadata",
    "outbox",
    "prices",
    "projects",
    "pull_alerts",
    "pull_jobs",
    "pulls",
    "remotes",
    "results",
    "runs",
    "samples",
    "series",
    "sessions",
    "standings",
    "targets",
    "telemetry",
    "testbeds",
    "tokens",
    "traces",
    "verdicts",
]
