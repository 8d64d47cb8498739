import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.analysis.history.thinning import thinned


@given(st.integers(0, 2**32), st.integers(1, 6000), st.integers(2, 600))
def test_every_value_lies_within_the_kept_ones_nearby(seed, count, most):
    values = np.random.default_rng(seed).standard_cauchy(count)
    kept = np.array(thinned(values, most))
    assert (kept[0], kept[-1]) == (0, count - 1)
    assert len(kept) <= most + 2
    assert (np.diff(kept) > 0).all()
    reach = count // (most // 2) + 1
    for index in range(0, count, max(1, count // 50)):
        near = values[kept[abs(kept - index) <= reach]]
        assert near.min() <= values[index] <= near.max()


@given(st.sets(st.integers(0, 99), min_size=1, max_size=20), st.integers(1, 4999))
def test_spikes_both_ways_and_both_sides_of_a_step_are_kept(places, step):
    values = np.random.default_rng(0).normal(100, 0.3, 5000)
    values[step:] += 2
    spikes = [50 * place + 7 for place in places]
    values[spikes] += [10 if place % 2 else -10 for place in places]
    assert {*spikes, step - 1, step} <= set(thinned(values, 600, [step]))
