"""A project is copied with all that its users can see, and nothing else is touched."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import insert

from perfwatch.errors import ConflictError, StorageError
from perfwatch.model.github import Link
from perfwatch.store import explanations, links, sessions, tables
from perfwatch.store.copying import copy_project
from perfwatch.store.copying.references import NUMBERED
from perfwatch.store.database import Database
from perfwatch.store.projects import find_project, note_edit
from perfwatch.store.tokens import grant_of
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.watch.analysing import analyse
from tests.fixtures.explanations import TRACE
from tests.fixtures.history import PROJECT, reading, run_at
from tests.fixtures.whole_project import rows_of, seen_in

OTHER = "acme/other"
# Makes another project of a copy of the file. Its rows take every id that the original's have.
RENAMING = f"""
    UPDATE projects SET name = '{OTHER}';
    UPDATE comparisons SET public_id = 'other-' || public_id;
    UPDATE explanations SET public_id = 'other-' || public_id;
    UPDATE github_links SET repository_id = 8;
    UPDATE tokens SET digest = randomblob(32);
    UPDATE leases SET digest = randomblob(32);
"""


@pytest.fixture
def spare(tmp_path, _sqlite_template):
    with closing(Database(f"sqlite:///{shutil.copy(_sqlite_template, tmp_path / 'spare.db')}")) as empty:
        yield empty


def copy(source, target, project=PROJECT, progress=lambda *_: None):
    return copy_project(source, target, project, progress)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
@pytest.mark.xdist_group("whole project")
def test_nothing_is_lost_on_the_way_into_a_postgres_that_holds_another_project(
    whole_project, database, spare, tmp_path
):
    source, now = whole_project.fleet.database, whole_project.fleet.now
    original = rows_of(source)
    assert all(original.values()), "give the project a row in every table"
    source.close()
    with closing(sqlite3.connect(shutil.copy(str(source), tmp_path / "other.db"))) as file:
        file.executescript(RENAMING)
    with closing(Database(f"sqlite:///{tmp_path / 'other.db'}")) as other:
        assert not copy(other, database, OTHER).renumbered
        others = rows_of(other)

    shifts = copy(source, database).renumbered
    assert len(shifts) == 9
    assert seen_in(database, now, shifts) == seen_in(source, now, {})
    assert rows_of(database, OTHER) == others, "an empty database keeps every id, and a later copy its rows"
    assert rows_of(source) == original
    with database.reading() as connection:
        grant = grant_of(connection, whole_project.token)
        assert (grant.project, grant.scope) == (PROJECT, "admin")
        assert sessions.grants_in(connection, whole_project.cookie)[PROJECT] == grant
        job_id = original["explanations"][-1].job_id + shifts["jobs"]
        assert explanations.of_job(connection, job_id).id == "copied"
        assert explanations.load_trace(connection, "copied", 0, "head") == TRACE
        for table in NUMBERED:
            following = connection.exec_driver_sql(f"SELECT nextval('{table}_id_seq') > max(id) FROM {table}")
            assert following.scalar(), table

    copied = rows_of(database, PROJECT)
    assert {name: len(rows) for name, rows in copied.items()} == {n: len(r) for n, r in original.items()}
    assert copied["analyses"][0].last_run_id == max(run.id for run in copied["runs"] if run.in_history)
    copy(database, spare)
    assert rows_of(spare) == copied

    with database.writing() as connection:
        note_edit(connection, find_project(connection, PROJECT).id)
    assert analyse(database, PROJECT, now)
    analysed = rows_of(database, PROJECT)
    for name in ("alerts", "alert_events", "findings", "standings", "investigations", "outbox"):
        assert analysed[name] == copied[name], name


@pytest.fixture
def small(spare):
    DatabaseArchive(spare).save_runs([run_at(0, [reading(1)])])
    return spare


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_copy_that_fails_stores_nothing_and_can_be_repeated(small, database):
    def interrupt(table, done, total):
        if table == "samples":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        copy(small, database, progress=interrupt)
    assert not any(rows_of(database).values())
    copy(small, database)
    assert rows_of(database) == rows_of(small)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_both_databases_take_runs_during_a_copy_of_what_was_there_at_its_start(small, database):
    def write(table, done, total):
        if table == "commits":
            DatabaseArchive(small).save_run(run_at(1, [reading(2)]))
            DatabaseArchive(database).save_run(run_at(0, [reading(3)], project=OTHER))

    before = rows_of(small)
    copy(small, database, progress=write)
    assert rows_of(database, PROJECT) == before
    assert len(rows_of(database, OTHER)["results"]) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_repository_that_another_project_has_is_refused(small, database):
    DatabaseArchive(database).save_run(run_at(0, [reading(3)], project=OTHER))
    for each in (small, database):
        with each.writing() as connection:
            links.add(connection, 1, Link(repository=PROJECT, repository_id=7), run_at(0, []).commit.time)
    with pytest.raises(ConflictError, match=r"same GitHub repository \(id 7\); nothing was copied"):
        copy(small, database)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_fault_names_its_database_and_quotes_no_row(small, database):
    with small.writing() as connection:
        connection.execute(insert(tables.targets).values(project_id=1, url="secret", shown=""))
    with database.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE targets ADD CHECK (shown <> '')")
    with pytest.raises(StorageError, match=r"database postgresql.*check constraint") as refusal:
        copy(small, database)
    assert "secret" not in str(refusal.value)

    with small.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE commits DROP COLUMN subject")
    with pytest.raises(StorageError, match=r"spare\.db: no such column"):
        copy(small, database)
