"""Renamed cases. An alias changes no result, so removing it undoes it."""

from sqlalchemy import Connection, delete, insert, select

from perfwatch.errors import NotFoundError
from perfwatch.model.series import Alias, CaseName
from perfwatch.store.projects import note_edit
from perfwatch.store.tables import aliases, cases


def successors(connection: Connection, project_id: int) -> dict[int, int]:
    query = select(aliases.c.old_case_id, aliases.c.new_case_id).where(aliases.c.project_id == project_id)
    return {row.old_case_id: row.new_case_id for row in connection.execute(query)}


def aliases_of(connection: Connection, project_id: int) -> list[Alias]:
    old, new = cases.alias(), cases.alias()
    query = (
        select(aliases.c.id, old.c.benchmark, old.c.params, new.c.benchmark, new.c.params)
        .join(old, old.c.id == aliases.c.old_case_id)
        .join(new, new.c.id == aliases.c.new_case_id)
        .where(aliases.c.project_id == project_id)
        .order_by(aliases.c.id)
    )
    return [
        Alias(
            id=row[0],
            old=CaseName(benchmark=row[1], params=row[2]),
            new=CaseName(benchmark=row[3], params=row[4]),
        )
        for row in connection.execute(query)
    ]


def add(connection: Connection, project_id: int, old_case_id: int, new_case_id: int) -> int:
    note_edit(connection, project_id)
    new = insert(aliases).values(project_id=project_id, old_case_id=old_case_id, new_case_id=new_case_id)
    return int(connection.execute(new.returning(aliases.c.id)).scalar_one())


def remove(connection: Connection, project_id: int, alias_id: int) -> Alias:
    found = next((alias for alias in aliases_of(connection, project_id) if alias.id == alias_id), None)
    if found is None:
        raise NotFoundError(f"there is no alias {alias_id}")
    connection.execute(delete(aliases).where(aliases.c.id == alias_id))
    note_edit(connection, project_id)
    return found
