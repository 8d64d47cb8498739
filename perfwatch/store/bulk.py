"""Inserts and reads many rows of numbers, text and bytes, without SQLAlchemy's work on each."""

from collections.abc import Sequence
from typing import Any, TypeVar

from sqlalchemy import ARRAY, Column, ColumnElement, Connection, Executable, Table, any_, literal

Item = TypeVar("Item")
BATCH = 2000  # well under either database's limit on bound parameters


def batches(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]


def among(connection: Connection, column: Column[Any], values: Sequence[Any]) -> list[ColumnElement[bool]]:
    """A condition for each batch. Postgres gets one array, so that the statement's text stays the same."""
    if connection.dialect.name == "sqlite":
        return [column.in_(batch) for batch in batches(values)]
    return [column == any_(literal(list(batch), ARRAY(column.type))) for batch in batches(values)]


def fetch_rows(connection: Connection, query: Executable) -> list[Any]:
    """As the driver's own tuples."""
    with connection.execute(query) as result:
        return list(result.cursor.fetchall())


def insert_rows(
    connection: Connection, table: Table, names: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    if not rows:
        return
    target = f"{table.name} ({', '.join(names)})"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(names))})", rows)
        return
    postgres: Any = connection.connection.driver_connection
    with postgres.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN BINARY") as copy:
        copy.set_types([table.c[name].type.compile(connection.dialect).lower() for name in names])
        for row in rows:
            copy.write_row(row)
