"""A project is copied with all that its users can see, and nothing else is touched."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from itertools import product

import pytest
from pydantic_core import to_jsonable_python
from sqlalchemy import insert, select

from perfwatch.errors import ConflictError, StorageError
from perfwatch.model.alert import Triage
from perfwatch.model.github import Hint, Link
from perfwatch.model.job import MeasurementRequest
from perfwatch.model.project import BudgetTerms
from perfwatch.model.series import AliasRequest, CaseName
from perfwatch.settings import Settings
from perfwatch.store import comparisons, explanations, links, outbox, pulls, sessions, tables
from perfwatch.store.copying import copy_project
from perfwatch.store.copying.references import NUMBERED, of_project
from perfwatch.store.database import Database
from perfwatch.store.projects import find_project, note_edit
from perfwatch.store.tokens import create_token, grant_of
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations import alerts, budgets, experiments, jobs, series
from perfwatch.tracking.operations.catalogue import OPERATIONS
from perfwatch.tracking.operations.operation import Visit
from perfwatch.tracking.watch.analysing import analyse
from tests.fixtures.explanations import TRACE, explanation, with_traces
from tests.fixtures.history import PROJECT, reading, run_at
from tests.fixtures.project import Project
from tests.fixtures.showcase import A100, SLOWER, build_showcase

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
ID_FIELDS = {
    **dict.fromkeys(("series", "undecided"), "series"),
    **dict.fromkeys(("investigation", "follows"), "investigations"),
    "job": "jobs",
}


def _add_what_the_showcase_lacks(showcase):
    fleet = showcase.fleet
    fleet.call(alerts.triage_alert, showcase.alert_at(SLOWER), Triage(state="accepted", note="Größer\t\\N"))
    fleet.call(budgets.set_budget, BudgetTerms(metric="time", limit=44, unit="us", case="kernels.time_norm"))
    old, new = CaseName(benchmark="kernels.time_rope"), CaseName(benchmark="kernels.time_norm")
    fleet.call(series.join_cases, AliasRequest(old=old, new=new))
    job = fleet.call(experiments.request_measurement, MeasurementRequest(head=showcase.shas[3], testbed=A100))
    fleet.think()
    with fleet.database.writing() as connection:
        showcase.token = create_token(connection, PROJECT, "admin", "ops").token
        grant, project = grant_of(connection, showcase.token), find_project(connection, PROJECT)
        showcase.cookie = sessions.sign_in(connection, None, grant)
        visit = Visit(connection, project, f"ops (token {grant.token_id})", grant, Settings(), fleet.now)
        alerts.triage_alert.function(visit, 1, Triage(owner="kernels"))
        jobs.cancel_job.function(visit, job.id)
        explained = explanation(PROJECT, *showcase.shas[SLOWER - 1 : SLOWER + 1], id="copied")
        explanations.save(connection, with_traces(explained), trusted=True, job_id=job.id)
        later = fleet.now + timedelta(days=1)
        outbox.mark_sent(connection, outbox.claim(connection, later, later), later)
        links.add(connection, project.id, Link(repository=PROJECT, repository_id=7), fleet.now)
        links.deliver(connection, project.id, "guid", "pull_request", Hint(number=12), fleet.now)
        pulls.wake(connection, project.id, 12, fleet.now)
        pulls.follow_job(connection, 1, job.id)
        pulls.save_trace(connection, project.id, 1, pulls.Trace(12, "a..b", b"\0"))


@pytest.fixture(scope="module")
def showcase(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERFWATCH_CACHE_DIR", str(folder))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        built = build_showcase(Database.open(f"sqlite:///{folder / 'source.db'}"), Project(folder / "engine"))
        _add_what_the_showcase_lacks(built)
    with closing(built.fleet.database):
        yield built


@pytest.fixture
def spare(tmp_path, _sqlite_template):
    with closing(Database(f"sqlite:///{shutil.copy(_sqlite_template, tmp_path / 'spare.db')}")) as empty:
        yield empty


def copy(source, target, project=PROJECT, progress=lambda *_: None):
    return copy_project(source, target, project, progress)


def rows_of(database, project=None):
    with database.snapshot() as connection:
        found = {}
        for table in tables.metadata.sorted_tables:
            query = select(table).order_by(*table.primary_key)
            if project:
                query = query.where(of_project(table, find_project(connection, project).id))
            found[table.name] = connection.execute(query).all()
        return found


def as_before(value, shifts, own_table, field=None):
    """An answer, without the changes of numbers that the copy reported."""
    if isinstance(value, dict):
        own_table = {"prices": "prices", "profile": "jobs"}.get(field, own_table)
        return {name: as_before(item, shifts, own_table, name) for name, item in value.items()}
    if isinstance(value, list):
        return [as_before(item, shifts, own_table, field) for item in value]
    if isinstance(value, str):
        return re.sub(r"\(token (\d+)", lambda m: f"(token {int(m[1]) - shifts.get('tokens', 0)}", value)
    if type(value) is int and (own_table, field) != ("budgets", "series"):  # which is a count
        return value - shifts.get(own_table if field == "id" else ID_FIELDS.get(field), 0)
    return value


def seen_in(database, now, shifts):
    """The answers of every operation that reads, the export, and the comparisons."""
    with database.snapshot() as connection:
        visit = Visit(connection, find_project(connection, PROJECT), "ops", None, Settings(), now)
        compared = [each.id for each in comparisons.newest(connection, [PROJECT], 100)]
        choices = {
            "number": sorted(
                each.number for each in alerts.list_alerts.function(visit, withdrawn=True).items
            ),
            "series_id": [each.id for each in series.list_series.function(visit).items[::4]],
            "job_id": [each.id for each in jobs.list_jobs.function(visit).items[::4]],
            "investigation_id": [each.id for each in jobs.list_investigations.function(visit).items],
            "comparison_id": compared,
            "slo": ["time<=1s"],
            "testbed": [A100],
        }
        seen = {"comparisons": [comparisons.load(connection, each) for each in compared]}
        for operation in (each for each in OPERATIONS if each.method == "GET"):
            needed = [name for name, p in operation.signature.parameters.items() if p.default is p.empty]
            answers = [operation.function(visit, *given) for given in product(*map(choices.get, needed))]
            assert answers, operation.path
            seen[operation.path] = as_before(
                to_jsonable_python(answers), shifts, operation.path.split("/")[0]
            )
    return seen | {"export": list(DatabaseArchive(database).load_runs(PROJECT))}


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_nothing_is_lost_on_the_way_into_a_postgres_that_holds_another_project(
    showcase, database, spare, tmp_path
):
    source, now = showcase.fleet.database, showcase.fleet.now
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
        grant = grant_of(connection, showcase.token)
        assert (grant.project, grant.scope) == (PROJECT, "admin")
        assert sessions.grants_in(connection, showcase.cookie)[PROJECT] == grant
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
