import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.analysis.energy import UnusableWindowError, energy_per_call, tick_aligned_window
from perfwatch.measure.hardware.power import WINDOW_SECONDS
from tests.fixtures.recordings import energy_trace


@pytest.mark.parametrize("load", ["gemm_4096", "attn_decode_b16_4k", "decode_step_graph", "whole_requests"])
def test_short_windows_agree_with_a_long_plain_reading(load):
    reads, ends, calls = energy_trace(load)
    millijoules = np.diff(np.interp([0.5, 7.5], *reads.T))[0]
    long = millijoules / 1000 / (np.diff(np.interp([0.5, 7.5], ends, np.arange(len(ends))))[0] * calls)
    short = [
        energy_per_call(
            reads, ends[(ends >= start) & (ends <= start + WINDOW_SECONDS)], calls
        ).joules_per_call
        for start in np.arange(0.5, 6.5, 0.23)
    ]
    assert np.std(short) / np.mean(short) < 0.01
    assert np.mean(short) == pytest.approx(long, rel=0.02)


@pytest.mark.parametrize("cards", [2, 4, 8])
def test_a_card_that_is_read_only_in_its_turn_among_several_gives_the_same_energy(cards):
    reads, ends, calls = energy_trace("attn_decode_b16_4k")
    for turn, start in enumerate(np.arange(0.5, 6.5, 0.23)):
        within = ends[(ends >= start) & (ends <= start + WINDOW_SECONDS)]
        alone, in_turn = (energy_per_call(r, within, calls) for r in (reads, reads[turn % cards :: cards]))
        assert in_turn.joules_per_call == pytest.approx(alone.joules_per_call, rel=0.01)


def counter(watts, period, phase, times):
    """Synthetic: a steady load, read at `times`."""
    return [(time, round((time + phase) // period * period * watts * 1000)) for time in times]


@given(st.floats(50, 700), st.sampled_from([0.02, 0.05, 0.1]), st.floats(0, 1), st.integers(0, 1000))
def test_the_phase_and_period_of_the_ticks_do_not_matter(watts, period, phase, seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.003, 0.006, 300))
    window = tick_aligned_window(counter(watts, period, phase, times), 0.1, 1.2)
    assert window.watts == pytest.approx(watts, rel=0.002)


def test_a_stall_of_the_reader_loses_no_tick():
    times = np.arange(0, 1.3, 0.005)
    reads = counter(400, 0.1, 0.013, times[(times < 0.5) | (times > 0.83)])
    assert tick_aligned_window(reads, 0.1, 1.2).watts == pytest.approx(400, rel=0.002)


@pytest.mark.parametrize(
    ("reads", "reason"),
    [
        ([], "tick 0 times"),
        ([(step / 200, 7) for step in range(300)], "tick 0 times"),
        (counter(400, 1.0, 0, np.arange(0, 1.3, 0.005)), "tick 1 times"),
        ([(0.0, 9000), (0.3, 5)], "reset"),
        ([(0.0, 0), (1.3, 9000)], "unread"),
    ],
)
def test_a_counter_that_cannot_be_trusted_gives_no_figure(reads, reason):
    with pytest.raises(UnusableWindowError, match=reason):
        tick_aligned_window(reads, 0.1, 1.2)


def test_windows_at_the_power_cap_agree_even_where_a_tick_is_missed():
    reads, ends, calls = energy_trace("gemm_4096")
    joules = [
        energy_per_call(reads, ends[(ends >= start) & (ends <= start + seconds)], calls).joules_per_call
        for start in np.arange(0.3, 6.5, 0.23)
        for seconds in (WINDOW_SECONDS, WINDOW_SECONDS - 0.2)
    ]
    assert joules == pytest.approx([np.mean(joules)] * len(joules), rel=0.01)


@given(st.floats(0, 0.1), st.floats(0.3, 0.9))
def test_a_long_call_that_starts_idle_is_not_overcharged(phase, seconds):
    """Synthetic: a quarter of each call at 100 W, and the rest at 500 W."""
    fine = np.arange(0, 3.5, 0.0005)
    joules = np.cumsum(np.where(fine / seconds % 1 < 0.25, 100, 500)) * 0.0005
    times = np.arange(0.2, 3.4, 0.005)
    reads = list(
        zip(times, 1000 * np.interp((times + phase) // 0.1 * 0.1 - phase, fine, joules), strict=True)
    )
    ends = seconds * np.arange(1, 2 + np.ceil(WINDOW_SECONDS / seconds))
    assert energy_per_call(reads, ends, 1).joules_per_call == pytest.approx(400 * seconds, rel=0.005)
