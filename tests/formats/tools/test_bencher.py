import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported

VERSION_0 = {
    "parse": {
        "throughput": {"value": 4},
        "Latency": {"value": 2, "lower_value": 5, "upper_value": 6},
        "cache-misses": {"value": 9},
    },
    "engine": {"File Size": {"value": 1024}},
}
VERSION_1 = {
    "parse": [
        {"parameters": {"size": 8, "simd": True}, "measures": {"latency": {"p50": 2, "p99": 9}}},
        {"measures": {"latency": {"value": 4}, "jitter": {"max": 1}}},
    ]
}


def test_built_in_measures_have_units_and_one_of_a_case_gates():
    imported = Imported(VERSION_0, is_dry_run=False)
    assert imported.format == "bencher"
    assert [(each.metric, each.median, each.unit, each.better, each.gating) for each in imported.results] == [
        ("call_rate", 4, "1/s", "higher", False),
        ("time", 2e-9, "s", "lower", True),
        ("counter:cache-misses", 9, "unit", None, False),
        ("file_size", 1024, "B", "lower", True),
    ]


def test_a_case_with_only_custom_measures_needs_the_unit():
    written = {"decode": {"speed": {"value": 3}}}
    speed = Imported(written, unit="ktok/s").result("speed")
    assert (speed.median, speed.better, speed.gating) == (3000, "higher", True)
    with pytest.raises(InvalidError, match="--unit"):
        Imported(written, is_dry_run=False)


def test_version_1_has_parameters_and_named_numbers():
    imported = Imported(VERSION_1)
    assert imported.cases == ["parse(size=8, simd=True)", "parse"]
    assert [each.median for each in imported.results] == [2e-9, 4e-9]
    assert imported.left_out == {"measures with no value, median or mean": 1}


def test_an_ignored_benchmark_keeps_its_series_and_does_not_gate():
    (result,) = Imported({"parse-bencher-ignore": {"latency": {"value": 1}}}).results
    assert (result.benchmark, result.gating) == ("parse", False)


def test_a_latency_of_zero_is_a_failure_and_a_count_of_zero_is_not():
    imported = Imported({"parse": {"latency": {"value": 0}, "allocations": {"value": 0}}})
    assert [each.status for each in imported.results] == ["failed", "ok"]


def test_damage_is_named():
    with pytest.raises(InvalidError, match=r"save\.latency\.value"):
        Imported(VERSION_0 | {"save": {"latency": {"value": None}}})
