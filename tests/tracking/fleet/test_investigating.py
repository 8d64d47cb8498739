"""From pushes to alerts, with simulated agents. tests/agent/test_end_to_end.py does it with real ones."""

import itertools

import numpy as np
import pytest

from perfwatch.model.project import BudgetTerms
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations import alerts, budgets, jobs
from perfwatch.tracking.watch.experiments import CODE_CLEARED, RECENT_POINTS
from tests.fixtures.fleet import BROKEN, SimulatedAgent
from tests.fixtures.history import noisy, reading, run_at, runs_of

# The queue's own tests run on both databases.
pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def agent(fleet):
    """One commit has been measured."""
    agent = fleet.agent()
    fleet.commit()
    fleet.settle(agent)
    return agent


def push_singly(fleet, agent, count, **costs):
    shas = []
    for _ in range(count):
        shas += fleet.commit(**costs)
        fleet.settle(agent)
    return shas


def upload(fleet, costs, shown=None):
    """New commits at which gemm has these costs, with results from no agent. Those may show others."""
    runs, shas = [], []
    for cost, alike in itertools.groupby(costs):
        shas += fleet.commit(len(list(alike)), gemm=cost)
    chain = list(fleet.costs)
    for sha, value in zip(shas, noisy(shown or costs), strict=True):
        at = chain.index(sha)
        runs.append(run := run_at(at, [reading(value)]))
        run.commit.sha, run.commit.ancestors = sha, chain[:at][::-1]
    DatabaseArchive(fleet.database).save_runs(runs)
    fleet.think()
    return shas


def blamed(fleet):
    return [(alert.suspects, [change.benchmark for change in alert.changes]) for alert in fleet.alerts()]


def states(fleet):
    return [investigation.state for investigation in fleet.investigations()]


def test_one_slow_commit_in_a_large_push_gets_one_alert_and_one_message(fleet, agent):
    fleet.set(backfill=5)
    fleet.commit(120)
    slow, *_ = fleet.commit(130, gemm=1.05)
    fleet.settle(agent)
    (alert,) = fleet.alerts()
    assert (alert.commit, alert.suspects, alert.proof.culprit) == (slow, [slow], slow)
    assert alert.subject == fleet.remote.git("log", "-1", "--format=%s", slow)
    assert alert.changes[0].change == pytest.approx(0.05, abs=0.005)
    push_singly(fleet, agent, 6)  # enough for history to see the step too
    assert blamed(fleet) == [([slow], ["gemm"])]
    assert states(fleet) == ["culprit"]
    (message,) = fleet.messages()
    assert f"regression at {slow[:8]}" in message
    assert "against its parent" in message


def test_only_the_affected_cases_are_compared_under_one_suite(fleet, agent):
    *_, bad = fleet.commit(3) + fleet.commit(4, gemm=1.1)
    fleet.look()
    agent.claim()
    agent.finish()
    fleet.think()
    while work := agent.claim().assignment and agent.assignment.work:
        assert ([case.benchmark for case in work.probe.cases], work.suite) == (["gemm"], bad)
        assert not fleet.alerts()
        agent.finish()
        fleet.think()
    assert len(fleet.alerts()) == 1


def test_two_slow_commits_in_one_push_each_get_their_alert(fleet, agent):
    fleet.commit(5)
    first, *_ = fleet.commit(9, gemm=1.06)
    second, *_ = fleet.commit(7, gemm=1.1)
    fleet.settle(agent)
    assert blamed(fleet) == [([first], ["gemm"]), ([second], ["gemm"])]
    assert "of the step" in fleet.alerts()[0].summary


def test_cases_that_different_commits_slowed_are_told_apart(fleet, agent):
    fleet.commit(5)
    first, *_ = fleet.commit(9, gemm=1.06)
    second, *_ = fleet.commit(7, norm=1.1)
    fleet.settle(agent)
    assert blamed(fleet) == [([first], ["gemm"]), ([second], ["norm"])]


def test_a_culprit_inside_a_merge_is_named(fleet, agent):
    (fork_point,) = fleet.commit()
    harmless = fleet.commit(3, "topic", fork_point)
    slow, *_, tip = fleet.commit(3, "topic", harmless[-1], gemm=1.1)
    fleet.commit(2, parent=fork_point)
    (merge,) = fleet.commit(merging=tip, gemm=1.1)
    fleet.commit(2)
    fleet.settle(agent)
    (alert,) = fleet.alerts()
    assert (alert.commit, alert.proof.culprit) == (merge, slow)
    assert f"regression at {slow[:8]}" in fleet.messages()[0]
    assert f"merged by {merge[:8]}" in fleet.messages()[0]


def test_beside_commits_that_cannot_run_it_names_a_range(fleet, agent):
    fleet.commit(4)
    broken = fleet.commit(2, gemm=BROKEN)
    slow, *_ = fleet.commit(4, gemm=1.1)
    fleet.settle(agent)
    assert blamed(fleet) == [([*broken, slow], ["gemm"])]
    assert fleet.alerts()[0].proof.culprit is None


def test_ranges_that_overlap_do_not_convict_the_commit_that_they_share(fleet, agent):
    fleet.commit(2)
    unclear = fleet.commit(2, gemm=BROKEN) + fleet.commit(gemm=1.1, norm=BROKEN) + fleet.commit(2)
    unclear += fleet.commit(norm=1.2)
    fleet.commit(2)
    fleet.settle(agent)
    assert states(fleet) == ["range", "range"]
    assert blamed(fleet) == [(unclear, ["norm", "gemm"])]


def test_a_case_that_starts_to_fail_is_bisected_and_its_repair_noticed(fleet, agent):
    fleet.commit(4)
    culprit, *_ = fleet.commit(5, gemm=BROKEN)
    fleet.settle(agent)
    push_singly(fleet, agent, 2)
    assert [(alert.commit, alert.kind, alert.state) for alert in fleet.alerts()] == [
        (culprit, "failure", "open")
    ]
    push_singly(fleet, agent, 1, gemm=1.0)
    assert [alert.state for alert in fleet.alerts()] == ["fixed"]


def test_a_revert_at_the_next_commit_fixes_the_alert(fleet, agent):
    (slow,), (revert,) = push_singly(fleet, agent, 1, gemm=1.1), push_singly(fleet, agent, 1, gemm=1.0)
    assert [(a.commit, a.verdict, a.state) for a in fleet.alerts()] == [
        (slow, "regression", "fixed"),
        (revert, "improvement", "open"),
    ]


def test_a_lone_spike_is_measured_again_and_raises_nothing(fleet, agent):
    push_singly(fleet, agent, 9)
    fleet.commit()
    fleet.look()
    agent.claim()
    fleet.machine = 1.3
    agent.finish()
    fleet.machine = 1.0
    fleet.think()
    assert len(fleet.call(alerts.list_suspicions).items) == 2
    push_singly(fleet, agent, 5)
    assert not fleet.alerts()
    assert not fleet.call(alerts.list_suspicions).items
    (investigation,) = fleet.investigations()
    assert investigation.state == "cleared"


def test_a_new_driver_raises_one_environment_alert_and_blames_no_commit(fleet, agent):
    fleet.call(budgets.set_budget, BudgetTerms(metric="time", limit=1.04, unit="s"))
    push_singly(fleet, agent, 5)
    fleet.machine, fleet.environment = 1.08, {"driver": "590.2"}
    fleet.commit(10)
    push_singly(fleet, agent, 8)
    (alert,) = fleet.alerts()
    assert (alert.suspects, alert.suspect_count) == ([], 0)
    assert {change.kind for change in alert.changes} == {"environment", "budget"}
    assert "driver 580.1 → 590.2" in fleet.messages()[0]
    assert "no commit is to blame" in fleet.messages()[0]


@pytest.mark.parametrize(("lasts", "kinds"), [(True, ["environment"]), (False, [])])
def test_a_shift_with_no_new_version_is_news_only_if_it_lasts(fleet, agent, lasts, kinds):
    push_singly(fleet, agent, 20)
    fleet.machine = 1.1
    push_singly(fleet, agent, 6)
    assert not fleet.alerts()
    assert fleet.call(jobs.get_queue).held == 1
    fleet.wait(hours=1)
    fleet.settle(agent)
    fleet.machine = 1.1 if lasts else 1.0
    fleet.wait(hours=5)
    fleet.settle(agent)
    assert [alert.kind for alert in fleet.alerts()] == kinds


def test_a_force_push_withdraws_the_alert_and_the_queue_moves_on(fleet, agent):
    (kept,) = push_singly(fleet, agent, 1)
    push_singly(fleet, agent, 1, gemm=1.1)
    assert len(fleet.alerts()) == 1
    (rewritten,) = fleet.commit(parent=kept)
    fleet.settle(agent)
    assert not fleet.alerts()
    assert (fleet.jobs()[-1].head, fleet.jobs()[-1].state) == (rewritten, "done")


def test_a_release_branch_shares_the_investigation_of_its_past(fleet, agent):
    (slow,) = fleet.commit(gemm=1.1)
    fleet.look()
    fleet.commit(branch="release-1", parent=slow)
    fleet.settle(agent)
    assert blamed(fleet) == [([slow], ["gemm"])]
    assert states(fleet) == ["culprit"]


def test_when_no_agent_comes_history_decides_alone(fleet, agent):
    shas = upload(fleet, [1.0] * 8 + [1.1] * 8)
    assert not fleet.alerts()
    fleet.wait(days=3)
    fleet.reap()
    fleet.think()
    assert states(fleet) == ["undecided"]
    assert [(alert.commit, alert.proof) for alert in fleet.alerts()] == [(shas[8], None)]


@pytest.mark.parametrize("narrowed_by", ["reinvestigation", "backfill"])
def test_a_cancelled_bisection_reports_a_range_that_can_be_narrowed(fleet, agent, narrowed_by):
    pushed = fleet.commit(3) + fleet.commit(4, gemm=1.1)
    fleet.look()
    for _ in ("push", "confirmation"):
        agent.claim()
        agent.finish()
        fleet.think()
    fleet.call(jobs.cancel_job, fleet.jobs()[-1].id)
    fleet.think()
    assert blamed(fleet) == [(pushed, ["gemm"])]
    assert "cancelled by ops" in fleet.investigations()[0].reason
    if narrowed_by == "backfill":
        fleet.set(backfill=8)
    else:
        fleet.call(jobs.retry_investigation, fleet.investigations()[0].id)
    fleet.settle(agent)
    assert blamed(fleet) == [([pushed[3]], ["gemm"])]
    assert (len(fleet.alerts(withdrawn=True)), len(fleet.messages())) == (1, 1)


def test_alerts_from_before_there_were_agents_stand(fleet):
    DatabaseArchive(fleet.database).save_runs(runs_of(noisy([1.0] * 10 + [1.1] * 10)))
    fleet.think()
    before = fleet.alerts()
    fleet.agent()
    fleet.set(threshold=0.011)
    fleet.think()
    assert len(before) == 1
    assert fleet.alerts() == before
    assert not fleet.investigations()


def test_commits_that_the_remote_lacks_are_left_to_history(fleet):
    fleet.commit()
    fleet.agent()
    DatabaseArchive(fleet.database).save_runs(runs_of(noisy([1.0] * 10 + [1.1] * 10)))
    fleet.think()
    assert (states(fleet), len(fleet.alerts()), fleet.jobs()) == (["undecided"], 1, [])


class Meddling(SimulatedAgent):
    """`meddle` gets the work, a commit, a case and its samples, and returns those to report."""

    def _samples(self, sha, case, processes):
        return self.meddle(self.assignment.work, sha, case, super()._samples(sha, case, processes))


def meddling(fleet, meddle):
    agent = fleet.agent("gpu-2", kind=Meddling)
    agent.meddle = meddle
    return agent


def kinds(fleet):
    return [(alert.kind, alert.verdict, alert.suspects, alert.state) for alert in fleet.alerts()]


def test_one_noisy_case_does_not_get_a_commit_blamed_for_a_driver(fleet):
    def noisy_norm(work, sha, case, samples):
        return samples * (1 + 0.08 * np.resize([1, -1], len(samples)) * (case == "norm" and bool(work.probe)))

    agent = meddling(fleet, noisy_norm)
    push_singly(fleet, agent, 5)
    fleet.machine, fleet.environment = 1.06, {"driver": "590"}
    push_singly(fleet, agent, 5)
    assert kinds(fleet) == [("environment", "regression", [], "open")]


def test_a_case_that_a_driver_breaks_at_every_commit_blames_none(fleet, agent):
    fleet.environment = {"driver": "590"}
    push_singly(
        fleet, meddling(fleet, lambda work, sha, case, samples: None if case == "gemm" else samples), 3
    )
    assert kinds(fleet) == [("environment", "failed", [], "open")]
    push_singly(fleet, agent, 1)
    assert [alert.state for alert in fleet.alerts()] == ["fixed"]


@pytest.mark.parametrize("pushed", [1, 4])
def test_a_flaky_case_convicts_no_commit(fleet, agent, pushed):
    *_, tip = fleet.commit(pushed)
    failures = iter([None] * 3)
    fleet.settle(
        meddling(
            fleet, lambda work, sha, case, ran: next(failures, ran) if (sha, case) == (tip, "gemm") else ran
        )
    )
    assert (states(fleet), fleet.alerts()) == (["undecided"], [])


def test_a_change_that_was_reverted_within_a_push_does_not_hide_the_one_that_stayed(fleet, agent):
    fleet.commit(3)
    undone, revert, stayed = (fleet.commit(n, gemm=cost)[0] for n, cost in ((20, 1.3), (12, 1.0), (2, 1.05)))
    fleet.settle(agent)
    assert kinds(fleet) == [
        ("step", "regression", [undone], "fixed"),
        ("step", "improvement", [revert], "open"),
        ("step", "regression", [stayed], "open"),
    ]


def test_a_regression_under_a_faster_driver_is_found_and_keeps_its_name(fleet, agent):
    fleet.machine, fleet.environment = 0.88, {"driver": "590"}
    (slow,) = push_singly(fleet, agent, 1, gemm=1.06)
    assert kinds(fleet) == [("step", "regression", [slow], "open")]
    assert fleet.alerts()[0].changes[0].change == pytest.approx(0.06, abs=0.005)


def test_a_slow_commit_and_a_slow_driver_together_are_each_told_once(fleet, agent):
    push_singly(fleet, agent, 2)
    fleet.machine, fleet.environment = 1.1, {"driver": "590"}
    (slow,) = push_singly(fleet, agent, 1, gemm=1.03)
    of_code, of_machine = fleet.messages()
    assert f"alert 1, regression at {slow[:8]}" in of_code
    assert f"alert 1, environment change from {slow[:8]}" in of_machine
    assert ("norm" in of_machine, "gemm" in of_machine, "its parent" in of_machine) == (True, False, False)


def test_the_old_suite_serves_where_the_old_commit_cannot_run_the_new(fleet, agent):
    (old,) = fleet.costs
    fleet.commit(2)
    slow, *_ = fleet.commit(3, gemm=2.0)
    fleet.settle(meddling(fleet, lambda work, sha, case, ran: None if sha == old != work.suite else ran))
    assert blamed(fleet) == [([slow], ["gemm"])]


def test_a_slow_spell_at_the_upgrade_of_some_package_raises_nothing(fleet, agent):
    fleet.machine, fleet.environment = 1.05, fleet.environment | {"package:certifi": "2"}
    push_singly(fleet, agent, 1)
    fleet.machine = 1.0
    fleet.wait(hours=1)
    fleet.settle(agent)
    assert (states(fleet), fleet.alerts()) == (["cleared"], [])


def test_backfill_under_a_new_driver_does_not_double_its_alert(fleet, agent):
    fleet.commit(6)
    fleet.settle(agent)
    fleet.machine, fleet.environment = 1.08, {"driver": "590"}
    push_singly(fleet, agent, 1)
    fleet.set(backfill=3)
    fleet.settle(agent)
    assert states(fleet).count("environment") > 1
    assert kinds(fleet) == [("environment", "regression", [], "open")]


LONG_AGO = [1.0] * 10 + [1.1] * (RECENT_POINTS + 5)
SLIDE = [1.0] * 30 + [1.003**number for number in range(1, 41)]


@pytest.mark.parametrize("is_real", [True, False])
def test_a_step_that_history_sees_late_is_tested_too(fleet, agent, is_real):
    shas = upload(fleet, LONG_AGO if is_real else [1.0] * len(LONG_AGO), LONG_AGO)
    assert not fleet.alerts()
    fleet.settle(agent)
    assert states(fleet) == ["culprit" if is_real else "cleared"]
    assert blamed(fleet) == [([shas[10]], ["gemm"])] * is_real


def test_an_imported_past_is_neither_bisected_nor_announced(fleet):
    fleet.agent()
    shas = upload(fleet, LONG_AGO)
    assert (fleet.investigations(), fleet.alerts()) == ([], [])
    assert [each.commit for each in fleet.call(alerts.list_suspicions).items] == [shas[10]]


def test_a_step_that_is_too_noisy_to_confirm_stays_a_suspicion(fleet, agent):
    shas = upload(fleet, [1.0] * 16, [1.0] * 8 + [1.05] * 8)
    fleet.settle(meddling(fleet, lambda work, sha, case, ran: ran * np.resize([1.1, 0.9], len(ran))))
    assert (states(fleet), fleet.alerts()) == (["undecided"], [])
    assert shas[8] in [each.commit for each in fleet.call(alerts.list_suspicions).items]


def test_a_budget_that_cleared_code_breaks_blames_no_commit(fleet, agent):
    fleet.call(budgets.set_budget, BudgetTerms(metric="time", limit=1.04, unit="s"))
    upload(fleet, [1.0] * 16, [1.0] * 8 + [1.1] * 8)
    assert not fleet.alerts()
    fleet.settle(agent)
    (alert,) = fleet.alerts()
    assert (alert.kind, alert.suspects, alert.changes[0].reason) == ("budget", [], CODE_CLEARED)


def test_a_drift_is_told_once_and_only_after_its_ends_were_compared(fleet, agent):
    upload(fleet, SLIDE[:50])
    assert not fleet.alerts()
    fleet.settle(agent)
    upload(fleet, SLIDE[50:])
    fleet.settle(agent)
    (alert,) = fleet.alerts()
    assert (alert.kind, alert.suspects, alert.proof.culprit) == ("drift", [], None)
    assert alert.changes[0].change == pytest.approx(0.127, abs=0.015)
    assert "Confirmed side by side" in fleet.messages()[0]


@pytest.mark.parametrize("step", [1.0, 1.2])
def test_a_drift_that_only_history_shows_raises_nothing(fleet, agent, step):
    steps = [1.0] * 50 + [step] * 20
    shas = upload(fleet, steps, list(np.multiply(steps, SLIDE)))
    fleet.settle(agent)
    assert [each.state for each in fleet.investigations() if each.suspicions[0].kind == "drift"] == [
        "cleared"
    ]
    assert blamed(fleet) == [([shas[50]], ["gemm"])] * (step > 1)


def test_a_machine_that_slowly_gets_slower_is_an_environment_alert(fleet, agent):
    upload(fleet, [1.0] * len(SLIDE), SLIDE)
    fleet.machine = SLIDE[-1]
    for hours in (0, 1, 5):
        fleet.wait(hours=hours)
        fleet.settle(agent)
    assert kinds(fleet) == [("environment", "regression", [], "open")]


def test_a_drift_from_before_there_were_agents_exempts_no_step_from_its_test(fleet):
    shas = upload(fleet, [1.0] * 52, SLIDE[:52])
    (drift,) = fleet.alerts()
    fleet.agent()
    late = run_at(35, [reading(3.0)])
    late.commit.sha, late.commit.ancestors = shas[35], []
    DatabaseArchive(fleet.database).save_run(late)
    fleet.think()
    assert [each.bad for each in fleet.investigations()] == [shas[35]]
    assert [(each.number, each.kind) for each in fleet.alerts()] == [(drift.number, "drift")]


def test_proven_steps_are_not_taken_for_noise_and_hide_no_later_one(fleet, agent):
    moved = []
    for step in range(1, 9):
        push_singly(fleet, agent, 2)
        moved += push_singly(fleet, agent, 1, gemm=1.1 if step % 2 else 1.0)
    assert sorted(blamed(fleet)) == sorted(([sha], ["gemm"]) for sha in moved)
