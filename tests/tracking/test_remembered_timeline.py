"""A timeline that is brought up to date must equal one that is read anew."""

import random
import shutil
from contextlib import closing

import pytest

from perfwatch.model.series import AliasRequest, CaseName
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.tracking.operations import series
from perfwatch.tracking.operations.operation import looking
from perfwatch.tracking.timeline import Known, Timeline, memory
from tests.fixtures.history import PROJECT, Watched, reading, run_at, runs_of


def told(timeline):
    lines = [timeline.line(branch) for branch in timeline.branches]
    return lines, timeline.cases, [each.tracks for each in timeline.histories(timeline.cases, *lines)]


def assert_up_to_date(database, project=PROJECT):
    with looking(database, Settings(), project, "ops", None) as visit:
        assert told(visit.timeline) == told(Timeline(visit.connection, visit.project, Known()))


def any_run(chance, step):
    """Late, repeated, rewritten, on other branches, and with chains that say little."""
    number = max(0, step - chance.choice([0, 0, 0, 1, 5]))
    results = [
        reading(
            chance.choice([1 + chance.random(), "failed"]), f"case {case}", chance.choice(["time", "other"])
        )
        for case in chance.sample(range(2 + step // 8), 2)
    ]
    return run_at(
        number,
        results,
        name=chance.choice([None] * 4 + [f"rewritten {step}"]),
        ancestors=range(number - 1, -1, -1)[: chance.choice([0, 1, 3, 99])],
        branch=chance.choice(["main", "main", "main", "release/1", "feature", None]),
        testbed=chance.choice(["A", "A", "B"]),
        purpose=chance.choice(["history"] * 5 + ["pull_request"]),
    )


@pytest.mark.parametrize("seed", range(2))
def test_after_any_runs(watched, seed):
    chance = random.Random(seed)
    watched.add(*runs_of([1]))
    watched.set(release_branches=["release/*"])
    for step in range(40):
        watched.archive.save_run(any_run(chance, step))
        if chance.random() < 0.7:
            assert_up_to_date(watched.database)


def test_after_edits(watched):
    watched.add(run_at(0, [reading(1, "old")]), run_at(1, [reading(1, "new")], branch="next"))
    assert_up_to_date(watched.database)
    watched.call(
        series.join_cases, AliasRequest(old=CaseName(benchmark="old"), new=CaseName(benchmark="new"))
    )
    assert_up_to_date(watched.database)
    watched.set(default_branch="next")
    assert_up_to_date(watched.database)


def test_after_a_backup_is_restored_under_it_and_other_runs_arrive(tmp_path):
    file, backup = tmp_path / "results.db", tmp_path / "backup.db"
    with closing(Database.open(f"sqlite:///{file}")) as database:
        watched = Watched(database)
        watched.add(*runs_of([1, 2]))
        database.close()
        shutil.copy(file, backup)
        watched.add(run_at(2, [reading(3, "lost")], name="lost"))
        assert_up_to_date(database)
        database.close()
        shutil.copy(backup, file)
        watched.archive.save_runs(runs_of([4], start=2))
        assert_up_to_date(database)


def test_the_projects_read_longest_ago_are_forgotten(watched, monkeypatch):
    monkeypatch.setattr(memory, "MOST_ROWS", 16)
    for name in "abc":
        watched.archive.save_runs(runs_of([1, 2, 3], project=name))
    for name in "abac":
        assert_up_to_date(watched.database, name)
    assert [name for name in "abc" if memory.recall(watched.database, name).chronicle] == ["a", "c"]
