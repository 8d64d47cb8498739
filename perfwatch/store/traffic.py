"""A project's traffic. Its cases keep the names that they had when it was set."""

from sqlalchemy import Connection, select, update

from perfwatch.model.traffic import Traffic
from perfwatch.store.projects import note_edit
from perfwatch.store.tables import projects


def traffic_of(connection: Connection, project_id: int) -> Traffic:
    stored = connection.scalar(select(projects.c.traffic).where(projects.c.id == project_id))
    return Traffic.model_validate(stored) if stored else Traffic(mix=[])


def save(connection: Connection, project_id: int, traffic: Traffic) -> None:
    ours = update(projects).where(projects.c.id == project_id)
    connection.execute(ours.values(traffic=traffic.model_dump(mode="json")))
    note_edit(connection, project_id)
