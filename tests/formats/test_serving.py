"""What holds for all the serving formats: names, prices, alarms and damage."""

import copy
import math
import random
from contextlib import suppress

import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats.serving import portable_name
from tests.fixtures.costs import answer, daily, rent, store
from tests.fixtures.formats import Imported
from tests.formats.tools.test_aiperf import EXPORT, PHASED_CONFIG
from tests.formats.tools.test_guidellm import REPORT
from tests.formats.tools.test_llama_bench import ROW
from tests.formats.tools.test_sglang import LINE, SERVER
from tests.formats.tools.test_vllm_latency import LATENCY
from tests.formats.tools.test_vllm_serve import SERVE
from tests.formats.tools.test_vllm_throughput import OFFLINE

WRONG = [
    None,
    True,
    -1,
    0,
    1e308,
    10**400,
    math.nan,
    math.inf,
    "",
    "x\0\ud800",
    [],
    [[]],
    [None],
    {},
    {"": {}},
]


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


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize(
    "content",
    [
        SERVE | {"ttfts": [0.2], "itls": [[0.01]], "median_itl_ms": 10, "run_number": 0, "cache": "on"},
        LATENCY,
        OFFLINE,
        LINE | {"server_info": SERVER},
        REPORT,
        EXPORT,
        EXPORT | {"input_config": PHASED_CONFIG},
        ROW | {"devices": "CUDA0"},
    ],
)
def test_a_wrong_value_anywhere_is_read_or_refused(content):
    chance = random.Random(9)
    for _ in range(60):
        records = [content, copy.deepcopy(content)]
        holder, key = chance.choice([(records, 1), *places(records[1])])
        holder[key] = chance.choice(WRONG)
        chance.shuffle(records)
        with suppress(InvalidError):
            for result in Imported(records).results:
                result.model_dump_json()
