"""Remembered ids never outlive their rows."""

from contextlib import closing, suppress

import pytest

from perfwatch.errors import ConflictError
from perfwatch.store import runs, tables
from perfwatch.store.database import Database
from tests.fixtures.documents import result, run


def save(database, name, *benchmarks):
    sent = run(id=name, results=[result(benchmark=each) for each in benchmarks])
    with database.writing() as connection:
        runs.save(connection, sent)
        return sent == runs.load(connection, sent.project, name)


def test_after_a_rollback_another_process_may_take_the_ids(database, database_url):
    save(database, "first", "a")
    with suppress(KeyboardInterrupt), database.writing() as connection:
        runs.save(connection, run(id="lost", results=[result(benchmark="b")]))
        raise KeyboardInterrupt
    with closing(Database.open(database_url)) as other:
        save(other, "other", "c")
    assert save(database, "again", "a", "b")


def test_after_a_restore(database, database_url):
    save(database, "first", "a")
    save(database, "lost", "b")
    with closing(Database.open(database_url)) as other:
        with other.writing() as connection:
            connection.execute(tables.runs.delete().filter_by(public_id="lost"))
            connection.execute(tables.series.delete().filter_by(id=2))
        save(other, "other", "c")
    assert save(database, "again", "a", "b")


def test_another_unit_is_still_refused(database):
    save(database, "first", "a")
    with pytest.raises(ConflictError, match="unit"), database.writing() as connection:
        runs.save(connection, run(id="other", results=[result(benchmark="a", unit="J")]))
