import numpy as np
import pytest

from perfwatch.analysis.history.noise import noise_band, relative_noise


def test_noise_is_not_raised_by_a_step_or_a_spike():
    values = np.random.default_rng(0).lognormal(0, 0.01, 2000) * np.repeat([1, 2], 1000)
    values[::100] *= 5
    assert relative_noise(values.tolist()) == pytest.approx(0.01, rel=0.1)
    assert relative_noise([1, 2, 3]) is relative_noise([0] * 10) is None


@pytest.mark.parametrize("level", [100, -100])
@pytest.mark.parametrize("stretch", [20, 1000])
def test_the_band_holds_about_95_percent_across_steps(level, stretch):
    levels = np.resize(np.repeat([level, 1.1 * level], stretch), 4000)
    values = levels + np.random.default_rng(1).normal(0, 0.5, 4000)
    low, high = noise_band(values, range(0, 4000, stretch))
    assert ((low < values) & (values < high)).mean() == pytest.approx(0.955, abs=0.02)
    assert ((low < levels) & (levels < high)).all()
