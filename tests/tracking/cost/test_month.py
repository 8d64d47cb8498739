"""What the month's change is booked as."""

import csv

import pytest

from perfwatch.model.alert import Triage
from perfwatch.settings import Settings
from perfwatch.tracking.archive import open_archive
from perfwatch.tracking.operations import alerts
from tests.fixtures.costs import answer, daily, rent, served, store
from tests.fixtures.history import PROJECT, noisy

HALVED_ON_APRIL_16 = [1000] * 46 + [500] * 15  # from $1,000 a month to $2,000, for half of April


def serve(perfwatch, runs):
    store(runs)
    rent(perfwatch, "3.60")
    answer(perfwatch, "traffic", "set", "--output-tokens", "1B", "--output-case", "*")


def april(perfwatch):
    return answer(perfwatch, "cost", "--month", "2026-04")


def split(code=0, environment=0, price=0):
    return {"total": code + environment + price, "code": code, "environment": environment, "price": price}


def test_noise_a_spike_and_a_new_price_are_not_code(perfwatch):
    rates = noisy([1000] * 61, share=0.02)
    rates[45] = 400
    serve(perfwatch, daily([served(rate) for rate in rates]))
    assert april(perfwatch)["change"] == split()
    rent(perfwatch, "7.20", "2026-04-01")
    change = april(perfwatch)["change"]
    assert change == split(price=change["total"])
    assert change["total"] == pytest.approx(1000, rel=0.01)


def test_triage_moves_a_step_from_code_to_environment_or_to_nothing(perfwatch):
    serve(perfwatch, daily([served(rate) for rate in HALVED_ON_APRIL_16]))
    (alert,) = answer(perfwatch, "alerts")
    booked = {"accepted": split(code=500), "machine_change": split(environment=500), "false_alarm": split()}
    for state, change in booked.items():
        open_archive(Settings()).call(PROJECT, alerts.triage_alert, alert["number"], Triage(state=state))
        assert april(perfwatch)["change"] == change


def test_a_step_counts_in_full_only_in_the_month_after(perfwatch):
    serve(perfwatch, daily([served(rate) for rate in HALVED_ON_APRIL_16]))
    may = answer(perfwatch, "cost", "--month", "2026-05")
    assert (may["previous_dollars"], may["dollars"], may["change"]) == (1500, 2000, split(code=500))
    assert "last measured on 2026-04-30" in may["assumptions"][-1]


def test_a_new_method_blames_no_commit(perfwatch):
    serve(perfwatch, daily([served(rate, method=f"clock {rate}") for rate in HALVED_ON_APRIL_16]))
    month = april(perfwatch)
    assert month["change"] == split(environment=500)
    assert [(each["commit"], each["detail"]) for each in month["level_changes"]] == [
        (None, "the measuring method or version changed")
    ]


def test_slow_drift_is_code(perfwatch):
    rates = noisy([1000 / (1 + 0.002 * day) for day in range(92)], share=0.004)
    serve(perfwatch, daily([served(rate) for rate in rates]))
    change = april(perfwatch)["change"]
    assert change["code"] == change["total"] == pytest.approx(61, rel=0.2)


def test_a_month_without_a_price_or_a_result_has_no_figure(perfwatch):
    serve(perfwatch, daily([served(1000)] * 3))
    march = answer(perfwatch, "cost", "--month", "2026-03")
    assert (march["dollars"], march["previous_dollars"], march["change"]) == (1000, None, None)
    assert march["reason"] == "2026-02: decode(batch=8) had no measured rate by then"

    answer(perfwatch, "price", "remove", "1")
    rent(perfwatch, "3.60", "2026-03-02")
    ended = perfwatch("cost", "--month", "2026-03", "--format", "csv")
    (row,) = csv.DictReader(ended.stdout.splitlines())
    assert (ended.exit_code, row["modelled_usd"]) == (2, "")
    assert "no price before 2026-03-02" in row["reason"]


def test_names_stay_text_in_markdown_and_in_a_spreadsheet(perfwatch):
    name = "a|`b`<i>@team\n# [c](https://d);=1+1"
    serve(perfwatch, daily([served(1000, None, name, None)], project="=SUM(A1)"))
    markdown = perfwatch("cost", "--month", "2026-04").stdout
    assert "| a\\|\\`b\\`\\<i\\>@\u2060team \\# \\[c\\](https:\u2060//d);=1+1 |" in markdown
    table = perfwatch("cost", "--month", "2026-04", "--format", "csv").stdout
    (row,) = csv.DictReader(table.splitlines())
    assert row["project"] == "'=SUM(A1)"
    assert ";=" not in table
