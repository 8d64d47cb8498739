"""GuideLLM's three layouts."""

import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported


def measured(mean, median):
    successful = {"mean": mean, "median": median, "std_dev": 1, "percentiles": {"p05": 1, "p99": 2 * mean}}
    return {"successful": successful, "total": {"mean": 7, "median": 7}}


METRICS = {
    "requests_per_second": measured(2, 1),
    "output_tokens_per_second": measured(1000, 85),
    "tokens_per_second": measured(9000, 90),
    "request_latency": measured(1.5, 1.4),
    "time_to_first_token_ms": measured(210, 200),
    "inter_token_latency_ms": measured(11, 10),
    "time_per_output_token_ms": measured(13, 12),
}
TOTALS = {"successful": 3, "errored": 1, "incomplete": 2}
CONSTANT = {"type_": "constant", "rate": 2.0, "max_concurrency": 512}
CASE = "acme/chat(strategy=constant, rate=2, output_tokens=64, prompt_tokens=256)"


def benchmark(strategy=CONSTANT, profile="constant", totals=TOTALS, **more):
    backend = {"model": "acme/chat", "api_key": "hush", "target": "https://me:hush@host"}
    return {
        "type_": "generative_benchmark",
        "config": {"strategy": strategy, "profile": {"kind": profile}, "backend": backend},
        "metrics": METRICS | {"request_totals": totals},
        "start_time": 1772366400.5,
    } | more


def report(*benchmarks, data=({"kind": "synthetic_text", "prompt_tokens": 256, "output_tokens": 64},)):
    return {"metadata": {"version": 2}, "config": {"spec": {"data": list(data)}}, "benchmarks": [*benchmarks]}


REPORT = report(benchmark())
FIRST_VERSION = {
    "metadata": {"version": 1},
    "args": {"data": ['{"prompt_tokens": 256, "output_tokens": 64}']},
    "benchmarks": [benchmark()],
}
UNVERSIONED = {
    "type_": "generative_benchmark",
    "args": {"strategy": CONSTANT},
    "worker": {"backend_model": "acme/chat"},
    "request_loader": {"data": "prompt_tokens=256,output_tokens=64"},
    "request_totals": TOTALS,
    "metrics": METRICS,
}


@pytest.mark.parametrize("content", [REPORT, FIRST_VERSION, {"benchmarks": [UNVERSIONED]}])
def test_every_layout_gives_the_same_case_and_values(content):
    imported = Imported(content)
    assert (imported.format, imported.cases) == ("guidellm", [CASE])
    assert {each.metric: each.median for each in imported.results if each.gating} == {
        "throughput": 1000,
        "ttft_p50": 0.2,
        "tpot_p50": 0.01,
        "success_rate": 0.75,
    }
    assert imported.result("time_per_token_with_first_p50").median == 0.012
    assert imported.result("latency_p99").median == 3
    assert imported.left_out == {"failed requests": 1, "requests that the end of a run cut off": 2}


def test_a_sweeps_rates_were_measured_and_name_no_case():
    strategies = [{"type_": "synchronous"}, {"type_": "throughput"}, CONSTANT | {"rate": 3.1415}]
    imported = Imported(report(*(benchmark(each, "sweep") for each in strategies), data=()))
    assert imported.cases == [
        "acme/chat(strategy=synchronous)",
        "acme/chat(strategy=throughput)",
        "acme/chat(strategy=constant, sweep_step=2)",
    ]
    assert not imported.result("ttft_p50", sweep_step="2").gating


@pytest.mark.parametrize(("written", "kept"), [([100, 200, 400], [0.1, 0.2, 0.4]), ([400], [0.2])])
def test_requests_are_samples_if_they_give_the_tools_median(written, kept):
    requests = [{"time_to_first_token_ms": each, "prompt": "hush", "output": "hush"} for each in written]
    imported = Imported(report(benchmark(requests={"successful": requests})))
    assert imported.result("ttft_p50").trials == [kept]
    assert "hush" not in repr(imported.drafts)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (["/home/me/chats.jsonl"], "chats.jsonl"),
        ([{"kind": "huggingface", "source": "acme/chats"}], "acme/chats"),
        (["https://me:hush@host/chats.csv?key=hush"], "chats.csv"),
        (["Tell me a story"], None),
        ([{"kind": "in_memory_item_list", "data": ["hush"]}], None),
    ],
)
def test_a_data_set_is_named_and_prompts_are_not(data, name):
    assert Imported(report(benchmark(), data=data)).results[0].params.get("data") == name


def test_no_successful_request_is_a_failure():
    imported = Imported(report(benchmark(totals={"successful": 0, "errored": 5})))
    assert {each.reason for each in imported.results} == {"all 5 requests failed"}


def test_a_later_version_is_refused():
    with pytest.raises(InvalidError, match="its version is 3"):
        Imported(REPORT | {"metadata": {"version": 3}})


def test_a_prompt_of_many_slashes_is_no_data_set_and_takes_no_time():
    imported = Imported(report(benchmark(), data=["/" * 1_000_000 + " "]))
    assert imported.cases == ["acme/chat(strategy=constant, rate=2)"]
