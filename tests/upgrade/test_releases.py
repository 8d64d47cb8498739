"""What each release stored opens whole in this one."""

import gzip
import json
from contextlib import closing
from datetime import datetime
from pathlib import Path

import psycopg
import pytest
from pydantic_core import to_jsonable_python
from sqlalchemy import Row

from perfwatch.model.run import Run
from perfwatch.store import explanations, runs
from perfwatch.store.database import Database
from perfwatch.store.projects import find_project, note_edit
from perfwatch.store.tokens import grant_of
from perfwatch.tracking.watch.analysing import analyse
from tests.fixtures.explanations import TRACE
from tests.fixtures.history import PROJECT
from tests.fixtures.whole_project import rows_of, seen_in
from tests.upgrade.freeze import RELEASES

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda each: each.name)


def unpacked(file):
    return gzip.decompress(file.read_bytes())


def restore(release, url):
    if url.startswith("sqlite"):
        Path(url.removeprefix("sqlite:///")).write_bytes(unpacked(release / "sqlite.db.gz"))
    else:
        with psycopg.connect(url) as postgres:
            postgres.execute(unpacked(release / "postgres.sql.gz"))


def losses(old, new, place=""):
    """Where `new` lacks or contradicts something of `old`. It may have further fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in losses(old[key], new.get(key, "(absent)"), f"{place}/{key}")]
    if isinstance(old, list | Row) and isinstance(new, list | Row) and len(old) == len(new):
        return [each for at, item in enumerate(old) for each in losses(item, new[at], f"{place}/{at}")]
    is_same = old == new or (isinstance(old, float) and new == pytest.approx(old, rel=1e-9))
    return [] if is_same else [f"{place}: {old!r:.80} became {new!r:.80}"]


@each_release
def test_its_database_opens_whole_and_goes_on(release, database_url):
    expected = json.loads(unpacked(release / "expected.json.gz"))
    now = datetime.fromisoformat(expected["now"])
    restore(release, database_url)
    with closing(Database(database_url)) as database:
        database.migrate()
    with closing(Database.open(database_url)) as database:
        before = rows_of(database)
        assert losses(expected["rows"], {table: len(rows) for table, rows in before.items()}) == []
        assert losses(expected["answers"], to_jsonable_python(seen_in(database, now, {}))) == []

        sent = Run.model_validate_json((release / "run.json").read_bytes())
        with database.writing() as connection:
            grant = grant_of(connection, expected["token"])
            assert (grant.project, grant.scope) == (PROJECT, "admin")
            assert explanations.load_trace(connection, "copied", 0, "head") == TRACE
            assert not runs.save(connection, sent.model_copy(update={"id": None})).created
            note_edit(connection, find_project(connection, PROJECT).id)
        assert analyse(database, PROJECT, now)
        after = rows_of(database)
        for table in ("alerts", "outbox"):  # another NumPy or CPU may round the last digit otherwise
            assert losses(before[table], after[table]) == [], "nothing is new"
        with database.writing() as connection:
            assert runs.save(connection, sent.model_copy(update={"id": "later"})).created


@each_release
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_its_run_document_is_stored_whole(release, database):
    written = (release / "run.json").read_bytes()
    with database.writing() as connection:
        runs.save(connection, Run.model_validate_json(written, strict=True))
        (stored,) = runs.load_all(connection, PROJECT)
    assert losses(json.loads(written), stored.model_dump(mode="json")) == []


def test_a_loss_is_noticed_and_a_new_field_is_none():
    old = {"a": [1.0, {"b": None}]}
    assert losses(old, {"a": [1.0, {"b": None, "c": 2}], "d": 3}) == []
    for damaged in ({}, {"a": [1.0]}, {"a": [1.0, {}]}, {"a": [1.000001, {"b": None}]}):
        assert losses(old, damaged)
