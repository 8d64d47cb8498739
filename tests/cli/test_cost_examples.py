"""The worked examples of docs/cost.md. The figures were calculated with exact fractions, not by perfwatch."""

import csv
from pathlib import Path

import pytest

from tests.fixtures.costs import answer, daily, price_two_months, rent, served, store, two_months
from tests.fixtures.documents import H100, sha
from tests.fixtures.history import PROJECT, reading, run_at

PAGE = (Path(__file__).parents[2] / "docs" / "cost.md").read_text()


def documented(figure):
    """Equal to whatever rounds to it."""
    assert figure in PAGE
    number = figure.replace(",", "").replace("−", "-").replace("$", "")
    return pytest.approx(float(number), abs=0.5 * 10 ** -len(number.partition(".")[2]))


def test_rented(perfwatch):
    store(daily([served(1250, 0.5)]))
    rent(perfwatch, "2.50", "2026-01-01", "--utilisation", "60%")
    (cost,) = answer(perfwatch, "cost")
    assert cost["per_million_tokens"] == documented("$0.925926")
    assert cost["per_request"] == documented("$0.000462963")


def test_owned(perfwatch):
    (run,) = daily([served(2000, 0.6)])
    run.testbed.count = 2
    store([run])
    owned = "--purchase 30k --lifetime 4y --overhead 1,260 --electricity 0.12 --pue 1.5 --utilisation 50%"
    answer(perfwatch, "price", "set", *owned.split())
    (cost,) = answer(perfwatch, "cost")
    assert cost["per_million_tokens"] == documented("$0.585556")
    assert cost["per_request"] == documented("$0.000292778")


def test_an_alert_counts_rate_latency_energy_power_and_a_budget_once(perfwatch):
    store(two_months())
    price_two_months(perfwatch)
    answer(perfwatch, "budget", "set", "latency_p50", "3.5s")
    (alert,) = (each for each in answer(perfwatch, "alerts") if each["commit"] == sha(41))
    assert {change["kind"] for change in alert["changes"]} == {"step", "budget"}
    assert len(alert["changes"]) > 4
    assert alert["impact"]["dollars_per_month"] == documented("$2,777.78")
    assert alert["impact"]["kwh_per_month"] == documented("375.0")


def test_the_month_as_json_markdown_and_csv(perfwatch, database_url):
    store(two_months(), database_url)
    price_two_months(perfwatch, database_url=database_url)
    month = answer(perfwatch, "cost", "--month=2026-04", database_url=database_url)
    figures = ["$42,716.05", "$46,990.74", "−$4,274.69", "+$2,314.81", "−$1,929.01", "−$4,660.49"]
    expected = list(map(documented, figures))
    assert [month["dollars"], month["previous_dollars"], *month["change"].values()] == expected

    markdown = perfwatch("cost", "--month", "2026-04", database_url=database_url).stdout
    assert all(text in markdown for text in (*figures, "not a bill", "driver changed", sha(41)[:10]))
    table = perfwatch("cost", "--month", "2026-04", "--format", "csv", database_url=database_url).stdout
    (row,) = csv.DictReader(table.splitlines())
    assert [float(value) for name, value in row.items() if name.endswith("_usd")] == expected
    assert "modelled" in row["assumptions"]


def test_the_cheapest_within_an_slo(perfwatch):
    failed = reading("failed", "decode", "throughput", None, params={"batch": "512"})
    on_h100 = [
        *served(1250, ttft_p99=0.12, tpot_p95=0.007),
        *served(5000, batch="64", ttft_p99=0.45, tpot_p95=0.013),
        *served(9000, batch="256"),
        failed,
    ]
    store(
        [
            run_at(0, on_h100),
            run_at(0, served(2000, ttft_p99=0.09, tpot_p95=0.004), testbed="H200"),
            run_at(0, served(4000, ttft_p99=0.05, tpot_p95=0.002), testbed="B200"),
        ]
    )
    rent(perfwatch, "2.50", "2026-01-01", "--testbed", H100)
    rent(perfwatch, "3.50", "2026-01-01", "--testbed", "H200")
    slo = ("cost", "--slo", "ttft_p99=200 ms", "--slo", "tpot_p95=30ms")
    found = answer(perfwatch, *slo)
    assert found["cheapest"] == found["items"][0]
    assert [(c["params"]["batch"], c["testbed"], c["outcome"]) for c in found["items"]] == [
        ("8", "H200", "within"),
        ("8", H100, "within"),
        ("64", H100, "misses"),
        ("256", H100, "lacks_metric"),
        ("8", "B200", "no_cost"),
        ("512", H100, "failing"),
    ]
    costs = [case["per_million_tokens"] for case in found["items"][:3]]
    assert costs == list(map(documented, ("$0.4861", "$0.5556", "$0.1389")))
    assert "decode(batch=8) on H200, at $0.4861 per million" in perfwatch(*slo).stdout


def test_a_server_answers_as_its_database_does(perfwatch, server):
    store(two_months(), server.database_url)
    remote = {"server": server.url, "token": server.token(PROJECT, "admin")}
    price_two_months(perfwatch, **remote)
    for command in (
        "price list",
        "traffic show",
        "cost",
        "cost --history --case prefill",
        "cost --slo latency_p50<=4s --per request",
        "cost --month 2026-04",
        "cost --month",
    ):
        asked = (*command.split(), "--project", PROJECT)
        assert answer(perfwatch, *asked, **remote) == answer(
            perfwatch, *asked, database_url=server.database_url
        )

    changes = ("price set --gpu-hour 1", "price remove 1", "traffic clear")
    for command in changes:
        refused = perfwatch(*command.split(), server=server.url, token=server.token(PROJECT, "write"))
        assert "403" in refused.stderr
        answer(perfwatch, *command.split(), **remote)
    assert answer(perfwatch, "traffic", "show", **remote) == {"mix": []}
    assert [price["basis"]["gpu_hour"] for price in answer(perfwatch, "price", "list", **remote)] == [2, 1]
