import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.analysis.history.jumps import Jump, find_jumps
from perfwatch.analysis.history.machine_shift import has_shifted


@pytest.mark.parametrize(
    ("values", "spread", "jumps"),
    [
        ([100, 105], 0.5, [Jump(1, False)]),
        ([100, 105], 3, []),
        ([100, 105], None, []),
        ([100, 100.9], 0, []),
        ([100, 130, 100, 130], 0.5, [Jump(1, False), Jump(2, True), Jump(3, False)]),
        ([100, 110, 121], 0.5, [Jump(1, False), Jump(2, False)]),
        ([100, 110] * 6, 0.1, []),
        ([100] * 70 + [105], None, [Jump(70, False)]),
        ([0, 5], 0, []),
    ],
)
def test_jumps(values, spread, jumps):
    assert find_jumps(values, [spread] * len(values), 0.01) == jumps


@given(st.lists(st.floats(1e-9, 1e9), max_size=70), st.sampled_from([2**-20, 2**20]))
def test_the_unit_does_not_matter(values, factor):
    spreads = [value / 97 for value in values]
    scaled = ([each * factor for each in some] for some in (values, spreads))
    assert find_jumps(*scaled, 0.0123) == find_jumps(values, spreads, 0.0123)


def test_noise_is_seldom_a_jump():
    values = np.random.default_rng(0).normal(100, 2, (200, 51))
    assert sum(len(find_jumps(each.tolist(), [None] * 51, 0.01)) for each in values) <= 5


@pytest.mark.parametrize(
    ("again", "past", "expected", "shifted"),
    [
        ([110, 111, 109, 110], [100, 101, 100], 110, True),
        ([90, 91, 89, 90], [100, 101, 100], 90, True),
        ([103, 104, 103, 104], [100, 101, 100], 110, False),
        ([90, 91, 89, 90], [100, 101, 100], 110, False),
        ([95, 125, 100, 120], [100, 101, 100], 110, False),
        ([100, 101, 100, 99], [100] * 20 + [90] * 8, 100, False),
        ([110], [100], 110, False),
    ],
)
def test_a_shift_must_be_sure_and_new(again, past, expected, shifted):
    assert has_shifted(again, past, expected) == shifted


def test_many_steps_are_noise_only_if_they_go_both_ways_and_are_unproven():
    wobble = np.random.default_rng(0).normal(1, 0.001, 24)
    stairs, to_and_fro = 1.2 ** (np.arange(24) // 3), 1.2 ** (np.arange(24) // 3 % 2)
    steps = list(range(3, 24, 3))

    def found(levels, proven=()):
        return [jump.at for jump in find_jumps((levels * wobble).tolist(), [None] * 24, 0.01, proven)]

    assert found(stairs) == found(1 / stairs) == steps
    assert found(to_and_fro) == []
    assert found(to_and_fro, proven=steps[:-1]) == steps
