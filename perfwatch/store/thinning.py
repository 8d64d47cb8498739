"""Reduces old runs' samples to each trial's median. It takes no project's lock, and changes no result."""

import statistics
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, false, select, update

from perfwatch.model.alert import Evidence
from perfwatch.store.bulk import batches
from perfwatch.store.packing import pack_medians, unpack
from perfwatch.store.tables import alerts, analyses, commits, comparisons, runs, samples, telemetry


class OldRun(NamedTuple):
    id: int
    sha: str


def oldest_due(connection: Connection, project_id: int, before: datetime, limit: int) -> list[OldRun]:
    """Ids are in the order of arrival. A run waits for its analysis, which may rest an alert on it."""
    analysed = connection.scalar(select(analyses.c.last_run_id).where(analyses.c.project_id == project_id))
    query = select(runs.c.id, commits.c.sha, runs.c.received_at, runs.c.in_history).join(commits)
    waiting = query.where(runs.c.project_id == project_id, runs.c.aged == false()).order_by(runs.c.id)
    return [
        OldRun(row.id, row.sha)
        for row in connection.execute(waiting.limit(limit))
        if row.received_at < before and (not row.in_history or row.id <= (analysed or 0))
    ]


def commits_in_evidence(connection: Connection, project_id: int) -> set[str]:
    """Those on either side of what each alert reports."""
    query = select(alerts.c.sha, alerts.c.evidence).where(alerts.c.project_id == project_id)
    shas, proofs = set(), []
    for sha, stored in connection.execute(query.where(~alerts.c.withdrawn)):
        evidence = Evidence(**stored)
        shas |= {sha, evidence.last_before, evidence.first_after}
        if evidence.proof and evidence.proof.comparison:
            proofs.append(evidence.proof.comparison)
    is_side = runs.c.id.in_([comparisons.c.base_run_id, comparisons.c.head_run_id])
    sides = select(commits.c.sha).select_from(comparisons.join(runs, is_side).join(commits))
    for batch in batches(proofs):
        shas.update(connection.scalars(sides.where(comparisons.c.public_id.in_(batch))))
    return set(filter(None, shas))


def claim(connection: Connection, run_id: int) -> bool:
    """Marks the run as dealt with, if this transaction commits. False if another replica was first."""
    unaged = update(runs).where(runs.c.id == run_id, runs.c.aged == false())
    return connection.execute(unaged.values(aged=True)).rowcount > 0


def loses_something(trials: list[list[float]], has_telemetry: bool) -> bool:
    """A result that would not stays as it is."""
    return has_telemetry or any(trial[1:] for trial in trials)


def medians_of(trials: list[list[float]]) -> list[float]:
    return [statistics.median(trial) for trial in trials]


def thin(connection: Connection, run_id: int) -> int:
    """Returns how many results lost something."""
    gone = delete(telemetry).where(telemetry.c.run_id == run_id).returning(telemetry.c.series_id)
    had_telemetry = set(connection.scalars(gone))
    of_run, count = samples.c.run_id == run_id, 0
    replace = update(samples).where(of_run, samples.c.series_id == bindparam("series"))
    for batch in batches(connection.scalars(select(samples.c.series_id).where(of_run)).all()):
        query = select(samples.c.series_id, samples.c.packed).where(of_run, samples.c.series_id.in_(batch))
        thinned = []
        for series_id, packed in connection.execute(query):
            trials = unpack(packed)
            if loses_something(trials, series_id in had_telemetry):
                thinned.append({"series": series_id, "packed": pack_medians(medians_of(trials))})
        if thinned:
            connection.execute(replace, thinned)
        count += len(thinned)
    return count
