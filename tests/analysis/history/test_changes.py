import json
import math
from collections import deque
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfwatch.analysis import Change, find_changes
from tests.benchmarks.detection import EAGER, NOISES, ramp, recorded_processes, settled, stepped

pytestmark = pytest.mark.filterwarnings("error")

STEADY_NOISES = [name for name in NOISES if "eager" not in name]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noisy(rng, levels, noise=0.005):
    return np.array(levels) * (1 + noise * rng.normal(size=len(levels)))


def indexes(values):
    return [change.index for change in settled(values)]


class TestSteps:
    def test_a_lasting_step_is_one_exact_change(self):
        (change,) = find_changes([100] * 20 + [105] * 20)
        assert change == Change(20, True, 100, 105, pytest.approx(0.05), pytest.approx((0.05, 0.05)), 20, 20)

    def test_a_step_is_suspected_at_once_and_settled_by_its_fourth_commit(self, rng):
        values = noisy(rng, [100] * 60 + [105] * 4)
        states = [[(c.index, c.settled) for c in find_changes(values[:end])] for end in range(61, 65)]
        assert states == [[(60, False)]] * 3 + [[(60, True)]]

    @pytest.mark.parametrize("before", [5, 7, 10])
    @pytest.mark.parametrize("after", [4, 5])
    @pytest.mark.parametrize("level", [80, 110])
    def test_a_clear_step_settles_in_a_short_history(self, rng, before, after, level):
        assert indexes(noisy(rng, [100] * before + [level] * after)) == [before]

    def test_a_small_step_on_quiet_noise_settles(self, rng):
        for _ in range(10):
            assert indexes(noisy(rng, [100] * 40 + [102] * 15, 0.003)) == [40]

    @pytest.mark.parametrize(
        "name", ["normal 1%", "heavy tails", "bursts", "two hosts, even", "H100 kernels"]
    )
    def test_a_step_stays_settled_at_its_index(self, rng, name):
        values = stepped(NOISES[name](rng, 110), 50, 1.3)
        found = [indexes(values[:end]) for end in range(51, 111)]
        first = found.index([50])
        assert first < 10
        assert found[first:] == [[50]] * (60 - first)

    @pytest.mark.parametrize("lasted", [5, 6, 30])
    def test_a_reverted_step_stays_as_two_changes(self, rng, lasted):
        values = noisy(rng, [100] * 30 + [108] * lasted + [100] * 2000)
        for since in (4, 5, 10, 100, 2000):
            assert indexes(values[: 30 + lasted + since]) == [30, 30 + lasted]

    def test_steps_in_quick_succession_are_told_apart(self, rng):
        levels = [100] * 30 + list(100 * 1.05 ** np.arange(1, 7).repeat(5))
        assert indexes(noisy(rng, levels, 0.003)) == list(range(30, 60, 5))

    def test_a_step_smaller_than_the_gap_between_two_hosts_is_found(self, rng):
        (change,) = settled(stepped(NOISES["two hosts, even"](rng, 200), 100, 1.05))
        assert (change.index, change.change) == (100, pytest.approx(0.05, abs=0.005))

    def test_a_step_in_the_middle_of_a_ramp_is_not_blamed_for_the_ramp(self, rng):
        (change,) = settled(stepped(ramp(rng, 0.001, 30, 30), 50, 1.1))
        assert (change.index, change.change) == (50, pytest.approx(0.11, abs=0.015))

    def test_the_true_place_and_size_lie_within_the_stated_doubt(self, rng):
        found = [c for _ in range(100) for c in settled(noisy(rng, [100] * 80 + [103] * 80, 0.02))]
        assert len(found) >= 95
        assert np.mean([c.index == 80 for c in found]) < 0.8
        assert np.mean([c.earliest <= 80 <= c.latest for c in found]) >= 0.95
        assert np.mean([c.interval[0] <= 0.03 <= c.interval[1] for c in found]) >= 0.9


class TestNoise:
    @pytest.mark.parametrize("width", [1, 2, 3])
    def test_spikes_never_settle(self, rng, width):
        for noise in (0, 0.005):
            values = noisy(rng, [100] * 20 + [130] * width + [100] * 20, noise)
            assert not any(settled(values[:end]) for end in range(len(values) + 1))

    def test_a_spike_that_has_passed_is_no_longer_suspected(self):
        assert find_changes([100] * 20 + [130] + [100] * 20) == []

    def test_unchanged_code_raises_under_one_alarm_in_ten_thousand_commits(self, rng):
        histories = [NOISES[name](rng, count) for name in STEADY_NOISES for count in (30, 100, 300, 3000)]
        assert sum(len(settled(values)) for values in histories) < sum(map(len, histories)) / 10_000

    def test_recorded_kernels_raise_no_alarm_commit_by_commit(self):
        for name, groups in recorded_processes().items():
            # This RMSNorm ran 1 to 2% slower in two groups in a row, which is a true shift.
            if name not in (EAGER, "rmsnorm_8192x4096"):
                assert not any(settled(groups.ravel()[:end]) for end in range(8, 129, 2)), name

    @pytest.mark.parametrize("noise", [0, 0.001, 0.005])
    @pytest.mark.parametrize("flat", [0, 30])
    def test_a_ramp_is_never_a_step(self, rng, noise, flat):
        values = ramp(rng, noise, flat, flat)
        assert not any(settled(values[:end]) for end in range(flat, len(values) + 1))


class TestInput:
    @pytest.mark.parametrize("values", [[], [1], [1, 2], [5] * 100, [0] * 100, [-3] * 9, [math.nan] * 30])
    def test_short_and_constant_histories_have_no_changes(self, values):
        assert find_changes(values) == []

    def test_a_change_under_the_threshold_is_ignored(self):
        values = [100] * 20 + [100.001] * 20
        assert find_changes(values) == find_changes(values[:21]) == []
        assert [change.index for change in find_changes(values, threshold=0)] == [20]
        assert find_changes([100] * 20 + [105] * 20, threshold=0.06) == []

    @pytest.mark.parametrize("scale", [1e-12, 1e100, -1, 2**30])
    def test_the_unit_does_not_matter(self, rng, scale):
        values = noisy(rng, [100] * 30 + [105] * 30)
        (plain,), (scaled,) = find_changes(values), find_changes(values * scale)
        assert (scaled.index, scaled.settled) == (30, True)
        assert (scaled.change, scaled.before / scale) == pytest.approx((plain.change, plain.before))

    def test_a_rate_and_its_time_agree(self, rng):
        for name in STEADY_NOISES:
            times = stepped(NOISES[name](rng, 150), 70, 1.06)
            of_times, of_rates = settled(times), settled(1 / times)
            assert [c.index for c in of_times] == [c.index for c in of_rates]
            assert [1 + c.change for c in of_times] == pytest.approx([1 / (1 + c.change) for c in of_rates])

    @pytest.mark.parametrize(("before", "after"), [(0, 5), (5, 0), (-2, 3), (0, -1)])
    def test_there_is_no_percentage_from_zero_or_across_it(self, before, after):
        assert find_changes([before] * 10 + [after] * 10) == [
            Change(10, True, before, after, None, None, 10, 10)
        ]

    def test_a_stray_zero_hides_nothing(self, rng):
        values = noisy(rng, [100] * 30 + [105] * 30)
        values[[10, 45]] = 0
        (change,) = settled(values)
        assert (change.index, change.change) == (30, pytest.approx(0.05, abs=0.005))

    def test_missing_values_keep_their_indexes_and_share_the_blame(self):
        values = [math.inf] + [100] * 10 + [math.nan, -math.inf] + [110] * 10
        (change,) = find_changes(values)
        assert (change.earliest, change.index, change.latest) == (11, 13, 13)

    def test_any_sequence_is_accepted_and_left_alone(self):
        values = np.array([100.0] * 10 + [110.0] * 10)
        values.flags.writeable = False
        assert find_changes(values) == find_changes(deque(values)) == find_changes(tuple(values.astype(int)))

    def test_bad_arguments_are_refused(self):
        with pytest.raises(ValueError, match="threshold"):
            find_changes([1, 2], threshold=-0.1)
        with pytest.raises(ValueError, match="one value for each commit"):
            find_changes([[1, 2], [3, 4]])

    @settings(max_examples=150, deadline=None, derandomize=True)
    @given(st.lists(st.tuples(st.floats() | st.floats(90, 110), st.integers(1, 12)), max_size=12))
    def test_any_floats_give_ordered_changes_that_are_valid_json(self, runs):
        values = [value for value, count in runs for _ in range(count)]
        changes = find_changes(values)
        json.dumps([asdict(change) for change in changes], allow_nan=False)
        assert [c.index for c in changes] == sorted({c.index for c in changes})
        for c in changes:
            assert 0 < c.earliest <= c.index <= c.latest < len(values)
            assert math.isfinite(values[c.index])
            assert c.change is None or c.interval[0] <= c.change <= c.interval[1]


@pytest.mark.parametrize("lasted", [4, 6, 8])
def test_the_first_commits_of_a_revert_do_not_unsettle_its_step(lasted):
    values = 100 * (1 + np.random.default_rng(lasted).normal(0, 0.004, 30 + lasted + 6))
    values[30 : 30 + lasted] *= 1.05
    for end in range(30 + lasted, len(values) + 1):
        assert 30 in [change.index for change in find_changes(values[:end]) if change.settled]
