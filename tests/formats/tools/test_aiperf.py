"""AIPerf's layouts."""

import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported

METRICS = {
    "request_count": {"unit": "requests", "avg": 9.0},
    "error_request_count": {"unit": "requests", "avg": 1.0},
    "request_throughput": {"unit": "requests/sec", "avg": 2.0, "p50": None},
    "output_token_throughput": {"unit": "tokens/sec", "avg": 1000.0},
    "output_token_throughput_per_user": {"unit": "tokens/sec/user", "avg": 90.0},
    "inter_token_latency": {"unit": "ms", "avg": 11.0, "p50": 10.0, "std": 2.0},
    "inter_chunk_latency": {"unit": "us", "avg": 30_000.0},
}
TTFT = {"unit": "ms", "avg": 210.0, "p50": 200.0}
CONFIG = {
    "endpoint": {"model_names": ["acme/chat"], "type": "chat", "streaming": True, "api_key": "hush"},
    "input": {"prompt": {"input_tokens": {"mean": 256}}},
    "loadgen": {"request_rate": 2.0, "request_count": 10},
    "cli_command": "aiperf profile --api-key hush",
}
PHASED_CONFIG = {
    "models": {"items": [{"name": "acme/chat"}]},
    "endpoint": {"type": "chat", "streaming": True},
    "datasets": [{"name": "main", "type": "synthetic", "prompts": {"isl": {"mean": 256.0}}}],
    "phases": [
        {"name": "warmup", "type": "concurrency", "concurrency": 1},
        {"name": "profiling", "type": "poisson", "rate": 2.0, "requests": 10},
    ],
}
RUN = {"input_config": CONFIG, "was_cancelled": False, "start_time": "2026-03-01T12:00:00"}
EXPORT = (
    RUN | METRICS | {"time_to_first_token": TTFT, "warmup_metrics": {"time_to_first_token": {"avg": 9e3}}}
)


@pytest.mark.parametrize(
    "content", [EXPORT, EXPORT | {"input_config": PHASED_CONFIG}, RUN | {"records": METRICS | {"ttft": TTFT}}]
)
def test_every_layout_gives_the_same_case_and_values(content):
    imported = Imported(content)
    case = "acme/chat(endpoint=chat, streaming=True, request_rate=2, requests=10, input_tokens=256)"
    assert (imported.format, imported.cases) == ("aiperf", [case])
    gating = {each.metric: each.median for each in imported.results if each.gating}
    assert gating == pytest.approx(
        {"throughput": 1000, "ttft_p50": 0.2, "tpot_p50": 0.01, "success_rate": 0.9}
    )
    assert imported.result("itl_mean").median == pytest.approx(0.03)
    assert imported.left_out["other metrics"] == 1
    assert "hush" not in repr(imported.drafts)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (EXPORT | {"was_cancelled": True}, "the run was cancelled, or ended early"),
        (EXPORT | {"is_complete": False}, "the run was cancelled, or ended early"),
        (
            RUN | {"error_summary": [{"error_details": {"message": "hush"}, "count": 10}]},
            "all 10 requests failed",
        ),
    ],
)
def test_a_run_that_is_not_whole_is_a_failure(content, reason):
    imported = Imported(content)
    assert {(each.status, each.reason) for each in imported.results} == {("failed", reason)}
    assert imported.result("throughput").gating


def test_embeddings_gate_on_requests():
    embedded = {key: value for key, value in EXPORT.items() if "token" not in key}
    embedded["input_config"] = {"endpoint": {"type": "embeddings"}}
    assert Imported(embedded).result("request_rate").gating


def test_a_unit_of_another_kind_is_refused():
    with pytest.raises(InvalidError, match="time_to_first_token: its unit 'tokens' does not convert to s"):
        Imported(EXPORT | {"time_to_first_token": TTFT | {"unit": "tokens"}})
