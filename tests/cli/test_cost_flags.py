import shlex

import pytest

from perfwatch.cli import cost_flags
from tests.fixtures.costs import answer, daily, rent, served, store


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (cost_flags.dollars, "$2.50", 2.5),
        (cost_flags.dollars, "$30,000", 30_000),
        (cost_flags.dollars, "30K", 30_000),
        (cost_flags.count, "2B", 2e9),
        (cost_flags.count, "1.5e9", 1.5e9),
        (cost_flags.count, "2_000_000", 2e6),
        (cost_flags.share, "60 %", 0.6),
        (cost_flags.years, "18 months", 1.5),
        (cost_flags.weighted, "decode(batch=8)", ("decode(batch=8)", None)),
        (cost_flags.weighted, "*batch=8*", ("*batch=8*", None)),
        (cost_flags.weighted, "decode(batch=8)@H100=75%", ("decode(batch=8)@H100", 75)),
    ],
)
def test_amounts_are_read_as_people_type_them(parse, text, value):
    assert parse("--flag", text) == value


def test_each_mistake_gets_one_line_that_names_its_cause(perfwatch):
    store(daily([served(1000) + served(200, batch="1")]))
    mistakes = {
        "price set": "--gpu-hour",
        "price set --gpu-hour 2,50": "--gpu-hour",
        "price set --gpu-hour .50": "shell",
        "price set --gpu-hour 1e999": "--gpu-hour",
        "price set --gpu-hour 2 --electricity 0.1": "--electricity is for owned",
        "price set --gpu-hour 2 --utilisation 60": "--utilisation",
        "price set --gpu-hour 2 --since 2026-02-30": "--since",
        "price set --gpu-hour 2 --gpus 0": "--gpus",
        "price set --purchase 30k --lifetime 4": "--electricity",
        "price set --purchase 30k --lifetime 4 --electricity 0 --pue nan": "--pue",
        "price remove 7": "no price 7",
        "traffic set": "--output-tokens",
        "traffic set --output-tokens 2B": "--output-case",
        "traffic set --output-tokens lots --output-case *8*": "--output-tokens",
        "traffic set --output-tokens 2B --output-case decode": "matches 2 cases",
        "traffic set --output-tokens 2B --output-case typo": "no case matches 'typo'",
        "traffic set --output-tokens 2B --output-case *8*=0": "--output-case",
        "traffic set --output-tokens 2B --output-case *8*=80% --output-case *1*": "every case a weight",
        "traffic set --output-tokens 2B --output-case *8* --input-tokens 9B --input-case *8*": "twice",
        "traffic set --requests 2M --request-case *8*": "number of requests is unknown",
        "cost 2026-04": "--month",
        "cost --month April": "--month",
        "cost --month --format xlsx": "--format",
        "cost --slo ttft_p99=200": "its unit",
        "cost --slo ttft_p99=200ms --per day": "--per",
        "cost --history": "--case",
    }
    for command, cause in mistakes.items():
        ended = perfwatch(*shlex.split(command))
        assert (ended.exit_code, ended.stdout, ended.stderr.count("\n")) == (2, "", 1), command
        assert cause in ended.stderr, command


def test_a_price_of_the_same_day_is_replaced_and_a_mistyped_testbed_is_pointed_out(perfwatch):
    store(daily([served(1000)]))
    assert rent(perfwatch, "25")["id"] == rent(perfwatch, "$2.50/h")["id"]
    assert [price["basis"]["gpu_hour"] for price in answer(perfwatch, "price", "list")] == [2.5]
    ended = perfwatch("price", "set", "--gpu-hour", "2", "--testbed", "H100")
    assert "No run has the testbed 'H100'" in ended.stderr
