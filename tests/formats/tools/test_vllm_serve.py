"""`vllm bench serve`, and with it what all the load generators share."""

import json
from datetime import UTC, datetime

import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats import serving
from perfwatch.formats.source import Source
from perfwatch.formats.tools import vllm_serve
from tests.fixtures.formats import Imported

SERVE = {
    "date": "20260301-120000",
    "backend": "openai",
    "model_id": "acme/chat-8b",
    "tokenizer_id": "acme/chat-8b",
    "num_prompts": 4,
    "request_rate": "inf",
    "burstiness": 1.0,
    "max_concurrency": None,
    "duration": 2.0,
    "completed": 4,
    "total_output_tokens": 2000,
    "request_throughput": 2.0,
    "request_goodput:": 1.5,
    "output_throughput": 1000.0,
    "total_token_throughput": 9000.0,
    "median_ttft_ms": 200.0,
    "std_ttft_ms": 80.0,
    "p99.9_ttft_ms": 400.0,
    "median_tpot_ms": 10.0,
    "mean_e2el_ms": 1500.0,
}
CASE = "acme/chat-8b(backend=openai, num_prompts=4, request_rate=inf)"


def lines(*changes):
    return Imported("\n".join(json.dumps(SERVE | each) for each in changes))


def gating(imported):
    return {each.metric for each in imported.results if each.gating}


def test_metrics_have_the_names_and_units_of_our_own():
    imported = Imported(SERVE)
    assert (imported.format, imported.cases, imported.left_out) == ("vllm-serve", [CASE], {"spreads": 1})
    assert imported.drafts[0].started_at == datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert {each.metric: (each.median, each.unit, each.better) for each in imported.results} == {
        "throughput": (1000, "tokens/s", "higher"),
        "total_throughput": (9000, "tokens/s", "higher"),
        "request_rate": (2, "requests/s", "higher"),
        "goodput": (1.5, "requests/s", "higher"),
        "ttft_p50": (0.2, "s", "lower"),
        "ttft_p99.9": (0.4, "s", "lower"),
        "tpot_p50": (0.01, "s", "lower"),
        "latency_mean": (1.5, "s", "lower"),
        "success_rate": (1, "share", "higher"),
    }


def test_latency_gates_only_where_the_load_sets_the_rate():
    assert gating(Imported(SERVE)) == {"throughput", "success_rate"}
    assert gating(lines({"request_rate": 2.0})) == {"throughput", "success_rate", "ttft_p50", "tpot_p50"}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"completed": 0}, "all 4 requests failed"),
        ({}, "requests were completed, but the throughput is zero"),
    ],
)
def test_zeros_are_a_failure(change, reason):
    imported = lines({"output_throughput": 0.0, "median_ttft_ms": 0.0} | change)
    assert [(each.metric, each.status, each.reason) for each in imported.results] == [
        ("throughput", "failed", reason),
        ("ttft_p50", "failed", reason),
    ]


@pytest.mark.parametrize(("good", "failed"), [(1, 2), (2, 1)])
def test_failed_trials_beside_good_ones_lower_the_success_rate(good, failed):
    imported = lines(*[{}] * good, *[{"completed": 0}] * failed)
    assert imported.result("throughput").trials == [[1000]] * good
    assert imported.result("success_rate").median == pytest.approx(good / 3)
    assert imported.left_out["runs that failed"] == failed


def test_a_latency_of_zero_or_nan_was_not_measured_but_a_goodput_of_zero_was():
    imported = lines({"median_tpot_ms": 0.0, "mean_e2el_ms": float("nan"), "request_goodput:": 0.0})
    assert not {"tpot_p50", "latency_mean"} & {each.metric for each in imported.results}
    assert imported.result("goodput").median == 0


def test_failed_requests_lower_the_success_rate_and_are_no_samples():
    details = {"ttfts": [0.1, 0.0, 0.2, 0.4], "errors": ["", "hush", "", ""], "generated_texts": ["hush"] * 4}
    imported = lines({"completed": 3} | details)
    assert imported.result("success_rate").median == 0.75
    assert imported.result("ttft_p50").trials == [[0.1, 0.2, 0.4]]
    assert imported.left_out == {"spreads": 1, "failed requests": 1, "generated texts": 4}
    assert "hush" not in repr(imported.drafts)


def test_many_samples_are_thinned_around_the_same_median():
    gaps = [number**2 / 1e6 for number in range(1, 3002)]
    result = lines({"itls": [gaps[::2], gaps[1::2]], "median_itl_ms": gaps[1500] * 1e3}).result("itl_p50")
    assert (len(result.trials[0]), result.median) == (999, pytest.approx(gaps[1500]))


def test_appended_runs_are_trials_unless_their_workloads_differ():
    imported = lines({}, {"output_throughput": 990.0, "date": "yesterday"}, {"cache": "on"})
    assert imported.cases == [CASE, CASE.replace(")", ", cache=on)")]
    assert imported.results[0].trials == [[1000], [990]]


def test_a_sweeps_settings_name_the_case_and_its_measurements_do_not():
    swept = {"max_num_seqs": 8, "gpu_memory_utilization": 0.9, "compilation_config": {"key": "hush"}}
    imported = lines(*(swept | {"run_number": run, "new_rate": 1 / (3 + 4 * run)} for run in (0, 1)))
    assert list(imported.result("throughput").params)[3:] == list(swept)
    assert len(imported.result("throughput").trials) == 2
    assert "hush" not in repr(imported.drafts)


def test_versions_describe_the_run():
    imported = lines({"vllm_version": "0.9"}, {"vllm": "1.0"})
    assert imported.cases == [CASE]
    assert [draft.environment for draft in imported.drafts] == [{"vllm_version": "0.9"}, {"vllm": "1.0"}]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("HF_TOKEN_RO", "hush"),
        ("question", "hush"),
        ("build_number", 99812),
        ("label", "sk-hush"),
        ("label", "nightly-2026-03-01"),
        ("dataset", "https://me:hush@host/data"),
        ("vllm", "glpat-hush"),
        ("param_api_key", "hush"),
        ("param_aws", "AKIAhush"),
        ("param_question", "Summarise my hush"),
    ],
)
def test_other_metadata_is_named_and_left_out(key, value):
    imported = lines({key: value})
    assert (imported.cases, imported.left_out) == ([CASE], {"spreads": 1, f"values of the metadata {key}": 1})
    assert str(value) not in repr(imported.drafts)


def test_known_and_marked_settings_name_the_case():
    settings = {"TP": 8, "input_token": "128", "gpu": "NVIDIA H100", "label": "base", "param_lora": "a"}
    assert lines(settings).cases == [CASE[:-1] + "".join(f", {k}={v}" for k, v in settings.items()) + ")"]


def test_metadata_gives_the_commit_and_the_number_of_gpus():
    drafts = lines({"commit": "a" * 40, "total_gpus": 8}, {"git_sha": "abc1234", "num_gpus": "2"}).drafts
    assert [(each.commit, each.commit_is_a_guess, each.count) for each in drafts] == [
        ("a" * 40, True, 8),
        ("abc1234", True, 2),
    ]


@pytest.mark.parametrize(
    ("key", "values", "cause"),
    [
        ("model_id", ("/a/chat", "/b/chat"), "the model's path"),
        ("total_input_tokens", (1024, 262144), "mean input lengths range from 256 to 65,536"),
        ("total_output_tokens", (2000, 4000), "mean output lengths"),
        ("adapter", ("hush", "hush2"), "the metadata adapter"),
    ],
)
def test_workloads_that_only_share_a_name_are_refused(key, values, cause):
    with pytest.raises(InvalidError, match=f"{cause}.*--metadata param_NAME") as refusal:
        lines(*({key: value} for value in values))
    assert "hush" not in str(refusal.value)


def test_of_an_appended_file_only_the_latest_records_are_trials():
    old = {"date": "20260228-120000", "output_throughput": 2000.0, "build": "1", "vllm": "0.9"}
    records = [SERVE | each for each in (old, {}, {"date": "20260301-130000", "trial": "2"})]
    source = Source(json.dumps(records).encode())
    (draft,) = vllm_serve.read(source)
    assert draft.started_at == datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert (source.left_out[serving.OLD_RECORDS], serving.POOLED in source.notes) == (1, True)
    assert Imported(records).result("throughput").trials == [[1000], [1000]]


def test_embeddings_gate_on_requests():
    embedded = {key: value for key, value in SERVE.items() if "output" not in key}
    assert gating(Imported(embedded)) == {"request_rate", "success_rate"}


@pytest.mark.parametrize("field", ["completed", "output_throughput", "median_ttft_ms", "ttfts"])
def test_damage_is_named(field):
    with pytest.raises(InvalidError, match=f"as vllm-serve: {field}: "):
        lines({field: "fast"})
