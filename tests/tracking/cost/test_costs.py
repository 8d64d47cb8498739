"""Cases' costs, whatever their metrics are called and whichever are missing; and alerts' impact."""

import pytest

from perfwatch.model.series import AliasRequest, CaseName
from perfwatch.settings import Settings
from perfwatch.tracking.archive import open_archive
from perfwatch.tracking.operations import costs, series
from tests.fixtures.costs import answer, daily, rent, served, store
from tests.fixtures.history import PROJECT, noisy, reading

# Each GPU-second and each kJ costs a tenth of a cent.
OWNED = "price set --purchase 31536 --lifetime 1 --electricity 3.6 --since 2026-01-01"


def call(operation, *positional, **named):
    return open_archive(Settings()).call(PROJECT, operation, *positional, **named)


def metrics(benchmark="serve", **values):
    return [reading(value, benchmark, metric, unit) for metric, (value, unit) in values.items()]


def impacts(perfwatch, *traffic):
    answer(perfwatch, "traffic", "set", *traffic or ("--output-tokens", "1B", "--output-case", "decode"))
    return [tuple(alert["impact"].values()) for alert in reversed(answer(perfwatch, "alerts"))]


def test_uploaded_metrics_are_known_by_their_units(perfwatch):
    rates = {
        "total_token_throughput": (9, "ktokens/s"),
        "input_throughput": (8000, "tok/s"),
        "output_throughput": (1000, "tok/s"),
    }
    requests = {"request_throughput": (2, "req/s"), "goodput": (1, "req/s")}
    results = [
        *metrics("a", **rates, **requests, idle_power=(70, "W"), gpu_power=(0.5, "kW")),
        *metrics("b", **rates, **requests, energy=(250, "J/request")),
        *metrics("c", speed=(1000, "tokens/s"), efficiency=(2, "tokens/J"), length=(500, "tokens/request")),
        *metrics("d", time=(2, "s"), energy_per_request=(250, "J"), power=(500, "W")),
        reading(0.001, "kernel"),
    ]
    store(daily([results]))
    answer(perfwatch, *OWNED.split())
    found = [(cost["per_million_tokens"], cost["per_request"]) for cost in answer(perfwatch, "cost")]
    assert found == [pytest.approx((1.5, 0.00075))] * 3 + [(None, pytest.approx(0.00075))]


def test_what_cannot_be_computed_is_null_with_a_reason(perfwatch):
    zero_joules = served(1000, 0)
    outcomes = [served(1000, 0.5), served("failed"), served("skipped"), served(0, 0.5), served(5e-324, 0.5)]
    store(daily([*outcomes, served(1000), zero_joules, served(1000, 0.5)]))
    answer(perfwatch, *OWNED.replace("01-01", "03-02").split())
    *missing, last = (point["at_prices_of_the_day"] for point in answer(perfwatch, "cost", "--history"))
    reasons = [
        "no price before 2026-03-02",
        "failed: out of memory",
        "skipped",
        *["is zero"] * 2,
        *["no energy"] * 2,
    ]
    for cost, reason in zip(missing, reasons, strict=True):
        assert (cost["per_million_tokens"], cost["per_request"]) == (None, None)
        assert reason in cost["reason"]
    assert last == {
        "per_million_tokens": pytest.approx(1.5),
        "per_request": pytest.approx(0.00075),
        "reason": None,
    }


def test_a_new_price_moves_the_cost_of_the_day_and_not_the_constant_one(perfwatch):
    store(daily([served(1000)] * 4))
    rent(perfwatch, "3.60")
    rent(perfwatch, "7.20", "2026-03-03", "--gpus", "2")
    page = call(costs.list_cost_points, call(costs.list_costs).items[0].series, limit=2, offset=1)
    assert page.total == 4
    assert [p.at_prices_of_the_day.per_million_tokens for p in page.items] == pytest.approx([1, 4])
    assert [p.at_constant_prices.per_million_tokens for p in page.items] == pytest.approx([4, 4])
    assert [p.price_changed for p in page.items] == [False, True]
    assert page.items[0].at_constant_prices.reason == "the number of requests is unknown"


def test_a_budget_that_a_price_breaks_says_so_and_is_no_step(perfwatch):
    store(daily([served(1000)] * 20))
    rent(perfwatch, "3.60")
    rent(perfwatch, "7.20", "2026-03-11")
    answer(perfwatch, "budget", "set", "cost", "1.5")
    assert impacts(perfwatch) == [(None, None, "no case in the traffic mix has a settled step or drift here")]
    (alert,) = answer(perfwatch, "alerts")
    assert [(change["kind"], change["reason"]) for change in alert["changes"]] == [
        ("budget", "the price changed")
    ]


def test_an_alert_sets_the_time_it_saves_against_the_energy_it_adds(perfwatch):
    store(daily([served(1000, 0.36)] * 15 + [served(1250, 0.72)] * 15))
    answer(perfwatch, *OWNED.split())
    assert impacts(perfwatch) == [pytest.approx((-200 + 360, 100, None))]
    assert impacts(perfwatch, "--requests", "2M", "--request-case", "decode") == [
        pytest.approx((160, 100, None))
    ]


def test_at_the_same_power_a_slower_case_takes_more_energy(perfwatch):
    store(
        daily(
            [
                metrics("decode", rate=(rate, "tokens/s"), power=(360, "W"))
                for rate in [1000] * 15 + [500] * 15
            ]
        )
    )
    rent(perfwatch, "3.60")
    assert impacts(perfwatch) == [pytest.approx((1000, 100, None))]


def test_alerts_say_why_they_have_no_cost(perfwatch):
    rates = [1000] * 15 + [500] * 15 + ["failed"] * 2
    others = [100] * 8 + [50] * 24
    store(
        daily(
            [served(rate) + served(other, None, "other") for rate, other in zip(rates, others, strict=True)]
        )
    )
    assert {alert["impact"]["reason"] for alert in answer(perfwatch, "alerts")} == {"no traffic is set"}
    outside, unpriced, failure = impacts(perfwatch)
    assert outside == (0, 0, "none of its cases is in the traffic mix")
    assert unpriced[:2] == failure[:2] == (None, None)
    assert "has no price" in unpriced[2]
    assert "fails" in failure[2]
    rent(perfwatch, "3.60")
    assert impacts(perfwatch)[1] == (pytest.approx(1000), None, "decode(batch=8): no energy was measured")


@pytest.mark.parametrize(("decode", "prefill"), [("decode", "prefill"), ("tg128", "pp512")])
def test_a_case_that_times_prefill_and_decoding_apart_stands_for_both(perfwatch, decode, prefill):
    rates = [
        {decode: (1000, "tokens/s"), prefill: (rate, "tokens/s")} for rate in [20_000] * 15 + [10_000] * 15
    ]
    store(daily([metrics(**each) for each in rates]))
    rent(perfwatch, "3.60")
    traffic = "--output-tokens 1B --output-case serve --input-tokens 10B --input-case serve"
    assert impacts(perfwatch, *traffic.split())[0][0] == pytest.approx(500)


def test_traffic_follows_a_renamed_case(perfwatch):
    store(daily([served(1000, None, "decode", None)] * 15 + [served(500, None, "generate", None)] * 15))
    rent(perfwatch, "3.60")
    impacts(perfwatch)
    call(
        series.join_cases, AliasRequest(old=CaseName(benchmark="decode"), new=CaseName(benchmark="generate"))
    )
    assert answer(perfwatch, "traffic", "show")["mix"][0]["benchmark"] == "generate"
    assert [alert["impact"]["dollars_per_month"] for alert in answer(perfwatch, "alerts")] == [
        pytest.approx(1000)
    ]
    assert answer(perfwatch, "cost", "--month", "2026-04")["dollars"] == 2000


def test_traffic_outlasts_an_alias_whose_new_name_its_testbed_never_measured(perfwatch):
    store(
        [*daily([served(1000, None, "old", None)]), *daily([served(1000, None, "new", None)], testbed="H200")]
    )
    alias = call(
        series.join_cases, AliasRequest(old=CaseName(benchmark="old"), new=CaseName(benchmark="new"))
    )
    traffic = answer(perfwatch, "traffic", "set", "--output-tokens", "1B", "--output-case", "new@*H100*")
    assert traffic["mix"][0]["benchmark"] == "new"
    call(series.part_cases, alias.id)
    assert answer(perfwatch, "traffic", "show")["mix"][0]["benchmark"] == "old"


def test_old_results_make_no_case_the_cheapest(perfwatch):
    def cases(day, rate):
        return [
            *served(rate, None, "steady", ttft_p99=0.009),
            *(served(9000, None, "broken", ttft_p99=0.001) if day < 19 else served("failed", None, "broken")),
            *(served(9000, None, "removed", ttft_p99=0.001) if day < 10 else ()),
            *served(9000, None, "untimed", **{"ttft_p99": 0.001} if day < 19 else {}),
        ]

    store(daily([cases(day, rate) for day, rate in enumerate(noisy([1000] * 20))]))
    rent(perfwatch, "3.60")
    found = answer(perfwatch, "cost", "--slo", "ttft_p99=9ms,throughput=900 tokens/s")
    outcomes = {"steady": "within", "untimed": "lacks_metric", "broken": "failing", "removed": "retired"}
    assert {case["benchmark"]: case["outcome"] for case in found["items"]} == outcomes
    for slo in ("ttft_p99=8ms", "ttft_p99=1J", "throughput=20 ktokens/s"):
        assert answer(perfwatch, "cost", "--slo", slo)["cheapest"] is None
