import json
from datetime import UTC, datetime

import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported


def bench(name="parse", value=2, unit="s"):
    return {"name": name, "value": value, "unit": unit, "range": "± 1"}


def entry(*benches, tool="cargo", **commit):
    described = {
        "id": "c3" * 20,
        "author": {"name": "Ada", "email": "ada@example.com"},
        "message": "Speed up parsing\n\nSigned-off-by: Ada",
        "timestamp": "2026-03-01T12:00:00+02:00",
    }
    return {"commit": described | commit, "date": 1_772_400_000_000, "tool": tool, "benches": list(benches)}


def history(*entries, **suites):
    return {"lastUpdate": 1, "entries": {"Benchmark": list(entries)} | suites}


def script(*entries, **suites):
    return f"window.BENCHMARK_DATA = {json.dumps(history(*entries, **suites), indent=2)}"


@pytest.mark.parametrize("written", [script, history])
def test_each_entry_is_a_draft_and_each_point_is_converted(written):
    imported = Imported(written(entry(bench(value=900, unit="ns/iter")), entry(bench(value=1.1, unit="us"))))
    assert (imported.format, len(imported.drafts)) == ("github-action-benchmark", 2)
    assert [each.median for each in imported.results] == pytest.approx([9e-7, 1.1e-6])
    assert {(each.metric, each.unit, each.gating) for each in imported.results} == {("time", "s", True)}


def test_describes_the_commit_without_its_author():
    (draft,) = Imported(script(entry(bench())) + ";\n").drafts
    assert (draft.commit, draft.subject) == ("c3" * 20, "Speed up parsing")
    assert draft.commit_time == datetime(2026, 3, 1, 10, tzinfo=UTC)
    assert draft.started_at == datetime.fromtimestamp(1_772_400_000, UTC)
    assert "Ada" not in repr(draft)


def test_what_a_pull_request_says_is_not_about_its_commit():
    (draft,) = Imported(script(entry(bench(), url="https://example.com/a/b/pull/7/commits/c3"))).drafts
    assert (draft.commit_time, draft.subject) == (None, None)


def test_a_named_suite_is_a_parameter():
    assert Imported(script(entry(bench()), arm=[entry(bench())])).cases == ["parse", "parse(suite=arm)"]


@pytest.mark.parametrize(
    ("tool", "unit", "metric", "better"),
    [
        ("pytest", "iter/sec", "call_rate", "higher"),
        ("jmh", "ops/ms", "call_rate", "higher"),
        ("customBiggerIsBetter", "Percent", "Percent", "higher"),
        ("customSmallerIsBetter", "errors/s", "errors/s", "lower"),
    ],
)
def test_the_direction_follows_a_custom_tool_or_else_the_unit(tool, unit, metric, better):
    assert Imported(script(entry(bench(unit=unit), tool=tool))).result(metric).better == better


def test_the_columns_of_a_go_benchmark_are_metrics_of_one_case():
    columns = [(2, "ns/op"), (5, "MB/s"), (0, "allocs/op")]
    whole = bench("BenchmarkA", 2, "ns/op\t 5 MB/s\t 0 allocs/op")
    split = [bench(f"BenchmarkA - {unit}", value, unit) for value, unit in columns]
    imported = Imported(script(entry(whole, *split, tool="go")))
    assert imported.cases == ["BenchmarkA"]
    assert [(each.metric, each.trials, each.gating) for each in imported.results] == [
        ("time", [[2e-9]], True),
        ("bandwidth", [[5e6]], False),
        ("allocs", [[0]], False),
    ]


def test_the_aggregates_of_google_benchmark_are_not_measurements():
    values = [("a", 1), ("a", 3), ("a_median", 2), ("a_stddev", 9), ("b_median", 4), ("b_stddev", 9)]
    benches = [bench(*each) for each in values] + [{"name": "a_RMS", "unit": "undefined/iter"}]
    imported = Imported(script(entry(*benches, tool="googlecpp")))
    assert {each.benchmark: each.trials for each in imported.results} == {"a": [[1, 3]], "b": [[4]]}
    assert sum(imported.left_out.values()) == 4


@pytest.mark.parametrize("value", [0, None])
def test_a_time_of_zero_or_null_is_a_failure(value):
    assert Imported(script(entry(bench(value=value)))).result("time").status == "failed"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("window.BENCHMARK_DATA = load()", "line 1: not JSON"),
        (script(entry(bench()))[:-20], "cut short"),
        (f"{script()}\n{script()}", "twice"),
        (script(entry(bench(value="fast"))), r"entries\.Benchmark\.0\.benches\.0\.value"),
    ],
    ids=["code", "cut", "twice", "text"],
)
def test_damage_is_named(text, message):
    with pytest.raises(InvalidError, match=message):
        Imported(text)
