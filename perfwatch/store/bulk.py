"""Inserts and reads many rows of numbers, text and bytes, without SQLAlchemy's work on each."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Executable, Table


def fetch_rows(connection: Connection, query: Executable) -> list[Any]:
    """As the driver's own tuples."""
    with connection.execute(query) as result:
        return list(result.cursor.fetchall())


def insert_rows(
    connection: Connection, table: Table, names: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    if not rows:
        return
    into = f"INSERT INTO {table.name} ({', '.join(names)})"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"{into} VALUES ({', '.join('?' * len(names))})", rows)
        return
    arrays = ", ".join(f"%b::{table.c[name].type.compile(connection.dialect)}[]" for name in names)
    columns = tuple(map(list, zip(*rows, strict=True)))
    connection.exec_driver_sql(f"{into} SELECT * FROM unnest({arrays})", columns)
