import math
from datetime import UTC, datetime

import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported


def row(name="copy/8", real_time=2.0, **more):
    return {"name": name, "iterations": 9, "real_time": real_time, "cpu_time": 1.0, "time_unit": "s"} | more


def aggregate(statistic, real_time, **more):
    marks = {"run_name": "copy/8", "run_type": "aggregate", "aggregate_name": statistic}
    return row(f"copy/8_{statistic}", real_time, **marks, **more)


def report(*rows, **context):
    return {
        "context": {"date": "2026-03-01T12:00:00+02:00", "num_cpus": 8} | context,
        "benchmarks": list(rows),
    }


def test_each_row_has_its_own_time_unit_which_covers_no_counter():
    counted = row("a", time_unit="us", bytes_per_second=5e9, items_per_second=7.0, misses=3, label="x")
    imported = Imported(report(counted, row("b", time_unit="ms")), is_dry_run=False)
    assert imported.format == "google-benchmark"
    assert {
        each.metric: (each.median, each.unit, each.better, each.gating)
        for each in imported.results
        if each.benchmark == "a"
    } == {
        "time": (2e-6, "s", "lower", True),
        "cpu_time": (1e-6, "s", "lower", False),
        "bandwidth": (5e9, "B/s", "higher", False),
        "item_rate": (7, "items/s", "higher", False),
        "counter:misses": (3, "unit", None, False),
    }
    assert imported.result("time", "b").median == 2e-3


def test_repetitions_are_samples_and_spreads_are_left_out():
    repetitions = [row(real_time=time, run_type="iteration") for time in (1.0, 2.0, 6.0)]
    statistics = [aggregate(*each) for each in [("mean", 3.0), ("median", 2.0), ("stddev", 2.6), ("cv", 0.9)]]
    fit = {"name": "copy_RMS", "run_type": "aggregate", "aggregate_name": "RMS", "rms": 0.1}
    imported = Imported(report(*repetitions, *statistics, fit))
    assert imported.cases == ["copy/8"]
    assert imported.result("time").trials == [[1, 2, 6]]
    assert imported.result("time_mean").trials == [[3]]
    assert imported.left_out == {"rows of spreads, fits and other aggregates": 3}


def test_the_median_stands_in_where_only_aggregates_were_reported():
    time = Imported(report(aggregate("mean", 3.0), aggregate("median", 2.0))).result("time")
    assert (time.trials, time.gating) == ([[2]], True)


def test_old_aggregates_are_told_from_benchmarks_with_such_names():
    names = ["copy", "copy", "copy_mean", "copy_median", "copy_stddev", "rolling_mean"]
    imported = Imported(report(*map(row, names), {"name": "copy_BigO", "real_coefficient": 1.0}))
    assert imported.cases == ["copy", "rolling_mean"]


@pytest.mark.parametrize(
    ("marks", "status", "reason"),
    [
        ({"error_occurred": True, "error_message": "no memory"}, "failed", "no memory"),
        ({"skipped": True, "skip_message": "needs two GPUs"}, "skipped", "needs two GPUs"),
        ({}, "failed", "its time is written as zero"),
    ],
)
def test_a_zero_is_no_measurement(marks, status, reason):
    (result,) = Imported(report(row(real_time=0.0, **marks))).results
    assert (result.metric, result.status, result.reason, result.gating) == ("time", status, reason, True)


def test_one_failed_repetition_leaves_the_others():
    imported = Imported(report(row(real_time=0.0, error_occurred=True), row(ratio=math.nan)))
    assert imported.result("time").trials == [[2]]
    assert imported.left_out == {"failed or skipped repetitions": 1, "counters that are not numbers": 1}


def test_effort_is_no_part_of_a_name_unless_nothing_else_differs():
    names = ["a/min_time:0.500/repeats:3/manual_time/threads:2", "b/min_time:1.000", "b/min_time:2.000"]
    assert Imported(report(*map(row, names))).cases == ["a/manual_time/threads:2", *names[1:]]


@pytest.mark.parametrize(
    ("date", "moment"),
    [("2026-03-01T12:00:00+02:00", datetime(2026, 3, 1, 10, tzinfo=UTC)), ("2018-03-01 12:00:00", None)],
)
def test_a_date_counts_only_with_its_zone(date, moment):
    assert Imported(report(row(), date=date)).drafts[0].started_at == moment


def test_a_commit_in_the_context_is_only_a_guess():
    (draft,) = Imported(report(row(), commit_hash="abc1234")).drafts
    assert (draft.commit, draft.commit_is_a_guess) == ("abc1234", True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [({"time_unit": None}, "needs real_time and time_unit"), ({"real_time": "2"}, r"0\.real_time")],
)
def test_damage_is_named(damage, message):
    with pytest.raises(InvalidError, match=message):
        Imported(report(row(**damage)))
