import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.measure.trials.plan import Scouted, balanced_order, make_plan

GIB = 2**30
SLOTS = [(role, number) for role in ("base", "head") for number in range(4)]


@given(st.integers())
def test_steady_drift_favours_neither_side(seed):
    order = balanced_order(SLOTS, random.Random(seed))
    assert sorted(order) == SLOTS
    assert sum(position for position, (role, _) in enumerate(order) if role == "base") == sum(range(8)) / 2
    assert all(order[position][0] != order[position + 1][0] for position in (0, 2, 4, 6))


def test_any_process_may_go_first():
    chance = random.Random(0)
    assert {balanced_order(SLOTS, chance)[0] for _ in range(200)} == set(SLOTS)


@pytest.mark.parametrize(("gibibytes", "together"), [(1, 8), (10, 4), (16, 4), (18, 2), (45, 1), (79, 1)])
def test_only_as_many_processes_as_fit_are_alive(gibibytes, together):
    sides = [Scouted(seconds_per_call=0.01, gpu_bytes=size) for size in (GIB, gibibytes * GIB)]
    assert make_plan(sides, free_host_bytes=100 * GIB, free_gpu_bytes=79 * GIB).together == together


@given(st.floats(0, 1000), st.integers(1, 8))
def test_a_trial_is_short_unless_one_call_is_long(seconds, copies):
    scouted = Scouted(copies=copies, seconds_per_call=seconds, seconds_per_turn=seconds)
    plan = make_plan([scouted], GIB, None)
    calls = plan.number * plan.count * plan.rounds
    assert calls >= 1
    assert calls * seconds <= max(2.0, seconds)


@pytest.mark.parametrize(("steady", "limit"), [((True, True), 0), ((True, False), 2)])
def test_a_slow_call_is_warmed_up_once_if_both_sides_were_steady(steady, limit):
    sides = [Scouted(seconds_per_call=0.5, steady_at_once=each) for each in steady]
    assert make_plan(sides, GIB, None).warm_up_limit == limit
