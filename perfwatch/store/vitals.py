"""What waits or fails, over all projects. Each query reads a small table or an index, and none a result."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from perfwatch.store.jobs import counts_by_state
from perfwatch.store.tables import (
    agents,
    analyses,
    devices,
    github_links,
    jobs,
    outbox,
    projects,
    pulls,
    remotes,
    runs,
)


@dataclass(frozen=True)
class Vitals:
    unanalysed_projects: int
    analysis_lag: float  # in seconds, as are the other waits
    jobs: dict[str, int]
    job_wait: float
    agents: int
    quarantined_devices: int
    messages: int
    message_wait: float
    pull_wait: float
    failing: dict[str, int]


def vitals(connection: Connection, now: datetime, heard_within: timedelta) -> Vitals:
    def count(*wanted: ColumnElement[bool]) -> int:
        return connection.execute(select(func.count()).where(*wanted)).scalar_one()

    def age(oldest: Select[Any]) -> float:
        return max(0.0, (now - (connection.scalar(oldest) or now)).total_seconds())

    is_behind = projects.c.revision > func.coalesce(analyses.c.revision, 0)
    behind = select(projects.c.id, analyses.c.last_run_id).outerjoin(analyses).where(is_behind)
    history = select(runs.c.received_at).where(runs.c.in_history).order_by(runs.c.id).limit(1)
    lags = [
        age(history.where(runs.c.project_id == project_id, runs.c.id > (last_run_id or 0)))
        for project_id, last_run_id in connection.execute(behind).all()
    ]
    unsent = outbox.c.due_at.is_not(None)
    return Vitals(
        unanalysed_projects=len(lags),
        analysis_lag=max(lags, default=0),
        jobs=counts_by_state(connection),
        # Backfill waits for idle time by design.
        job_wait=age(
            select(func.min(jobs.c.ready_at)).where(jobs.c.state == "queued", jobs.c.priority != "backfill")
        ),
        agents=count(agents.c.project_id.in_(select(projects.c.id)), agents.c.seen_at >= now - heard_within),
        quarantined_devices=count(devices.c.record["health"].as_string() == "quarantined"),
        messages=count(unsent),
        message_wait=age(select(func.min(outbox.c.created_at)).where(unsent)),
        pull_wait=age(select(func.min(pulls.c.due_at))),
        failing={
            "remote": count(remotes.c.error.is_not(None)),
            "github_link": count(github_links.c.error.is_not(None)),
            "pull_request": count(pulls.c.due_at.is_not(None), pulls.c.error.is_not(None)),
        },
    )
