"""`vllm bench throughput`."""

from tests.fixtures.formats import Imported

OFFLINE = {
    "elapsed_time": 20.0,
    "num_requests": 100,
    "total_num_tokens": 60_000,
    "requests_per_second": 5.0,
    "tokens_per_second": 3000.0,
}


def test_its_tokens_are_prompts_and_outputs_together():
    imported = Imported(OFFLINE, name="offline")
    assert (imported.format, imported.cases) == ("vllm-throughput", ["offline(num_requests=100)"])
    assert [(each.metric, each.median, each.unit, each.gating) for each in imported.results] == [
        ("request_rate", 5, "requests/s", True),
        ("total_throughput", 3000, "tokens/s", False),
        ("time", 20, "s", False),
    ]


def test_a_rate_of_zero_is_a_failure():
    (result,) = Imported(OFFLINE | {"requests_per_second": 0.0, "tokens_per_second": 0.0}).results
    assert (result.metric, result.status, result.gating) == ("request_rate", "failed", True)
