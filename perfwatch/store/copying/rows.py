"""A project's rows, read and written a batch at a time.

JSON travels as text. That spares parsing it, and keeps SQL's null apart from JSON's.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
import sqlalchemy
from psycopg import sql
from sqlalchemy import JSON, Column, Connection, Select, Table, Text, cast, func, insert, select
from sqlalchemy.exc import DBAPIError

from perfwatch.errors import StorageError
from perfwatch.store.copying.references import of_project
from perfwatch.store.database import Database, plain_cause
from perfwatch.store.tables import explanations, traces

BATCH_ROWS = 1000
_FEWER_ROWS = {explanations: 20, traces: 4}  # each may hold megabytes


@contextmanager
def _blaming(database: Database) -> Iterator[None]:
    """With two databases open, the inner one's transaction would take the blame for the other's faults."""
    try:
        yield
    except (DBAPIError, psycopg.Error) as error:
        raise StorageError(f"cannot use the database {database}: {plain_cause(error)}") from error


@dataclass(frozen=True)
class Source:
    database: Database
    snapshot: Connection
    project_id: int

    def count(self, table: Table) -> int:
        return int(self._one(table, select(func.count()))[0])

    def id_range(self, table: Table) -> tuple[int, int] | None:
        lowest, highest = self._one(table, select(func.min(table.c.id), func.max(table.c.id)))
        return None if lowest is None else (lowest, highest)

    def values(self, column: Column[Any]) -> Iterator[list[Any]]:
        for batch in self._batches(column.table, select(column)):
            yield [value for (value,) in batch]

    def rows(self, table: Table) -> Iterator[list[list[Any]]]:
        """By their keys, so that a row comes after an earlier one of its table that it refers to."""
        columns = (cast(each, Text) if isinstance(each.type, JSON) else each for each in table.columns)
        for batch in self._batches(table, select(*columns).order_by(*table.primary_key)):
            yield list(map(list, batch))

    def _one(self, table: Table, query: Select[Any]) -> Sequence[Any]:
        with _blaming(self.database):
            return self.snapshot.execute(self._ours(table, query)).one()

    def _batches(self, table: Table, query: Select[Any]) -> Iterator[Sequence[Sequence[Any]]]:
        streamed = self._ours(table, query).execution_options(yield_per=_FEWER_ROWS.get(table, BATCH_ROWS))
        with _blaming(self.database), self.snapshot.execute(streamed) as result:
            yield from result.partitions()

    def _ours(self, table: Table, query: Select[Any]) -> Select[Any]:
        return query.select_from(table).where(of_project(table, self.project_id))


@dataclass(frozen=True)
class Target:
    database: Database
    transaction: Connection

    @property
    def is_postgres(self) -> bool:
        return self.transaction.dialect.name == "postgresql"

    def add(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        with _blaming(self.database):
            (self._copy if self.is_postgres else self._insert)(table, rows)

    def _copy(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        names = sql.SQL(", ").join(map(sql.Identifier, table.c.keys()))
        statement = sql.SQL("COPY {} ({}) FROM STDIN").format(sql.Identifier(table.name), names)
        driver: Any = self.transaction.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)

    def _insert(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        columns = (
            sqlalchemy.column(each.name, Text() if isinstance(each.type, JSON) else each.type)
            for each in table.columns
        )
        names = table.c.keys()
        named = [dict(zip(names, row, strict=True)) for row in rows]
        self.transaction.execute(insert(sqlalchemy.table(table.name, *columns)), named)
