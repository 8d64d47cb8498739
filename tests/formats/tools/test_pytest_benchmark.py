from datetime import UTC, datetime

import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported

SHA = "a1" * 20


def benchmark(fullname="tests/test_sort.py::test_sort[8]", **stats):
    return {
        "name": fullname.partition("::")[2],
        "fullname": fullname,
        "params": {"keys": "UNSERIALIZABLE[<object object at 0x7f00>]"},
        "stats": {"median": 0.002, "mean": 0.003, "stddev": 0.001, "rounds": 3, "iterations": 10} | stats,
    }


def report(*benchmarks, **commit):
    return {
        "machine_info": {"node": "ci-4", "python_version": "3.12.1", "cpu": {"brand_raw": "EPYC 9654"}},
        "commit_info": {"id": SHA, "time": "2026-03-01T12:00:00+02:00", "branch": "main"} | commit,
        "benchmarks": list(benchmarks or [benchmark()]),
        "datetime": "2026-03-02T08:00:00.5",
    }


def test_the_median_gates_and_is_already_for_one_call():
    imported = Imported(report())
    assert imported.format == "pytest-benchmark"
    assert [(each.metric, each.trials, each.unit, each.gating) for each in imported.results] == [
        ("time", [[0.002]], "s", True),
        ("time_mean", [[0.003]], "s", False),
    ]


def test_rounds_are_the_samples_of_one_process():
    imported = Imported(report(benchmark(data=[0.001, 0.002, 0.006])))
    assert imported.result("time").trials == [[0.001, 0.002, 0.006]]


def test_shortened_rounds_give_way_to_the_median():
    imported = Imported(report(benchmark(data=[0.006, "..."])))
    assert imported.result("time").trials == [[0.002]]
    assert imported.left_out == {"lists of rounds that were cut short": 1}


def test_equal_names_in_two_modules_stay_apart():
    imported = Imported(report(benchmark("a.py::test_x[1]"), benchmark("b.py::test_x[1]")))
    assert imported.cases == ["a.py::test_x[1]", "b.py::test_x[1]"]


def test_a_time_of_zero_is_a_failure():
    assert [each.status for each in Imported(report(benchmark(median=0, mean=0))).results] == ["failed"]


def test_describes_the_commit_and_the_machine():
    (draft,) = Imported(report(dirty=True)).drafts
    assert (draft.commit, draft.branch, draft.dirty, draft.cpu) == (SHA, "main", True, "EPYC 9654")
    assert draft.commit_time == datetime(2026, 3, 1, 10, tzinfo=UTC)
    assert draft.started_at == datetime(2026, 3, 2, 8, 0, 0, 500_000, tzinfo=UTC)
    assert draft.environment == {"host": "ci-4", "cpu": "EPYC 9654", "python": "3.12.1"}


@pytest.mark.parametrize(("commit", "branch"), [("unversioned", "(unknown)"), ("unknown", "(detached head)")])
def test_placeholders_are_not_taken_for_names(commit, branch):
    (draft,) = Imported(report(id=commit, branch=branch, time=None)).drafts
    assert (draft.commit, draft.branch, draft.commit_time) == (None, None, None)


def test_damage_is_named():
    with pytest.raises(InvalidError, match=r"benchmarks\.0\.stats\.median"):
        Imported(report(benchmark(median=True)))
