"""What holds for all the serving formats: names, prices and alarms."""

import pytest

from perfwatch.formats.serving import portable_name
from tests.fixtures.costs import answer, daily, rent, store
from tests.fixtures.formats import Imported
from tests.formats.tools.test_aiperf import EXPORT
from tests.formats.tools.test_guidellm import REPORT
from tests.formats.tools.test_llama_bench import ROW
from tests.formats.tools.test_sglang import LINE
from tests.formats.tools.test_vllm_serve import SERVE
from tests.formats.tools.test_vllm_throughput import OFFLINE


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("acme/chat", "acme/chat"),
        ("/mnt/run-17/chat/", "chat"),
        ("/models/llama-8b/hf", "llama-8b/hf"),
        ("/runs/chat/checkpoint-500/hf", "chat/checkpoint-500/hf"),
        ("./model", "model"),
        ("C:\\models\\chat", "chat"),
        ("/cache/models--acme--chat/snapshots/0a1b/", "acme/chat"),
        ("https://me:hush@host?key=hush/more", "host"),
    ],
)
def test_a_model_has_one_name_on_every_host(written, name):
    assert portable_name(written) == name


def test_only_output_tokens_are_priced_as_output(perfwatch):
    files = {
        "aiperf": EXPORT,
        "guidellm": REPORT,
        "sglang": LINE | {"total_throughput": 9000.0},
        "vllm-serve": SERVE,
        "vllm-throughput": OFFLINE,
        "decode": ROW,
        "prefill": ROW | {"n_prompt": 100, "n_gen": 0},
        "both": ROW | {"n_prompt": 50, "n_gen": 50},
    }
    results = [
        result.model_copy(update={"benchmark": name})
        for name, content in files.items()
        for result in Imported(content).results
    ]
    store(daily([results]))
    rent(perfwatch, "3.60")  # a tenth of a cent a second
    costs = answer(perfwatch, "cost")
    assert {cost["benchmark"]: (cost["per_million_tokens"], cost["per_request"]) for cost in costs} == {
        **dict.fromkeys(("aiperf", "guidellm", "sglang", "vllm-serve"), pytest.approx((1, 0.0005))),
        "vllm-throughput": (None, pytest.approx(0.0002)),
        "decode": (pytest.approx(1), None),
        "prefill": (None, None),
        "both": (None, None),
    }


def test_requests_that_begin_to_fail_raise_an_alert(perfwatch):
    store(daily([Imported(SERVE | {"completed": completed}).results for completed in [4] * 12 + [3] * 8]))
    (alert,) = answer(perfwatch, "alerts")
    assert [(each["metric"], each["verdict"]) for each in alert["changes"]] == [
        ("success_rate", "regression")
    ]
