from functools import partial

import numpy as np

from perfwatch.measure.cases import Case, Hosted
from perfwatch.measure.trials.records import CaseRecord, SideRecord
from perfwatch.measure.trials.schedule import INTERRUPTED, LOOKS, Scheduler, awaits_confirmation
from tests.fixtures.replay import RECORDED, TIME, Replay

QUIET, NOISY = "decode_step_graph", "rmsnorm_8192x4096"


def blocks(record):
    return len(record.sides["head"].blocks)


def verdict(record):
    return record.judgements[TIME].verdict


def test_looking_again_does_not_inflate_false_alarms():
    comparisons = [Replay(seed).compare().values() for seed in range(400)]
    assert sum(any(verdict(record).is_change for record in records) for records in comparisons) <= 4
    assert np.mean([verdict(record) == "unchanged" for records in comparisons for record in records]) > 0.98


def test_cases_of_one_server_are_measured_together_until_each_is_decided():
    class Serving(Replay):
        def add_shared_block(self, records):
            batches.append({record.case.benchmark for record in records})
            for record in records:
                self.add_block(record)

    batches, source = [], Serving(0, {NOISY: 1.5, "gemm_4096": 1.5})
    server = Hosted(launch="one", start_timeout=1, capability=None, memory_gb=None)
    records = [
        CaseRecord(Case(benchmark=name, server=server), {"base": SideRecord(), "head": SideRecord()})
        for name in (NOISY, QUIET, "gemm_4096")
    ]
    Scheduler(source, clock=lambda: source.seconds).compare(records, budget=100)
    assert batches == [{NOISY, QUIET, "gemm_4096"}, {NOISY, "gemm_4096"}]


def test_further_processes_find_what_one_block_cannot():
    def found(budget):
        records = [Replay(seed, {NOISY: 1.02}).compare(budget)[NOISY] for seed in range(60)]
        return np.mean([verdict(record) == "regression" for record in records])

    assert found(budget=0) < 0.3
    assert found(budget=1000) > 0.8


def test_only_undecided_cases_get_more_and_only_to_a_look():
    comparisons = [Replay(seed).compare() for seed in range(30)]
    assert {blocks(records[QUIET]) for records in comparisons} == {1}
    assert max(blocks(records[NOISY]) for records in comparisons) > 1
    assert {blocks(record) for records in comparisons for record in records.values()} <= set(LOOKS)


def test_a_change_is_confirmed_in_a_second_block_before_others_get_time():
    records = Replay(0, {QUIET: 1.1}).compare(budget=1)
    assert {name for name, record in records.items() if blocks(record) == 2} == {QUIET}
    assert verdict(records[QUIET]) == "regression"
    assert not awaits_confirmation(records[QUIET])
    assert awaits_confirmation(Replay(0, {QUIET: 1.1}).compare(budget=0)[QUIET])


def test_the_budget_is_kept():
    replay = Replay(0, dict.fromkeys(RECORDED, 1.1))
    replay.compare(budget=7)
    assert replay.seconds == len(RECORDED) + 7
    assert replay.scheduler.out_of_time
    assert [step.seconds_left for step in replay.steps[:11]] == [None, 8, 7, 6, 5, 4, 3, 2, 1, 7, 6]


def test_a_time_limit_leaves_out_the_least_relevant_and_still_confirms_a_change():
    undecided = 0
    for seed in range(10):
        replay = Replay(seed, {QUIET: 1.1, NOISY: 1.02})
        records = {
            name: CaseRecord(Case(benchmark=name), {"base": SideRecord(), "head": SideRecord()}, rank=1)
            for name in RECORDED
        }
        records[QUIET].rank = records[NOISY].rank = 0
        Scheduler(replay, clock=partial(getattr, replay, "seconds")).compare(list(records.values()), 1000, 2)
        assert {name for name, record in records.items() if not record.is_left_out} == {QUIET, NOISY}
        assert (verdict(records[QUIET]), blocks(records[QUIET])) == ("regression", 2)
        assert replay.seconds <= 4
        undecided += (verdict(records[NOISY]), blocks(records[NOISY])) == ("inconclusive", 1)
    assert undecided


def test_an_interrupt_keeps_the_finished_cases():
    replay = Replay(0, interrupt_at=2)
    records = list(replay.compare().values())
    assert replay.scheduler.interrupted
    assert [bool(record.judgements) for record in records] == [True] * 2 + [False] * 7
    assert records[-1].sides["head"].reason == INTERRUPTED
