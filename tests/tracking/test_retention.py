"""Retention lets go of bulk, and of nothing that history, an alert or a verdict needs."""

import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient
from pydantic import ValidationError
from sqlalchemy import func, select

from perfwatch.errors import ConflictError
from perfwatch.server.app import create_app
from perfwatch.settings import Settings
from perfwatch.store import comparisons, expiring, outbox, tables
from perfwatch.store.copying import copy_project
from perfwatch.store.database import Database
from perfwatch.store.projects import lock_project
from perfwatch.tracking import retention
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations import jobs, targets
from perfwatch.tracking.retention import prune_all
from tests.fixtures.documents import comparison, sha
from tests.fixtures.history import PROJECT, Watched, reading, run_at

STEP = 20
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def sampled(number, level=1.0, **more):
    generator = random.Random(number)
    trials = [[level * generator.gauss(1, 0.002) for _ in range(6)] for _ in range(3)]
    return run_at(number, [reading(0, trials=trials, telemetry=[{"highest_clock_mhz": 1980}] * 3)], **more)


def prune_after(database, days):
    while prune_all(database, Settings(), datetime.now(UTC) + timedelta(days=days)):
        pass


def exported(database):
    return list(DatabaseArchive(database).load_runs(PROJECT))


def whole(database):
    return [run.commit.sha for run in exported(database) if not any(each.thinned for each in run.results)]


@pytest.fixture
def other(tmp_path):
    with closing(Database.open(f"sqlite:///{tmp_path / 'other.db'}")) as database:
        yield database


@pytest.fixture
def thinned(watched):
    """One run, as it was sent."""
    watched.add(original := sampled(0))
    watched.set(sample_days=30)
    prune_after(watched.database, 31)
    return original


def test_history_and_alerts_stay_and_so_do_the_samples_around_an_alert(watched, monkeypatch):
    monkeypatch.setattr(retention, "RUNS_A_TURN", 7)
    watched.add(*(sampled(n, 1.1 if n >= STEP else 1) for n in range(30)))
    before = watched.points(), watched.alerts(), exported(watched.database)
    watched.set(sample_days=30)
    prune_after(watched.database, 31)
    watched.set(threshold=0.01)  # every series is analysed again

    assert (watched.points(), watched.alerts()) == before[:2]
    assert whole(watched.database) == [sha(STEP - 1), sha(STEP)]
    (was,), (now,) = before[2][0].results, exported(watched.database)[0].results
    assert (now.trials, now.telemetry) == ([[statistics.median(trial)] for trial in was.trials], [])
    with watched.database.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(tables.telemetry)) == 2


@on_sqlite
def test_nothing_goes_unasked_or_before_it_has_been_here_that_long_or_unanalysed(watched):
    watched.add(sampled(0, day=-3650))
    prune_after(watched.database, 36_500)
    watched.set(sample_days=30)
    prune_after(watched.database, 29)
    assert whole(watched.database) == [sha(0)]
    watched.archive.save_run(sampled(1))
    prune_after(watched.database, 31)
    assert whole(watched.database) == [sha(1)]


@on_sqlite
def test_a_result_with_nothing_to_lose_is_not_called_thinned(watched):
    watched.add(run_at(0, [reading(1.0), reading("failed", "norm")]))
    watched.set(sample_days=1)
    prune_after(watched.database, 2)
    assert whole(watched.database) == [sha(0)]


@on_sqlite
def test_the_original_and_the_export_are_one_run_in_either_database(thinned, database, other):
    (export,) = exported(database)
    Watched(other).add(export)
    assert exported(other) == [export]
    assert Watched(other).points()[0].value == thinned.results[0].median
    for each in (database, other):
        DatabaseArchive(each).save_runs([thinned, export])
        assert exported(each) == [export]
        for field, trials in ((export, [[1.0]] * 3), (thinned, [[1.0, 2.0]] * 3)):
            changed = field.model_copy(deep=True, update={"id": export.id})
            changed.results[0].trials = trials
            with pytest.raises(ConflictError):
                DatabaseArchive(each).save_run(changed)


@on_sqlite
def test_a_copy_has_the_same_thinned_runs(thinned, database, other):
    copy_project(database, other, PROJECT, lambda *_: None)
    DatabaseArchive(other).save_run(thinned)
    assert exported(other) == exported(database)


@pytest.mark.parametrize(
    "more", [{"trials": [[1, 2]]}, {"telemetry": [{}]}, {"status": "failed", "trials": []}]
)
def test_a_result_that_claims_to_be_thinned_must_be(more):
    with pytest.raises(ValidationError, match="a thinned result"):
        run_at(0, [reading(1.0, thinned=True) | more])


@on_sqlite
def test_pages_say_that_the_samples_are_gone_and_verdicts_stay(watched):
    measured = comparison(id="old")
    measured.base.results = measured.head.results = [
        each.model_copy(update={"benchmark": "kernels.time_rmsnorm"}) for each in sampled(0).results
    ]
    watched.add(sampled(0), sampled(1))
    watched.archive.save_comparison(measured)
    series = watched.points() and watched.series()[0].id
    pages = [
        f"/series/{series}?commit={sha(1)[:12]}&",
        f"/series/{series}/distributions?base={sha(0)}&head={sha(1)}&",
        "/comparisons/old/rows/4?",
    ]
    client = TestClient(create_app(watched.database), "http://localhost", client=("127.0.0.1", 1))

    def saying_so():
        texts = [client.get(f"{page}project={PROJECT}").raise_for_status().text for page in pages]
        return ["retention has kept" in text for text in texts]

    assert saying_so() == [False] * 3
    watched.set(sample_days=1)
    prune_after(watched.database, 2)
    assert saying_so() == [True] * 3
    listed = client.get("/api/v1/runs", params={"project": PROJECT}).json()
    assert [run["results"][0]["thinned"] for run in listed] == [True] * 4
    with watched.database.reading() as connection:
        assert comparisons.load(connection, "old") == measured.comparison
    watched.archive.save_comparison(measured)  # a late retry


@on_postgres
def test_two_replicas_thin_while_a_writer_holds_the_project(watched):
    watched.add(*map(sampled, range(10)))
    watched.set(sample_days=1)
    with ThreadPoolExecutor(2) as pool, watched.database.writing() as connection:
        lock_project(connection, PROJECT)
        list(pool.map(prune_after, [watched.database] * 2, [2, 2], timeout=60))
    assert whole(watched.database) == []


@on_sqlite
def test_the_flag_sets_and_clears_it(perfwatch, watched, database_url):
    watched.add(sampled(0))
    for days, shown in (("90", "90 days"), ("", "all")):
        lines = perfwatch("project", "set", PROJECT, "--sample-days", days, database_url=database_url).stdout
        assert f"samples kept {shown}" in " ".join(lines.split())


def test_agents_bisect_a_thinned_history_and_old_logs_and_messages_go(fleet):
    fleet.set(sample_days=1)
    fleet.commit(1)
    agent = fleet.agent()
    fleet.look()
    assert agent.claim().assignment
    result = agent.result()
    for each in result["run"].results:
        each.trials = [trial * 3 for trial in each.trials]
    job = agent.report("done", **result, log="Building\n" * 100)
    fleet.think()
    prune_after(fleet.database, 89)
    assert whole(fleet.database) == []
    assert fleet.call(jobs.get_attempts, job.id).attempts[0].log.startswith("Building")

    fleet.commit(2)
    culprit, _ = fleet.commit(2, gemm=1.2)
    fleet.settle(agent)
    (alert,) = fleet.alerts()
    assert alert.proof.culprit == culprit

    with fleet.database.writing() as connection:
        outbox.post(connection, 1, "still waiting", "")
        later = fleet.now + timedelta(days=1)
        outbox.mark_sent(connection, outbox.claim(connection, later, later), later)
    (before,) = fleet.call(targets.list_targets).items
    prune_after(fleet.database, 91)
    (after,) = fleet.call(targets.list_targets).items
    assert (before.sent, after.sent, after.waiting) == (1, 0, before.waiting)
    assert fleet.call(jobs.get_attempts, job.id).attempts[0].log == expiring.NO_LOG
    with fleet.database.writing() as connection:
        assert expiring.forget_logs(connection, later) == 0


@on_sqlite
def test_a_mirror_goes_once_no_project_names_it_and_nobody_fetches(fleet):
    fleet.commit(1)
    fleet.look()
    (mirror,) = fleet.settings.cache_dir.glob("remotes/*/.git")
    prune_after(fleet.database, 31)
    fleet.set(repository=None)
    prune_after(fleet.database, 29)
    assert mirror.exists()
    prune_after(fleet.database, 31)
    assert not mirror.parent.exists()
