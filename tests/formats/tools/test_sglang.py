"""SGLang's `bench_serving`."""

import json
import math

import pytest

from tests.fixtures.formats import Imported

LINE = {
    "backend": "sglang",
    "dataset_name": "random",
    "request_rate": math.inf,
    "max_concurrency": None,
    "sharegpt_output_len": None,
    "random_input_len": 512,
    "random_output_len": 64,
    "duration": 5.0,
    "completed": 10,
    "output_throughput": 1000.0,
    "median_e2e_latency_ms": 900.0,
    "median_ttft_ms": 50.0,
    "median_itl_ms": 8.0,
}
SERVER = {"model_path": "/srv/chat-8b", "api_key": "hush", "device": "cuda", "tp_size": 4, "version": "0.5.1"}


def lines(*changes):
    return Imported("\n".join(json.dumps(LINE | each) for each in changes))


def test_lines_are_told_apart_by_the_settings_that_applied():
    imported = lines({}, {"concurrency": 7.7}, {"dataset_name": "sharegpt", "request_rate": 4.0})
    assert imported.format == "sglang"
    assert imported.cases == [
        "sglang(dataset=random, random_input_len=512, random_output_len=64, request_rate=inf)",
        "sglang(dataset=sharegpt, request_rate=4)",
    ]
    assert imported.result("latency_p50", dataset="random").trials == [[0.9], [0.9]]
    assert imported.result("request_rate", dataset="sharegpt").median == 2


@pytest.mark.parametrize("rate", [4.0, "trace"])
def test_without_tpot_or_a_count_of_failures_others_gate(rate):
    gating = {each.metric for each in lines({"request_rate": rate}).results if each.gating}
    assert gating == {"throughput", "ttft_p50", "itl_p50", "completed_requests"}


def test_details_count_the_failures():
    assert lines({"completed": 1, "errors": ["", "refused"]}).result("success_rate").median == 0.5


def test_no_completed_request_is_a_failure():
    imported = lines({"completed": 0, "output_throughput": 0.0, "median_e2e_latency_ms": math.nan})
    assert {each.status for each in imported.results} == {"failed"}


@pytest.mark.parametrize(
    ("more", "count"),
    [
        ({"dp_size": 2}, 8),
        ({"dp_size": 2, "enable_dp_attention": True}, 4),
        ({"disaggregation_mode": "decode"}, None),
    ],
)
def test_the_server_gives_its_model_version_and_size_but_not_its_key(more, count):
    imported = lines({"server_info": SERVER | more})
    (draft,) = imported.drafts
    assert (draft.count, draft.environment) == (count, {"sglang": "0.5.1"})
    assert imported.result("throughput", model="chat-8b", tp_size="4").median == 1000
    assert "hush" not in repr(draft)


def test_the_first_versions_keys_mean_the_same():
    old = {key.removesuffix("_ms"): value for key, value in LINE.items()}
    old |= {
        "output_token_throughput": old.pop("output_throughput"),
        "benchmark_duration": old.pop("duration"),
    }
    assert Imported(old).results == Imported(LINE).results


def test_vllms_metadata_does_not_make_its_file_one_of_these():
    assert lines({"model_id": "m", "num_prompts": 10, "request_throughput": 2.0}).format == "vllm-serve"


def test_a_tag_that_looks_like_a_key_is_left_out():
    assert lines({"tag": "sk-hush"}).cases == lines({}).cases


def test_a_line_without_a_completed_request_lowers_the_count():
    assert lines({}, {}, {}, {"completed": 0}).result("completed_requests").median == 7.5
