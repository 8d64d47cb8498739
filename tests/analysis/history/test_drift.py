import json
import math
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfwatch.analysis import find_drifts
from tests.benchmarks.detection import NOISES, drifts, ramp, replay, stepped

pytestmark = pytest.mark.filterwarnings("error")

UP, DOWN = [1.003] * 40, [1 / 1.003] * 40
SLIDE = pytest.approx(0.127, abs=0.012)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flat(count):
    return [1] * count


def history(rng, factors, noise=0.003):
    """Each commit multiplies the level by its factor."""
    return 100 * np.cumprod(factors) * (1 + noise * rng.normal(size=len(factors)))


class TestSlides:
    @pytest.mark.parametrize("noise", [0, 0.002, 0.005])
    @pytest.mark.parametrize(("before", "after"), [(0, 0), (50, 0), (0, 50), (1000, 500)])
    def test_forty_small_commits_are_one_drift(self, rng, noise, before, after):
        (drift,) = drifts(ramp(rng, noise, before, after))
        assert (drift.change, drift.returned) == (SLIDE, None)
        assert (drift.before, drift.after) == pytest.approx((100, 112.7), abs=1)
        assert abs(drift.start - before) <= 6
        assert before + 10 <= drift.index <= before + 30

    def test_a_rate_drifts_as_its_time_does(self, rng):
        times = ramp(rng, 0.003, 30, 30)
        (up,), (down,) = drifts(times), drifts(1 / times)
        assert (down.start, down.index, 1 + down.change) == (
            up.start,
            up.index,
            pytest.approx(1 / (1 + up.change)),
        )

    def test_the_index_stays_put_while_the_change_grows(self, rng):
        found = [slides for _, slides in replay(ramp(rng, 0.003, 30, 30))]
        reported = found[found[-1][0].index - 19 :]
        assert not any(found[: -len(reported)])
        assert len({(drift.start, drift.index, drift.before) for (drift,) in reported}) == 1
        assert reported[0][0].change < reported[10][0].change < reported[-1][0].change

    def test_a_slide_far_slower_than_the_noise_is_found(self, rng):
        (drift,) = drifts(history(rng, flat(50) + [1.0001] * 1000, 0.005))
        assert drift.change == pytest.approx(0.105, abs=0.02)

    def test_steps_under_the_threshold_add_up(self, rng):
        (drift,) = drifts(history(rng, flat(30) + [1.008, *flat(14)] * 10, 0))
        assert drift.change == pytest.approx(0.083, abs=0.005)

    def test_a_move_just_too_slow_for_a_step_is_a_drift(self, rng):
        (drift,) = drifts(history(rng, flat(50) + [1.02] * 8 + flat(50)))
        assert drift.change == pytest.approx(0.17, abs=0.01)

    def test_a_slide_within_the_limit_is_ignored(self, rng):
        assert drifts(ramp(rng, 0.003, 30, 30), limit=0.15) == []

    def test_a_slide_after_a_long_rest_is_another_unless_the_anchor_is_pinned(self, rng):
        values = history(rng, flat(50) + UP + flat(300) + UP)
        first, second = drifts(values)
        assert (first.change, second.change, second.before) == (SLIDE, SLIDE, pytest.approx(112.7, abs=1))
        (whole,) = drifts(values, pinned=True)
        assert (whole.index, whole.before) == (first.index, first.before)
        assert whole.change == pytest.approx(0.271, abs=0.015)


class TestSteps:
    def test_an_earlier_step_moves_the_anchor_unless_it_is_pinned(self, rng):
        values = history(rng, [*flat(50), 1.2, *flat(50), *UP])
        (moved,), (pinned,) = drifts(values), drifts(values, pinned=True)
        assert (moved.before, pinned.before) == pytest.approx((120, 100), abs=0.5)
        assert (moved.change, pinned.change) == (SLIDE, SLIDE)

    def test_an_improvement_does_not_hide_a_slide(self, rng):
        (drift,) = drifts(stepped(ramp(rng, 0.001, 50, 30), 56, 0.8))
        assert (drift.change, drift.returned) == (pytest.approx(0.127, abs=0.025), None)

    def test_a_step_that_undoes_a_slide_marks_its_return(self, rng):
        (drift,) = drifts(history(rng, [*flat(50), *UP, *flat(20), 1 / 1.127, *flat(30)]))
        assert (drift.change, drift.returned) == (SLIDE, 110)

    @pytest.mark.parametrize("rest", [10, 300])
    def test_sliding_back_is_a_return_and_no_new_drift(self, rng, rest):
        (drift,) = drifts(history(rng, flat(50) + UP + flat(rest) + DOWN + flat(50)))
        assert (drift.change, drift.returned) == (SLIDE, pytest.approx(128 + rest, abs=4))

    def test_steps_alone_are_no_drift_even_before_they_settle(self, rng):
        values = history(rng, flat(30) + [1.06, *flat(24)] * 3, 0.005)
        assert not any(slides for _, slides in replay(values))

    def test_a_step_that_was_not_reported_is_no_drift(self, rng):
        assert find_drifts(history(rng, [*flat(50), 1.1, *flat(50)]), []) == []


class TestInput:
    @pytest.mark.parametrize("name", NOISES)
    def test_unchanged_code_does_not_drift(self, rng, name):
        assert not any(drifts(NOISES[name](rng, count)) for count in (30, 100, 300, 2000))

    @pytest.mark.parametrize("values", [[], [1], [7] * 99, [0] * 99, [math.nan] * 99, range(-50, 50)])
    def test_short_constant_and_zero_crossing_histories_do_not_drift(self, values):
        assert drifts(values) == []

    @pytest.mark.parametrize("scale", [1e-12, 1e100, -1])
    def test_the_unit_does_not_matter(self, rng, scale):
        (drift,) = drifts(ramp(rng, 0.003, 30, 30) * scale)
        assert (drift.change, drift.before / scale) == (SLIDE, pytest.approx(100, abs=1))

    def test_missing_values_keep_their_indexes(self, rng):
        values = ramp(rng, 0.003, 30, 30)
        (whole,), (gapped,) = drifts(values), drifts([math.nan, math.inf, *values])
        assert (gapped.start, gapped.index) == (whole.start + 2, whole.index + 2)

    def test_spikes_and_zeros_do_not_bend_the_size(self, rng):
        values = ramp(rng, 0.003, 30, 30)
        values[[10, 50, -2, -1]] *= 1.5
        values[20] = 0
        assert [drift.change for drift in drifts(values)] == [SLIDE]

    def test_a_negative_limit_is_refused(self):
        with pytest.raises(ValueError, match="limit"):
            find_drifts([1, 2], [], limit=-1)

    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(
        st.lists(
            st.tuples(st.floats(0.5, 2), st.floats(0.98, 1.02), st.integers(1, 60)), min_size=1, max_size=6
        ),
        st.sampled_from([0, 0.01]),
        st.booleans(),
    )
    def test_any_steps_and_slopes_give_ordered_drifts_past_the_limit(self, pieces, noise, pinned):
        factors = [factor for step, slope, count in pieces for factor in (step, *[slope] * count)]
        found = drifts(history(np.random.default_rng(0), factors, noise), pinned=pinned)
        json.dumps([asdict(drift) for drift in found], allow_nan=False)
        assert [d.index for d in found] == sorted({d.index for d in found})
        for d in found:
            assert 0 <= d.start <= d.index < (d.returned or math.inf)
            assert abs(math.log1p(d.change)) > math.log(1.03)
            assert d.after == pytest.approx(d.before * (1 + d.change))
