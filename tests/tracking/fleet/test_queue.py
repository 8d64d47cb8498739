import pytest

from perfwatch.errors import ConflictError, NotFoundError
from perfwatch.model.job import ComparisonRequest
from perfwatch.model.price import PriceRequest, Rented
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.fleet.ending import MOST_ATTEMPTS, MOST_FAILURES, MOST_LOST
from perfwatch.tracking.operations import jobs, prices
from tests.fixtures.documents import H100
from tests.fixtures.history import PROJECT


@pytest.fixture
def agent(fleet):
    """It holds the job of the only commit."""
    agent = fleet.agent(isolated=True)
    fleet.commit()
    fleet.look()
    assert agent.claim().assignment
    return agent


def stored_runs(fleet):
    return list(DatabaseArchive(fleet.database).load_runs(PROJECT))


def request(fleet, **more):
    base, head = fleet.commit(2, "topic")
    return fleet.call(jobs.request_comparison, ComparisonRequest(base=base, head=head, **more))


def drained(fleet, agent):
    """The priorities in the order that they are handed out."""
    order = []
    while agent.claim().assignment:
        order.append(agent.report("commit_fault").priority)
    return order


class TestLeases:
    def test_what_a_result_is_of_comes_from_its_job(self, fleet, agent):
        run = agent.result()["run"]
        run.purpose, run.dirty, run.commit.branch, run.commit.ancestors = (
            "bisection",
            True,
            "other",
            ["a" * 40],
        )
        agent.report("done", run=run)
        (stored,) = stored_runs(fleet)
        assert (stored.project, stored.enters_history, stored.testbed.label) == (PROJECT, True, H100)
        assert (stored.commit.branch, stored.commit.ancestors, stored.default_branch) == ("main", [], "main")

    def test_a_result_for_another_commit_or_of_another_kind_is_refused_whole(self, fleet, agent):
        run = agent.result()["run"]
        run.commit.sha = "a" * 40
        for wrong in ({"run": run}, {}):
            with pytest.raises(ConflictError):
                agent.report("done", **wrong)
        assert (stored_runs(fleet), agent.finish().state) == ([], "done")

    def test_a_pull_requests_result_cannot_enter_history(self, fleet, agent):
        request(fleet)
        agent.claim()
        measured = agent.result()["comparison"]
        measured.head.purpose = "history"
        agent.report("done", comparison=measured)
        assert [run.purpose for run in stored_runs(fleet)] == ["pull_request"] * 2

    def test_only_the_holders_token_can_use_a_lease(self, fleet, agent):
        other = fleet.agent("gpu-2")
        other.key, other.assignment = agent.key, agent.assignment
        for attempt in (other.beat, other.finish):
            with pytest.raises(NotFoundError):
                attempt()
        other.id = agent.id
        with pytest.raises(NotFoundError):
            other.claim()

    def test_a_claim_and_a_report_can_be_repeated(self, fleet, agent):
        fleet.commit()
        fleet.look()
        first = agent.assignment
        assert agent.claim(key=agent.key).assignment == first
        assert agent.finish() == agent.finish()
        assert len(stored_runs(fleet)) == 1
        with pytest.raises(ConflictError):
            agent.claim(key=agent.key)

    def test_heartbeats_keep_a_job_and_bring_its_log(self, fleet, agent):
        for log in ("Building\n", None):
            fleet.wait(seconds=100)
            assert agent.beat(log=log)
            fleet.reap()
        job = fleet.call(jobs.get_attempts, agent.assignment.job)
        assert (job.state, [attempt.log for attempt in job.attempts]) == ("running", ["Building\n"])

    @pytest.mark.parametrize("first", [0, 1], ids=["the lost lease's", "its successor's"])
    def test_of_two_results_the_first_is_stored(self, fleet, agent, first):
        fleet.wait(seconds=121)
        fleet.reap()
        other = fleet.agent("gpu-2")
        assert other.claim().assignment.job == agent.assignment.job
        assert not agent.beat()
        winner, loser = (agent, other)[first], (other, agent)[first]
        assert winner.finish().state == "done"
        assert not loser.beat()
        loser.finish()
        assert len(stored_runs(fleet)) == 1

    def test_a_late_failure_from_a_lost_lease_does_no_harm(self, fleet, agent):
        fleet.wait(seconds=121)
        fleet.reap()
        other = fleet.agent("gpu-2")
        other.claim()
        assert agent.report("commit_fault").state == "running"
        assert other.beat()

    def test_a_late_result_is_taken_if_nobody_else_has_the_job(self, fleet, agent):
        fleet.wait(hours=3)
        fleet.reap()
        assert fleet.jobs()[0].state == "queued"
        assert agent.finish().state == "done"
        assert len(stored_runs(fleet)) == 1

    def test_a_job_that_kills_its_agents_fails_in_the_end(self, fleet, agent):
        for _ in range(MOST_LOST):
            assert agent.assignment
            fleet.wait(seconds=121)
            fleet.reap()
            agent.claim()
        assert (agent.assignment, fleet.jobs()[0].state) == (None, "failed")
        assert "was not measured" in fleet.messages()[0]
        assert fleet.call(jobs.retry_job, fleet.jobs()[0].id).state == "queued"

    def test_lost_leases_leave_the_allowance_for_faulty_machines_whole(self, fleet, agent):
        for _ in range(MOST_FAILURES):
            fleet.wait(seconds=121)
            fleet.reap()
            assert agent.claim().assignment
        endings = []
        for _ in range(MOST_FAILURES):
            endings.append(agent.report("machine_fault").state)
            fleet.wait(minutes=31)
            agent.claim()
        assert endings == ["queued"] * (MOST_FAILURES - 1) + ["failed"]

    def test_an_agent_that_is_heard_from_again_wins_back_no_fault(self, fleet, agent):
        endings = []
        for _ in range(MOST_FAILURES):
            fleet.wait(seconds=121)
            fleet.reap()
            endings.append(agent.report("machine_fault").state)
            fleet.wait(minutes=31)
            agent.claim()
        assert endings == ["queued"] * (MOST_FAILURES - 1) + ["failed"]

    def test_a_broken_machine_rests_while_another_takes_its_job(self, fleet, agent):
        assert agent.report("machine_fault", reason="no space left").state == "queued"
        offer = agent.claim()
        assert (offer.assignment, offer.more_soon) == (None, True)
        assert "rests" in offer.reason
        assert fleet.agent("gpu-2").claim().assignment

    def test_a_broken_commit_is_not_tried_again_and_only_the_first_is_told(self, fleet, agent):
        assert agent.report("commit_fault", reason="no benchmarks").state == "failed"
        fleet.commit()
        fleet.look()
        assert drained(fleet, agent) == ["push"]
        assert len(fleet.messages()) == 1

    def test_a_job_may_be_given_back_often_but_not_for_ever(self, fleet, agent):
        for _ in range(MOST_ATTEMPTS - 1):
            assert agent.report("given_back").state == "queued"
            assert agent.claim().assignment
        assert agent.report("given_back").state == "failed"

    def test_an_agent_that_starts_again_waits_for_the_job_that_it_held(self, fleet, agent):
        fleet.think()
        assert agent.claim().more_soon

    def test_a_comparison_on_a_testbed_that_no_agent_has_is_refused(self, fleet, agent):
        with pytest.raises(ConflictError, match=H100):
            request(fleet, testbed="H1OO")


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
class TestOrder:
    def test_pull_requests_go_before_confirmations_and_those_before_pushes_and_backfill(self, fleet, agent):
        agent.finish()
        fleet.commit(2, gemm=1.1)
        fleet.look()
        agent.claim()
        agent.finish()
        fleet.set(backfill=1)
        fleet.commit(2)
        fleet.look()
        fleet.think()
        request(fleet)
        assert drained(fleet, agent) == ["pull_request", "confirmation", "push", "backfill"]

    def test_a_stream_of_pull_requests_and_pushes_does_not_starve_the_branch(self, fleet, agent):
        handed_out = []
        for _ in range(5):
            fleet.commit()
            fleet.look()
            request(fleet)
            agent.claim()
            handed_out.append(agent.report("commit_fault").priority)
            fleet.wait(minutes=45)
        assert handed_out == ["pull_request"] * 3 + ["push", "pull_request"]

    def test_a_newer_push_to_a_pull_request_cancels_its_running_job(self, fleet, agent):
        first = request(fleet, key="12")
        same = ComparisonRequest(base=first.base, head=first.head, key="12")
        assert fleet.call(jobs.request_comparison, same) == first
        agent.claim()
        second = request(fleet, key="12")
        assert not agent.beat()
        assert agent.finish().state == "cancelled"
        assert (agent.claim().assignment.job, stored_runs(fleet)) == (second.id, [])

    @pytest.mark.parametrize(
        ("scope", "isolated", "expected"),
        [
            ("agent", False, ["push"]),
            ("write", False, ["push"]),
            ("agent", True, ["own", "fork", "push"]),
            ("pull_request", False, ["own"]),
            ("pull_request", True, ["own", "fork"]),
        ],
    )
    def test_a_pull_requests_code_never_meets_a_token_that_writes_history(
        self, fleet, agent, scope, isolated, expected
    ):
        agent.report("given_back")
        request(fleet, key="own")
        request(fleet, key="fork", fork=True)
        taker, taken = fleet.agent("gpu-2", scope, isolated=isolated), []
        while taker.claim().assignment:
            taken.append(taker.report("commit_fault").key or "push")
        assert taken == expected
        assert ("--isolate" in taker.claim().reason) == (not isolated)
        assert fleet.call(jobs.get_queue, pull_requests=False).waiting == ("push" not in taken)

    def test_a_job_gets_all_the_cards_that_it_needs_or_none(self, fleet):
        fleet.set(gpus=2)
        agent, small = fleet.agent(devices="abc"), fleet.agent("gpu-2")
        fleet.commit()
        fleet.look()
        assert "needs 2" in small.claim().reason
        offer = agent.claim(free=["b", "z"])
        assert (offer.assignment, offer.more_soon) == (None, True)
        assert agent.claim(free=["b", "c"]).assignment.devices == ["b", "c"]
        agent.finish()
        assert stored_runs(fleet)[0].testbed.label == f"2 × {H100}"


def test_the_daily_budget_stops_all_but_pull_requests_and_the_spending_is_priced(fleet, agent):
    fleet.now = fleet.now.replace(hour=1)
    fleet.wait(days=1)
    fleet.set(daily_gpu_hours=0.5)
    agent.report("given_back")
    agent.claim()
    fleet.wait(minutes=36)
    agent.finish(seconds=1800, joules=900_000)
    fleet.commit()
    fleet.look()
    offer = agent.claim()
    assert (offer.reason, offer.more_soon) == ("today's 0.5 GPU hours are spent", False)
    request(fleet)
    queue = fleet.call(jobs.get_queue)
    assert (queue.waiting, queue.held, queue.gpu_hours_today) == (1, 1, 0.5)
    assert drained(fleet, agent) == ["pull_request"]

    assert "no price" in fleet.call(jobs.list_usage, days=1).items[0].reason
    fleet.call(prices.set_price, PriceRequest(basis=Rented(kind="rented", gpu_hour=3.0)))
    spent = fleet.call(jobs.list_usage, days=1).items[0]
    assert (spent.purpose, spent.gpu_hours, spent.kwh, spent.dollars) == (
        "history",
        0.5,
        0.25,
        pytest.approx(1.5),
    )
    fleet.wait(days=1)
    assert drained(fleet, agent) == ["push"]
