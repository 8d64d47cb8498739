import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch import bench
from perfwatch.bench.declaration import Declaration
from perfwatch.bench.failures import CaseError
from perfwatch.bench.servers.responses import as_responses, check_repeats, serving_values

RESPONSES = [
    bench.Response(arrival=10, chunk_times=[11, 12, 15], output_tokens=5),  # a chunk may hold several tokens
    bench.Response(arrival=11, chunk_times=[14], output_tokens=1),
    bench.Response(arrival=12, chunk_times=[14, 18], output_tokens=2),
]


def test_the_definitions():
    assert serving_values(RESPONSES, bench.Slo(None, None)) == pytest.approx(
        {
            "ttft_mean": 2,
            "ttft_p50": 2,
            "tpot_mean": 2.5,
            "tpot_p50": 2.5,  # of 1 and 4: a single token has none
            "itl_mean": 8 / 3,
            "itl_p50": 3,  # of 1, 3 and 4: the wait for the first is no gap
            "latency_mean": 14 / 3,
            "latency_p50": 5,
            "goodput": 3 / 8,
        }
    )


@pytest.mark.parametrize(
    ("slo", "good"),
    [
        (bench.Slo(ttft=2, tpot=None), 2),  # equality passes
        (bench.Slo(ttft=None, tpot=0.1), 1),  # the single token
        (bench.Slo(ttft=2, tpot=1), 1),
        (bench.Slo(None, None, latency=5), 2),
        (bench.Slo(), 0),
    ],
)
def test_goodput_counts_requests_that_meet_every_limit(slo, good):
    assert serving_values(RESPONSES, slo)["goodput"] == good / 8


@pytest.mark.parametrize(
    ("count", "reported"), [(19, [50]), (20, [50, 95]), (99, [50, 95]), (100, [50, 95, 99])]
)
@given(seed=st.integers(0, 2**32 - 1))
def test_percentiles_are_numpys_where_there_are_values_enough(count, reported, seed):
    waits = np.random.default_rng(seed).exponential(size=count)
    values = serving_values([bench.Response(0, [wait], 1) for wait in waits], bench.Slo())
    found = {name: value for name, value in values.items() if name.startswith("ttft_p")}
    assert found == pytest.approx({f"ttft_p{percent}": np.percentile(waits, percent) for percent in reported})
    assert not any(name.startswith(("tpot", "itl")) for name in values)


@given(st.lists(st.floats(1e-3, 10), min_size=2, max_size=30))
def test_with_a_token_in_each_chunk_tpot_is_the_mean_gap(gaps):
    values = serving_values([bench.Response(0, list(itertools.accumulate(gaps)), len(gaps))], bench.Slo())
    assert values["tpot_mean"] == pytest.approx(values["itl_mean"])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (None, "must return a list of bench.Response"),
        ([], "must return a list"),
        ([(0, [1], 1)], "must return a list"),
        ([bench.Response(0, [1], [7, 8])], "a list of times and a count"),
        ([bench.Response(0, [], 0)], "at least one chunk"),
        ([bench.Response(0, [1, 2], 1)], "a token for each"),
        ([bench.Response(5, [1], 1)], "run forwards"),
        ([RESPONSES[0], bench.Response(0, [float("nan")], 1)], "response 1 must have finite times"),
    ],
)
def test_what_is_no_response_is_named(output, message):
    with pytest.raises(CaseError, match=message):
        as_responses(output)


def test_numpy_numbers_become_plain_ones():
    (response,) = as_responses([bench.Response(np.float32(0), np.array([0.5, 1]), np.int64(3))])
    assert json.dumps(vars(response)) == '{"arrival": 0.0, "chunk_times": [0.5, 1.0], "output_tokens": 3}'


def test_a_call_must_repeat_the_first_and_hold_its_own_times():
    check_repeats(RESPONSES, {"tokens": 8, "requests": 3}, call_seconds=8)
    with pytest.raises(CaseError, match="every call must serve the same"):
        check_repeats(RESPONSES[:2], {"tokens": 8, "requests": 3}, call_seconds=8)
    with pytest.raises(CaseError, match="in seconds, on one clock"):
        check_repeats(RESPONSES, {"tokens": 8, "requests": 3}, call_seconds=0.008)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"slo": bench.Slo()}, "track", "must start with time_"),
        ({"gate": ["goodput"]}, "time", "gate is for bench.serving"),
        ({"slo": bench.Slo(), "metrics": {"goodput": bench.Metric("s")}}, "time", "write gate=['goodput']"),
        ({"slo": bench.Slo(), "metrics": {"own": bench.Metric("s")}}, "time", "need a function as values"),
        ({"values": dict}, "time", "values needs metrics"),
    ],
)
def test_options_that_do_not_go_together(options, kind, message):
    assert message in Declaration(**options).conflict(kind)


def test_a_function_with_the_wrong_arguments_is_named():
    with pytest.raises(CaseError, match=r"given as tags must take \(int, str\)"):
        Declaration(tags=lambda self, size, mode: []).tags_of([1, "eager"])


@pytest.mark.usefixtures("bare_python", "in_process")
def test_a_serving_benchmark_in_a_comparison(project):
    suite = """
        import time
        import engine
        from perfwatch import bench

        @bench.serving(
            slo=bench.Slo(ttft=0.0011, tpot=None),
            gate=["ttft_mean", "goodput", "itl_p99"],
            metrics={"longest": bench.Metric("tokens", None)},
            values=lambda responses, count: {"longest": responses[-1].output_tokens},
            tags=lambda count: ["quick"] * (count == 20),
            threshold=0.1,
        )
        def time_serve(count):
            time.sleep(0.005)
            return [bench.Response(0, [engine.WAIT, 0.005], 2 + n) for n in range(count)]
        time_serve.params, time_serve.warmup_time = [2, 20], 0
    """
    project.commit({"engine.py": "WAIT = 0.001", "benchmarks/b.py": suite})
    project.commit({"engine.py": "WAIT = 0.0012"})
    results = project.json("compare", "HEAD~", "HEAD", "--tag", "quick", "--budget", "0", exits=1)["results"]
    assert {tuple(row["params"].values()) for row in results} == {("20",)}
    found = {row["metric"]: row for row in results}
    assert {name for name, row in found.items() if row["gating"]} >= {"throughput", "ttft_mean", "goodput"}
    assert (found["ttft_mean"]["verdict"], found["ttft_mean"]["change"]) == ("regression", pytest.approx(0.2))
    assert [found["goodput"][key] for key in ("base", "head", "verdict")] == [4000, 0, "regression"]
    assert found["throughput"]["head"] * found["time"]["head"] == pytest.approx(sum(range(2, 22)))
    assert found["longest"]["head"] == pytest.approx(21)
    assert "ttft_p95" in found
    assert "ttft_p99" not in found
    assert found["itl_p99"]["verdict"] == "unavailable"  # one that gates must not just vanish
