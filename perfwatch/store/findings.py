"""Findings, each with the alert that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from perfwatch.model.alert import Finding, State
from perfwatch.store.bulk import batches
from perfwatch.store.tables import alerts, findings


@dataclass(frozen=True)
class StoredFinding:
    series_id: int  # under an alias, that of the name it was measured by, so that joining moves nothing
    finding: Finding
    id: int | None = None
    alert_id: int | None = None
    withdrawn: bool = False


class Filed(NamedTuple):
    """A finding, with its alert's number and state unless it has none."""

    finding: Finding
    alert: int | None
    state: State | None


def findings_of(connection: Connection, project_id: int) -> list[StoredFinding]:
    query = select(findings).where(findings.c.project_id == project_id).order_by(findings.c.id)
    return [
        StoredFinding(row.series_id, Finding(**row.detail), row.id, row.alert_id, row.withdrawn)
        for row in connection.execute(query)
    ]


def update_all(
    connection: Connection, project_id: int, before: Sequence[StoredFinding], after: Sequence[StoredFinding]
) -> None:
    """Writes only what differs."""
    old = {stored.id: stored for stored in before}
    for batch in batches(list(old.keys() - {stored.id for stored in after})):
        connection.execute(delete(findings).where(findings.c.id.in_(batch)))
    if new := [_columns(stored) | {"project_id": project_id} for stored in after if stored.id is None]:
        connection.execute(insert(findings), new)
    if changed := [_columns(each) | {"row": each.id} for each in after if each.id and each != old[each.id]]:
        connection.execute(update(findings).where(findings.c.id == bindparam("row")), changed)


def _columns(stored: StoredFinding) -> dict[str, Any]:
    return {
        "series_id": stored.series_id,
        "alert_id": stored.alert_id,
        "settled": stored.finding.settled,
        "withdrawn": stored.withdrawn,
        "urgency": stored.finding.urgency,
        "detail": stored.finding.model_dump(mode="json"),
    }


def worst_first(
    connection: Connection,
    project_id: int,
    *,
    alert_id: int | None = None,
    series_ids: Sequence[int] | None = None,
    settled: bool | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> tuple[list[Finding], int]:
    """A page of those that stand, and how many there are in all."""
    wanted = [findings.c.project_id == project_id, ~findings.c.withdrawn]
    if alert_id is not None:
        wanted.append(findings.c.alert_id == alert_id)
    if series_ids is not None:
        wanted.append(findings.c.series_id.in_(series_ids))
    if settled is not None:
        wanted.append(findings.c.settled == settled)
    query = select(findings.c.detail).where(*wanted).order_by(findings.c.urgency.desc(), findings.c.id)
    page = [Finding(**detail) for detail in connection.scalars(query.limit(limit).offset(offset))]
    return page, connection.execute(select(func.count()).where(*wanted)).scalar_one()


def filed_in(connection: Connection, series_ids: Sequence[int]) -> list[Filed]:
    """Those that stand, suspicions included, worst first."""
    query = select(findings.c.detail, findings.c.settled, alerts.c.number, alerts.c.state).outerjoin(alerts)
    standing = query.where(findings.c.series_id.in_(series_ids), ~findings.c.withdrawn)
    return [
        Filed(Finding(**row.detail), *((row.number, row.state) if row.settled else (None, None)))
        for row in connection.execute(standing.order_by(findings.c.urgency.desc(), findings.c.id))
    ]


def series_that_moved_most(connection: Connection, project_id: int, since: int, limit: int) -> list[int]:
    """By the gating changes in alerts from a position in history on. A series may come twice."""
    change, gating = findings.c.detail["change"].as_float(), findings.c.detail["gating"].as_boolean()
    query = select(findings.c.series_id).join(alerts).where(alerts.c.project_id == project_id)
    recent = query.where(alerts.c.position >= since, findings.c.settled, ~findings.c.withdrawn)
    largest = recent.where(gating, change.is_not(None)).order_by(func.abs(change).desc(), findings.c.id)
    return list(connection.scalars(largest.limit(limit)))
