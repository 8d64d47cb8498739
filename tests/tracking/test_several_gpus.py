"""Runs that mix small and large cases: their series, their prices, and the agents that test them."""

import csv

import pytest

from perfwatch.errors import ConflictError
from perfwatch.model.agent import Registration
from perfwatch.model.run import Testbed as Hardware
from perfwatch.store import comparisons, history
from perfwatch.store.projects import find_project
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations import agents, jobs
from tests.fixtures.costs import answer, daily, rent, served, store
from tests.fixtures.documents import H100, sha
from tests.fixtures.fleet import SimulatedAgent
from tests.fixtures.history import PROJECT, noisy

FOUR = f"4 × {H100}"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def mixed(small=1000, large=1000):
    on_four = [each | {"gpus": 4} for each in served(large, benchmark="large")]
    return [each | {"gpus": 1} for each in served(small, benchmark="small")] + on_four


@pytest.mark.parametrize(
    ("testbed", "labels"),
    [
        ({"accelerator": "H100", "count": 8}, ["8 × H100", "H100", "4 × H100"]),
        ({"accelerator": "H100", "name": "pool"}, ["pool", "pool", "4 × pool"]),
        ({"accelerator": "H100", "name": "8 × pool", "count": 8}, ["8 × pool", "pool", "4 × pool"]),
        ({"cpu": "EPYC"}, ["EPYC"] * 3),
    ],
)
def test_a_testbed_counts_the_gpus_used(testbed, labels):
    assert [Hardware(**testbed).using(gpus).label for gpus in (None, 1, 4)] == labels


def test_each_result_is_stored_on_its_own_testbed(database):
    archive = DatabaseArchive(database)
    archive.save_runs(daily([mixed()]))
    for label, name in ((H100, "small"), (FOUR, "large")):
        assert [case.benchmark for case in archive.stored_cases(PROJECT, sha(0), label)] == [name]
    with database.reading() as connection:
        measured = history.measured(connection, find_project(connection, PROJECT).id, [sha(0)])
    assert measured == {(H100, sha(0)), (FOUR, sha(0))}


def test_several_cards_cost_what_each_does_until_they_have_a_price_of_their_own(perfwatch):
    rates = [1000] * 14 + [800] * 14
    store(daily([mixed(large=rate) for rate in noisy(rates)]))
    rent(perfwatch, "3.60", "2026-01-01", "--testbed", H100)

    def costs():
        return {cost["testbed"]: cost["per_million_tokens"] for cost in answer(perfwatch, "cost")}

    assert costs() == pytest.approx({H100: 1, FOUR: 5}, rel=0.02)
    answer(perfwatch, "traffic", "set", "--output-tokens", "1B", "--output-case", "large")
    (alert,) = answer(perfwatch, "alerts")
    assert [(change["benchmark"], change["testbed"]) for change in alert["changes"]] == [("large", FOUR)]
    assert alert["impact"]["dollars_per_month"] == pytest.approx(1000, rel=0.05)

    assert rent(perfwatch, "1.80", "2026-03-20", "--testbed", FOUR)["gpus"] == 4
    assert costs() == pytest.approx({H100: 1, FOUR: 2.5}, rel=0.02)
    first, *_ = answer(perfwatch, "cost", "--history", "--case", "large")
    assert first["at_prices_of_the_day"]["per_million_tokens"] == pytest.approx(4, rel=0.02)


class CountingAgent(SimulatedAgent):
    """For it, gemm needs four cards and norm one."""

    NEEDS = {"gemm": 4, "norm": 1}  # noqa: RUF012

    def result(self):
        result = super().result()
        if measured := result.get("comparison"):
            measured.head.results = self._run(self.assignment.work).results
            for row in measured.comparison.results:
                row.gpus = 4 if row.benchmark == "gemm" else None
        return result

    def _run(self, work):
        run = super()._run(work.model_copy(update={"cases": work.probe.cases} if work.probe else {}))
        for result in run.results:
            result.gpus = self.NEEDS[result.benchmark]
        return run


@pytest.fixture
def large(fleet):
    fleet.set(gpus=4)
    agent = fleet.agent("node", devices="abcdefgh", kind=CountingAgent)
    fleet.commit()
    fleet.settle(agent)
    return agent


@on_sqlite
@pytest.mark.parametrize(("case", "testbed", "cards"), [("gemm", FOUR, 4), ("norm", H100, 1)])
def test_a_suspicion_is_bisected_on_as_many_cards_as_its_case_needs(fleet, large, case, testbed, cards):
    small = fleet.agent("single", kind=CountingAgent)
    fleet.commit(2)
    culprit, _ = fleet.commit(2, **{case: 1.2})
    fleet.look()
    assert "takes only experiments on smaller cases" in small.claim().reason
    assert len(large.claim().assignment.devices) == 4
    large.finish()
    fleet.think()

    given = set()
    while taker := next((each for each in (small, large) if each.claim().assignment), None):
        given.add((taker, len(taker.assignment.devices)))
        taker.finish()
        fleet.think()
    assert given == {(large if cards == 4 else small, cards)}
    (alert,) = fleet.alerts()
    assert (alert.suspects, [(c.benchmark, c.testbed) for c in alert.changes]) == (
        [culprit],
        [(case, testbed)],
    )
    assert fleet.call(jobs.get_queue).testbeds == [FOUR, H100]


@on_sqlite
def test_a_large_agent_with_few_cards_free_takes_a_small_experiment_on_one(fleet, large):
    fleet.commit(norm=1.2)
    fleet.look()
    assert large.claim(free=["g", "h"]).more_soon
    large.claim()
    large.finish()
    fleet.think()
    fleet.commit()
    fleet.look()
    assignment = large.claim(free=["g", "h"]).assignment
    assert (assignment.work.purpose, assignment.devices) == ("confirmation", ["g"])


def test_a_pull_requests_rows_keep_their_own_counts_and_none_may_exceed_the_lease(fleet, large):
    base, head = fleet.commit(2)
    fleet.call(jobs.request_comparison, jobs.ComparisonRequest(base=base, head=head))
    agent = fleet.agent("pulls", "pull_request", devices="wxyz", kind=CountingAgent)
    agent.claim()
    boastful = agent.result()
    boastful["comparison"].head.results[0].gpus = 8
    with pytest.raises(ConflictError, match="given 4 of the 8 GPUs"):
        agent.report("done", **boastful)
    job = agent.finish()
    with fleet.database.reading() as connection:
        stored = comparisons.load(connection, job.result)
    assert (stored.testbed.label, [row.gpus for row in stored.results]) == (FOUR, [4, 1])


@on_sqlite
def test_a_named_pools_small_and_large_cases_stay_apart(fleet):
    fleet.set(gpus=4)
    agent = fleet.agent(devices="abcd", kind=CountingAgent)
    named = Registration(name="gpu-1", testbed=Hardware(accelerator=H100, name="pool"), devices=list("abcd"))
    assert agent.call(agents.register_agent, named).testbed == "4 × pool"
    fleet.commit()
    fleet.settle(agent)
    with fleet.database.reading() as connection:
        series = history.series_of(connection, find_project(connection, PROJECT).id)
    assert {each.benchmark: each.testbed for each in series} == {"gemm": "4 × pool", "norm": "pool"}


def test_a_csv_export_names_each_results_testbed(perfwatch):
    store(daily([mixed()]))
    rows = csv.DictReader(perfwatch("export", "--format", "csv").stdout.splitlines())
    assert {row["benchmark"]: (row["testbed"], row["gpus"]) for row in rows} == {
        "small": (H100, "1"),
        "large": (FOUR, "4"),
    }


@on_sqlite
def test_cards_that_a_building_job_will_want_back_are_given_out_last(fleet, large):
    second, third = (fleet.agent(name, devices="abcdefgh", kind=CountingAgent) for name in ("two", "three"))
    given = []
    for agent in (large, second, third):  # none holds a lock while it builds, so each finds all eight free
        fleet.commit()
        fleet.look()
        given.append("".join(agent.claim().assignment.devices))
    assert given == ["abcd", "efgh", "abcd"]
