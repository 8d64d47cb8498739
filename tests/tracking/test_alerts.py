"""From stored runs to alerts."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest

from perfwatch.errors import ConflictError
from perfwatch.model.price import PriceRequest, Rented
from perfwatch.model.project import BudgetTerms
from perfwatch.report.alerts import describe_place
from perfwatch.tracking.operations import alerts, budgets, prices
from perfwatch.tracking.watch.analysing import analyse
from tests.fixtures.documents import H100, sha
from tests.fixtures.history import PROJECT, noisy, reading, run_at, runs_of

STEP = [100] * 20 + [110] * 10


def runs_with(series, **more):
    """`series` holds the keywords of reading() for each, with `levels` in place of the value."""
    columns = [
        [None if v is None else reading(v, **{k: each[k] for k in each if k != "levels"}) for v in values]
        for seed, each in enumerate(series)
        for values in [noisy(each["levels"], seed)]
    ]
    return [run_at(n, list(filter(None, row)), **more) for n, row in enumerate(zip(*columns, strict=True))]


def stepping(to, **keywords):
    return {"levels": [100] * 20 + [to] * 10} | keywords


class TestSteps:
    def test_a_spike_raises_nothing_and_a_step_one_alert(self, watched):
        watched.add(*runs_of([100] * 20 + [130] + [100] * 20))
        assert watched.alerts() == []
        watched.add(*runs_of([105] * 20, start=41))
        (alert,) = watched.alerts()
        assert (alert.commit, alert.state, alert.suspects) == (sha(41), "open", [sha(41)])
        assert alert.summary == f"gemm on {H100}: 5% slower."

    def test_its_first_commit_is_a_suspicion_and_no_alert(self, watched):
        watched.add(*runs_of(noisy(STEP)[:21]))
        assert [each.commit for each in watched.call(alerts.list_suspicions).items] == [sha(20)]
        assert watched.alerts() == []
        watched.add(*runs_of(noisy(STEP)[21:], start=21))
        assert (watched.call(alerts.list_suspicions).total, len(watched.alerts())) == (0, 1)

    def test_one_alert_holds_every_series_worst_first_each_in_its_own_direction(self, watched):
        rate = {"metric": "throughput", "unit": "tokens/s"}
        series = [
            stepping(120, benchmark="a", **rate),
            stepping(105, benchmark="b"),
            stepping(120, benchmark="c"),
        ]
        watched.add(*runs_with([*series, stepping(100, benchmark="quiet")]))
        (alert,) = watched.alerts()
        assert [(each.benchmark, each.verdict) for each in alert.changes] == [
            ("c", "regression"),
            ("b", "regression"),
            ("a", "improvement"),
        ]
        assert alert.counts == {"regression": 2, "improvement": 1}

    def test_a_trade_off_reads_as_one(self, watched):
        steps = {("throughput", "tokens/s"): 115, ("power", "W"): 120, ("energy_per_request", "J"): 102}
        watched.add(
            *(
                run_at(n, [reading(to if n >= 20 else 100, "decode", *key) for key, to in steps.items()])
                for n in range(40)
            )
        )
        (alert,) = watched.alerts()
        assert alert.summary == f"decode on {H100}: 15% faster, 20% more power, 2% more energy per request."

    def test_a_metric_that_does_not_gate_raises_nothing_alone(self, watched):
        watched.add(*runs_with([stepping(150, metric="power", unit="W"), stepping(150, gating=False)]))
        assert watched.alerts() == []

    def test_a_change_from_zero_has_no_percentage(self, watched):
        watched.add(*runs_of([0] * 15 + [5] * 15))
        (alert,) = watched.alerts()
        assert (alert.changes[0].change, alert.verdict) == (None, "regression")
        assert "time from 0 s to 5.000 s" in alert.summary

    def test_unmeasured_commits_are_suspects(self, watched):
        watched.add(*runs_of(noisy([100] * 20 + [None] * 3 + [110] * 10)))
        (alert,) = watched.alerts()
        assert (alert.last_before, alert.suspects) == (sha(19), [sha(n) for n in range(20, 24)])

    def test_a_nightly_series_joins_the_commit_that_a_denser_one_names(self, watched):
        levels = [100] * 62 + [110] * 38
        nightly = [level if n % 5 == 0 else None for n, level in enumerate(levels)]
        watched.add(*runs_with([{"levels": levels}, {"levels": nightly, "benchmark": "nightly"}]))
        (alert,) = watched.alerts()
        assert (alert.suspects, len(alert.changes)) == ([sha(62)], 2)

    def test_a_step_with_a_new_driver_says_so_and_ignores_rotating_hosts(self, watched):
        for n, value in enumerate(noisy(STEP)):
            environment = {"driver": "570" if n < 20 else "580", "host": f"pod-{n}", "rack": str(n % 2)}
            watched.archive.save_run(run_at(n, [reading(value)], environment=environment))
        watched.add()
        (alert,) = watched.alerts()
        assert alert.summary.endswith("The environment changed at the same point: driver 570 → 580.")

    def test_two_runners_that_differ_raise_nothing(self, watched):
        hosts = random.Random(1).choices([1, 1.13], k=80)
        values = zip(noisy(hosts), hosts, strict=True)
        watched.add(
            *(run_at(n, [reading(v)], environment={"host": str(h)}) for n, (v, h) in enumerate(values))
        )
        assert watched.alerts() == []

    def test_a_release_branch_has_alerts_of_its_own_and_repeats_none(self, watched):
        watched.add(*runs_of(noisy(STEP)))
        for branch in ("release/1", "experiment"):
            names = [f"{branch} {n}" for n in range(20)]
            for n, value in enumerate(noisy([110] * 10 + [130] * 10, seed=1)):
                chain = [*names[:n][::-1], 29]
                watched.archive.save_run(
                    run_at(30 + n, [reading(value)], name=names[n], ancestors=chain, branch=branch)
                )
        watched.add()
        assert [(a.commit, a.branch) for a in watched.alerts()] == [
            (sha(20), "main"),
            (sha("release/1 10"), "release/1"),
        ]

    def test_a_step_at_the_cut_is_settled_by_the_release_alone(self, watched):
        values = noisy(STEP)
        watched.add(*runs_of(values[:21]), *runs_of(values[21:], start=21, branch="release/1"))
        assert [(each.commit, each.branch) for each in watched.alerts()] == [(sha(20), "release/1")]
        watched.add(*runs_of(values[21:], start=21))
        assert [(each.branch, len(each.changes)) for each in watched.alerts(withdrawn=True)] == [("main", 1)]

    def test_without_a_chain_no_one_commit_is_blamed_for_sure(self, watched):
        watched.add(*runs_of(noisy(STEP), ancestors=[]))
        (alert,) = watched.alerts()
        assert (alert.commit, alert.suspects_complete) == (sha(20), False)
        assert describe_place(alert).startswith(f"somewhere in {sha(19)[:8]}..{sha(20)[:8]}")

    def test_reruns_on_a_new_driver_make_no_second_step(self, watched):
        watched.add(*runs_of(noisy([100] * 30), environment={"driver": "570"}))
        watched.add(*runs_of(noisy([110] * 20), start=22, environment={"driver": "580"}))
        assert [(each.commit, len(each.environment)) for each in watched.alerts()] == [(sha(22), 1)]

    def test_the_threshold_is_the_projects(self, watched):
        watched.add(*runs_of(noisy(STEP)))
        watched.set(threshold=0.2, drift_limit=0.2)
        assert watched.alerts() == []


class TestDrift:
    SLIDE = [100] * 20 + [100 * 1.003**n for n in range(1, 41)]

    def test_forty_small_slips_are_one_alert_that_blames_no_commit(self, watched):
        for run in runs_of(noisy(self.SLIDE, share=0.001)):
            watched.add(run)
        (alert,) = watched.alerts(withdrawn=True)
        assert (alert.changes[0].kind, alert.suspects) == ("drift", [])
        assert alert.changes[0].change == pytest.approx(0.127, abs=0.015)

    def test_it_is_measured_from_a_pinned_commit(self, watched):
        watched.add(*runs_of(noisy(self.SLIDE, share=0.001)))
        watched.set(baseline=sha(35))
        (alert,) = watched.alerts()
        assert alert.changes[0].change == pytest.approx(0.07, abs=0.015)
        with pytest.raises(ConflictError, match="baseline"):
            watched.set(baseline=sha("unknown"))


class TestFailures:
    def test_one_failure_is_a_suspicion_two_an_alert_and_a_value_fixes_it(self, watched):
        watched.add(*runs_of([1, 1, "failed", 1, "failed"]))
        assert (watched.alerts(), watched.call(alerts.list_suspicions).total) == ([], 1)
        watched.add(*runs_of(["failed"], start=5))
        (alert,) = watched.alerts()
        assert (alert.commit, alert.summary) == (sha(4), f"gemm on {H100}: fails (out of memory).")
        assert watched.series()[0].standing.health == "failing"
        watched.add(*runs_of([1], start=6))
        assert [each.state for each in watched.alerts()] == ["fixed"]

    def test_it_may_fail_under_a_metric_that_it_has_no_values_of(self, watched):
        watched.add(*(run_at(n, [reading(1, "gemm", "throughput", "tokens/s")]) for n in range(5)))
        watched.add(*runs_of(["failed"] * 2, start=5))
        assert [(each.commit, each.kind) for each in watched.alerts()] == [(sha(5), "failure")]

    def test_a_flaky_case_is_reported_once(self, watched):
        watched.add(*runs_of([1, 1, 1, "failed", "failed"] * 12 + [1]))
        assert len(watched.alerts()) == 1

    def test_what_never_ran_does_not_start_failing(self, watched):
        watched.add(*runs_of(["failed"] * 5))
        assert (watched.alerts(), watched.series()[0].standing.health) == ([], "failing")


class TestSilence:
    def test_a_daily_series_that_stops_is_one_alert_until_it_resumes(self, watched):
        watched.add(*runs_of([1] * 10, testbed="B200"), *runs_of([1] * 12))
        assert watched.alerts() == []
        for run in runs_of([1] * 8, start=12):
            watched.add(run)
        (alert,) = watched.alerts(withdrawn=True)
        assert (alert.summary, alert.suspects) == (f"gemm on B200: no results since {sha(9)[:8]}.", [])
        assert [each.testbed for each in watched.series(health="silent")] == ["B200"]
        watched.add(*runs_of([1], start=20, testbed="B200"))
        watched.set(public=True)  # which analyses everything again
        assert [each.state for each in watched.alerts()] == ["fixed"]

    def test_results_that_were_only_late_withdraw_it(self, watched):
        watched.add(*runs_of([1] * 10, testbed="B200"), *runs_of([1] * 20))
        watched.add(*runs_of([1] * 10, start=10, testbed="B200"))
        assert (watched.alerts(), len(watched.alerts(withdrawn=True))) == ([], 1)

    def test_a_testbed_that_fails_once_and_then_says_nothing_is_silent(self, watched):
        watched.add(*runs_of([1] * 10 + ["failed"], testbed="B200"), *runs_of([1] * 20))
        assert [(each.commit, each.kind) for each in watched.alerts()] == [(sha(11), "silence")]

    def test_one_new_case_is_not_the_new_name_of_three(self, watched):
        watched.add(
            *(run_at(n, [reading(1, name) for name in ("abc" if n < 10 else "d")]) for n in range(20))
        )
        assert [each.counts for each in watched.alerts()] == [{"unavailable": 3}]

    def test_a_weekly_series_is_not_missed_after_a_week(self, watched):
        watched.add(*runs_of([1, *[None] * 6] * 6, testbed="B200"), *runs_of([1] * 44))
        assert watched.alerts() == []

    def test_with_no_commits_known_only_a_set_number_of_days_counts(self, watched):
        watched.add(*runs_of([1] * 10))
        later = datetime.now(UTC) + timedelta(days=3)
        for days, expected in ((None, 0), (4.0, 0), (2.0, 1)):
            watched.set(silent_days=days)
            analyse(watched.database, PROJECT, later)
            assert watched.archive.call(PROJECT, alerts.list_alerts).total == expected
        watched.add(*runs_of([1], start=10))
        assert [each.state for each in watched.alerts()] == ["fixed"]


class TestBudgets:
    def test_a_step_past_a_budget_is_still_one_alert(self, watched):
        watched.add(*runs_with([stepping(110, metric="latency_p99", unit="ms")]))
        budget = watched.call(budgets.set_budget, BudgetTerms(metric="latency_p99", limit=0.105, unit="s"))
        (alert,) = watched.alerts()
        assert (budget.series, [each.kind for each in alert.changes]) == (1, ["step", "budget"])
        assert "breaks its budget of 105.0 ms" in alert.summary
        watched.call(budgets.remove_budget, budget.id)
        assert [each.kind for each in watched.alerts()[0].changes] == ["step"]

    def test_what_was_always_over_blames_no_commit(self, watched):
        watched.add(*runs_with([stepping(100, metric="energy_per_request", unit="J")]))
        watched.call(budgets.set_budget, BudgetTerms(metric="energy_per_request", limit=90, unit="J/request"))
        assert [(each.commit, each.suspects) for each in watched.alerts()] == [(sha(0), [])]

    def test_a_rate_has_a_floor_and_a_pattern_picks_the_cases(self, watched):
        rate = {"metric": "throughput", "unit": "tokens/s"}
        watched.add(*runs_with([stepping(100, benchmark=name, **rate) for name in ("decode.a", "prefill")]))
        for limit, expected in ((90, []), (200, ["decode.a"])):
            watched.call(budgets.set_budget, BudgetTerms(**rate, limit=limit, case="decode.*"))
            assert [change.benchmark for each in watched.alerts() for change in each.changes] == expected

    def test_a_price_that_breaks_a_cost_budget_is_no_regression(self, watched):
        watched.add(*runs_with([stepping(100, metric="throughput", unit="tokens/s")]))
        for day, dollars in ((1, 0.36), (21, 0.72)):  # $1 and then $2 for a million tokens
            price = PriceRequest(since=date(2026, 1, day), basis=Rented(kind="rented", gpu_hour=dollars))
            watched.call(prices.set_price, price)
        watched.call(budgets.set_budget, BudgetTerms(metric="cost", limit=1.5, unit="$/M tokens"))
        (alert,) = watched.alerts()
        assert (alert.commit, alert.verdict, alert.bad, alert.suspects) == (sha(20), "changed", True, [])
        assert alert.summary.endswith("breaks its budget of 1.500 $/M tokens (the price changed).")

    def test_another_dimension_is_refused(self, watched):
        watched.add(*runs_of([1]))
        with pytest.raises(ConflictError, match="unit: time is in s"):
            watched.call(budgets.set_budget, BudgetTerms(metric="time", limit=1, unit="J"))


class TestTriage:
    def test_it_is_fixed_by_itself_when_the_level_returns_and_a_person_has_the_last_word(self, watched):
        watched.add(*runs_of(noisy(STEP)))
        watched.triage(watched.alerts()[0], state="acknowledged")
        watched.add(*runs_of(noisy([100] * 10, seed=1), start=30))
        regression, revert = watched.alerts()
        assert (regression.state, regression.recovered_at, revert.verdict) == (
            "fixed",
            sha(30),
            "improvement",
        )
        watched.triage(regression, state="open")
        watched.add(*runs_of([100], start=40))
        assert watched.alerts()[0].state == "open"

    def test_half_a_recovery_is_no_fix(self, watched):
        watched.add(*runs_of(noisy(STEP + [105] * 10)))
        assert watched.alerts()[0].state == "open"

    def test_the_trail_says_who_changed_what(self, watched):
        watched.add(*runs_of(noisy(STEP)))
        (alert,) = watched.alerts()
        watched.triage(alert, owner="kernels", link="https://example.com/1")
        after = watched.triage(alert, state="accepted", link=None, owner="kernels")
        assert (after.state, after.owner, after.link) == ("accepted", "kernels", None)
        raised, _, last = watched.call(alerts.list_alert_events, alert.number).items
        assert (raised.actor, last.detail) == (None, {"state": "accepted", "link": None})
        assert last.actor.endswith("(database)")

    def test_a_late_result_moves_the_alert_with_its_triage(self, watched):
        values = noisy([100] * 20 + [110] * 20)
        watched.add(*runs_of(values[:18]), *runs_of(values[28:], start=28))
        (before,) = watched.alerts()
        watched.triage(before, state="accepted", note="worth it")
        watched.add(*runs_of(values[18:28], start=18))
        (after,) = watched.alerts(withdrawn=True)
        assert (before.commit, after.commit, after.number) == (sha(28), sha(20), before.number)
        assert (after.state, after.note, watched.trail(after)) == (
            "accepted",
            "worth it",
            ["raised", "triaged", "moved"],
        )

    def test_an_alert_that_turns_out_to_be_two_hands_its_triage_to_both(self, watched):
        runs = runs_with(
            [{"levels": [100] * at + [110] * (40 - at), "benchmark": str(at)} for at in (20, 23)]
        )
        watched.add(*runs[:18], *runs[26:])
        (alert,) = watched.alerts()
        watched.triage(alert, state="acknowledged", owner="kernels")
        watched.add(*runs[18:26])
        assert [(each.commit, each.state, each.owner) for each in watched.alerts(withdrawn=True)] == [
            (sha(at), "acknowledged", "kernels") for at in (20, 23)
        ]

    def test_a_force_push_withdraws_it_and_pushing_back_restores_its_triage(self, watched):
        watched.add(*runs_of(noisy(STEP)))
        (alert,) = watched.alerts()
        watched.triage(alert, state="accepted")
        watched.add(run_at(15, [reading(100, "another case")], name="rewritten", day=40))
        assert watched.alerts() == []
        watched.add(*runs_of([110], start=30, day=41))
        assert [(each.number, each.state) for each in watched.alerts(withdrawn=True)] == [
            (alert.number, "accepted")
        ]
        assert watched.trail(alert) == ["raised", "triaged", "withdrawn", "restored"]


class TestClosedAlerts:
    """Triage covers what there was to see, and nothing much worse."""

    @pytest.mark.parametrize(("level", "state"), [(112, "false_alarm"), (200, "open")])
    def test_another_testbeds_late_step_reopens_it_if_much_larger(self, watched, level, state):
        watched.add(*runs_of(noisy(STEP)))
        watched.triage(watched.alerts()[0], state="false_alarm", owner="kernels")
        watched.add(*runs_of(noisy([100] * 20 + [level] * 10), testbed="B200"))
        (alert,) = watched.alerts()
        assert (alert.state, alert.owner, "worsened" in watched.trail(alert)) == (
            state,
            "kernels",
            level == 200,
        )

    def test_a_step_that_takes_the_place_of_a_silence_reopens_it(self, watched):
        watched.add(*runs_of(noisy(STEP)[:20], testbed="B200"), *runs_of([1] * 30))
        watched.triage(watched.alerts()[0], state="accepted")
        watched.add(*runs_of(noisy(STEP)[20:], start=20, testbed="B200"))
        assert [(each.kind, each.state) for each in watched.alerts()] == [("step", "open")]

    def test_an_accepted_drift_that_goes_on_reopens(self, watched):
        values = noisy([100] * 20 + [100 * 1.003**n for n in range(70)], share=0.001)
        watched.add(*runs_of(values[:45]))
        watched.triage(watched.alerts()[0], state="accepted")
        for start, end, state in ((45, 50, "accepted"), (50, 90, "open")):
            watched.add(*runs_of(values[start:end], start=start))
            assert [each.state for each in watched.alerts()] == [state]

    def test_a_withdrawn_failure_does_not_swallow_the_next(self, watched):
        watched.add(*runs_of([1] * 20 + ["failed"] * 2))
        watched.triage(watched.alerts()[0], state="false_alarm")
        watched.add(*runs_of([1] * 5, start=20))
        watched.add(*runs_of(["failed"] * 3, start=25))
        assert [(each.number, each.state) for each in watched.alerts()] == [(2, "open")]

    def test_a_fix_that_is_pushed_away_reopens_it(self, watched):
        watched.add(*runs_of(noisy(STEP + [100] * 10)))
        watched.add(run_at(30, [reading(110)], name="rewritten", day=50))
        assert [each.state for each in watched.alerts()] == ["open"]


class TestPasses:
    @pytest.mark.parametrize("seed", range(2))
    def test_any_order_of_arrival_ends_in_the_same_alerts(self, watched, seed):
        levels = [100] * 12 + [110] * 10 + [100] * 10
        runs = runs_with([{"levels": levels}, {"levels": [100] * 22 + [90] * 10, "benchmark": "other"}])
        random.Random(seed).shuffle(runs)
        for run in runs:
            watched.add(run)
        assert [(each.commit, each.state, len(each.changes)) for each in watched.alerts()] == [
            (sha(12), "fixed", 1),
            (sha(22), "open", 2),
        ]

    def test_a_pass_reads_only_the_cases_with_new_results_and_changes_nothing_else(self, watched):
        watched.add(*runs_with([stepping(110, benchmark=name) for name in "abc"]))
        before = watched.alerts()
        assert analyse(watched.database, PROJECT) == 0
        watched.archive.save_run(run_at(30, [reading(1, "d")]))
        assert analyse(watched.database, PROJECT) == 1
        watched.set(public=True)
        assert (watched.alerts(withdrawn=True), watched.trail(before[0])) == (before, ["raised"])

    def test_counts_agree_when_an_alert_has_more_changes_than_a_page(self, watched):
        watched.add(
            *(run_at(n, [reading(100 + (n >= 10) * k, str(k)) for k in range(10, 130)]) for n in range(20))
        )
        (alert,) = watched.alerts()
        rest = watched.call(alerts.list_alert_changes, alert.number, offset=100)
        assert (alert.counts, rest.total) == ({"regression": 120}, 120)
        assert [each.benchmark for each in alert.changes + rest.items] == [str(k) for k in range(129, 9, -1)]
