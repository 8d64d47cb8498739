from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.analysis.cost.month import Day, cost_of, in_cents, split_change

prices = st.lists(st.floats(0.01, 10), min_size=59, max_size=59)
steps = st.lists(st.floats(-10, 10), min_size=59, max_size=59)
NONE = [0.0] * 59


def months(prices, by_code, by_environment):
    levels = zip(prices, accumulate(by_code), accumulate(by_environment), strict=True)
    days = [Day(price, 2000 + code + environment, code) for price, code, environment in levels]
    return days[:31], days[31:]


@given(prices, steps, steps)
def test_the_parts_add_up_to_the_change(prices, by_code, by_environment):
    before, after = months(prices, by_code, by_environment)
    assert sum(split_change(before, after)) == pytest.approx(cost_of(after) - cost_of(before), abs=1e-8)


@given(prices, steps)
def test_neither_prices_nor_the_environment_are_ever_code(prices, by_environment):
    assert split_change(*months(prices, NONE, by_environment)).code == 0


@given(st.floats(0.01, 10), steps)
def test_at_one_price_the_code_alone_explains_what_it_did(price, by_code):
    parts = split_change(*months([price] * 59, by_code, NONE))
    assert (parts.environment, parts.price) == pytest.approx((0, 0), abs=1e-8)


@given(st.floats(-1e9, 1e9), st.floats(1, 1e9), st.integers(-1, 1))
def test_cents_add_up_and_a_part_that_is_zero_stays_so(environment, price, rounding):
    total = round(100 * (environment + price)) + rounding
    cents = in_cents([0, environment, price], total)
    assert (sum(cents), cents[0]) == (total, 0)
    assert cents[1:] == pytest.approx([100 * environment, 100 * price], abs=2.6)
