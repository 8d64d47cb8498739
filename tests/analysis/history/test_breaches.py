import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.analysis.history.breaches import find_breaches


def test_a_spike_breaks_no_budget_and_a_level_does():
    assert find_breaches([1, 1, 9, 9, 1, 1], 5) == []
    assert find_breaches([1, 1, 9, 9, 9], 5) == [(2, None)]
    assert find_breaches([1, 1, 9, 9, 9, 1, 1, 1, 9, 9, 9], 5) == [(2, 5), (8, None)]


def test_the_limit_itself_is_within_it():
    assert find_breaches([5] * 10, 5) == []


def test_noise_at_the_limit_is_one_breach():
    assert len(find_breaches(np.random.default_rng(0).normal(100, 1, 2000).tolist(), 100)) == 1


@given(st.lists(st.integers(0, 10), max_size=80))
def test_breaches_start_over_the_limit_end_within_it_and_never_overlap(values):
    breaches = find_breaches(values, 5)
    assert all(min(values[start : start + 3]) > 5 for start, _ in breaches)
    assert all(max(values[end : end + 3]) <= 5 for _, end in breaches if end is not None)
    edges = [edge for breach in breaches for edge in breach if edge is not None]
    assert edges == sorted(set(edges))
