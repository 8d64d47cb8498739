"""How far each project's analysis has come, and where it left each series."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from perfwatch.model.series import Health, Standing
from perfwatch.store.bulk import batches
from perfwatch.store.tables import analyses, standings

_HEALTH = standings.c.standing["health"].as_string()


class Progress(NamedTuple):
    revision: int
    last_run_id: int  # writers to a project take turns, so no earlier run can still appear
    order_digest: bytes  # of the measured commits on each watched branch
    finished_at: datetime


def progress_of(connection: Connection, project_id: int) -> Progress | None:
    query = select(*(analyses.c[name] for name in Progress._fields)).where(
        analyses.c.project_id == project_id
    )
    row = connection.execute(query).first()
    return None if row is None else Progress._make(row)


def save_progress(connection: Connection, project_id: int, progress: Progress) -> None:
    connection.execute(delete(analyses).where(analyses.c.project_id == project_id))
    connection.execute(insert(analyses).values(project_id=project_id, **progress._asdict()))


def standings_of(
    connection: Connection,
    project_id: int,
    series_ids: Sequence[int] | None = None,
    healths: Sequence[Health] | None = None,
) -> dict[int, Standing]:
    query = select(standings).where(standings.c.project_id == project_id)
    if series_ids is not None:
        query = query.where(standings.c.series_id.in_(series_ids))
    if healths is not None:
        query = query.where(_HEALTH.in_(healths))
    return {row.series_id: Standing(**row.standing) for row in connection.execute(query)}


def has_health(connection: Connection, project_id: int, healths: Sequence[Health]) -> bool:
    query = select(standings.c.series_id).where(standings.c.project_id == project_id, _HEALTH.in_(healths))
    return connection.scalar(query.limit(1)) is not None


def update_standings(
    connection: Connection, project_id: int, before: Mapping[int, Standing], after: Mapping[int, Standing]
) -> None:
    """Writes only what differs."""
    for batch in batches([series_id for series_id in before if before[series_id] != after.get(series_id)]):
        connection.execute(delete(standings).where(standings.c.series_id.in_(batch)))
    if rows := [
        {"series_id": series_id, "project_id": project_id, "standing": standing.model_dump(mode="json")}
        for series_id, standing in after.items()
        if standing != before.get(series_id)
    ]:
        connection.execute(insert(standings), rows)
