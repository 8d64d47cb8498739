import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from perfwatch.errors import ConflictError, NotFoundError
from perfwatch.store import comparisons, runs
from tests.fixtures.documents import comparison, row, run


def save(database, measured):
    with database.writing() as connection:
        return comparisons.save(connection, measured)


@pytest.mark.parametrize("rows", [None, []], ids=["mixed", "empty"])
def test_round_trip_with_both_runs(database, rows):
    measured = comparison(rows, gpu_hour_price=2.5, notes=["a note"])
    assert save(database, measured)
    assert not save(database, measured)
    with database.reading() as connection:
        assert comparisons.load(connection, measured.comparison.id) == measured.comparison
        assert [each.side for each in runs.load_all(connection, "acme/engine")] == ["base", "head"]


def test_an_id_cannot_be_reused(database):
    save(database, comparison(id="same"))
    with pytest.raises(ConflictError, match="'same' already names"):
        save(database, comparison([row()], id="same"))


def test_one_of_several_racing_projects_gets_an_id(database):
    start = threading.Barrier(4)

    def write(project):
        start.wait()
        try:
            return save(database, comparison(project=project, id="same"))
        except ConflictError:
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, "abcd")) == 1


def test_a_conflict_in_the_head_run_leaves_no_base_run(database):
    with database.writing() as connection:
        runs.save(connection, run(id="taken"))
    measured = comparison()
    measured.head.id = "taken"
    with pytest.raises(ConflictError):
        save(database, measured)
    with database.reading() as connection:
        assert [each.id for each in runs.load_all(connection, "acme/engine")] == ["taken"]
        assert comparisons.newest(connection, None, 10) == []


def test_listing_and_loading_keep_to_a_project(database):
    for name, project in (("first", "ours"), ("second", "theirs"), ("third", "ours")):
        save(database, comparison(id=name, project=project))
    with database.reading() as connection:
        third, first = comparisons.newest(connection, ["ours"], 10)
        assert (third.id, first.id, first.outcome) == ("third", "first", "regressed")
        assert first.counts == {"regression": 1, "failed": 1, "improvement": 1, "unchanged": 1}
        assert [each.id for each in comparisons.newest(connection, None, 1, offset=1)] == ["second"]
        with pytest.raises(NotFoundError):
            comparisons.load(connection, "second", ["ours"])
