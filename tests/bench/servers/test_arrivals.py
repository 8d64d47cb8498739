import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.bench.servers.arrivals import Arrival, poisson_arrivals

ranges = st.lists(st.integers(1, 10**6), min_size=2, max_size=2).map(sorted).map(tuple)


def test_a_seed_always_gives_the_same_requests():
    state = random.getstate()
    expected = [Arrival(0, 299, 33), Arrival(0.054571315, 39, 16), Arrival(0.106479633, 242, 9)]
    assert poisson_arrivals(3, 10, (16, 512), (4, 64)) == expected
    assert poisson_arrivals(3, 10, (16, 512), (4, 64), seed=1) != expected
    assert random.getstate() == state


def test_gaps_are_exponential_and_lengths_log_uniform():
    arrivals = poisson_arrivals(10_000, 50, (10, 999), (1, 3))
    gaps = [b.seconds - a.seconds for a, b in pairwise(arrivals)]
    assert arrivals[-1].seconds == pytest.approx(200, rel=0.03)
    assert sum(gap > 1 / 50 for gap in gaps) == pytest.approx(3679, rel=0.04)  # 1/e of them
    assert sum(a.prompt_tokens < 100 for a in arrivals) == pytest.approx(5000, rel=0.04)
    assert {a.output_tokens for a in arrivals} == {1, 2, 3}


@given(st.integers(1, 20), st.floats(1e-3, 1e6), ranges, ranges, st.integers(0))
def test_requests_are_ordered_and_in_range(count, rate, prompts, outputs, seed):
    arrivals = poisson_arrivals(count, rate, prompts, outputs, seed)
    times = [a.seconds for a in arrivals]
    assert (len(times), times[0], times) == (count, 0, sorted(times))
    assert all(prompts[0] <= a.prompt_tokens <= prompts[1] for a in arrivals)
    assert all(outputs[0] <= a.output_tokens <= outputs[1] for a in arrivals)
    faster = poisson_arrivals(count, rate * 2, prompts, outputs, seed)
    assert [a.prompt_tokens for a in faster] == [a.prompt_tokens for a in arrivals]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("count", [0, 2.5, True]),
        ("rate", [0, -1, float("nan"), float("inf"), "5"]),
        ("prompt_tokens", [128, (0, 4), (9, 4), (1, 2, 3)]),
        ("output_tokens", [(1.5, 4)]),
        ("seed", [None, -1]),
    ],
)
def test_bad_arguments(name, values):
    good = {"count": 3, "rate": 1, "prompt_tokens": (1, 2), "output_tokens": (1, 2)}
    for value in values:
        with pytest.raises(ValueError, match=f"{name} must be"):
            poisson_arrivals(**{**good, name: value})
