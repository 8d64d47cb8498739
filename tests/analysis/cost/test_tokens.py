import pytest

from perfwatch.analysis.cost.tokens import with_cost
from tests.fixtures import documents


def comparison(price, gpus=1):
    rate = {"benchmark": "decode", "metric": "throughput", "unit": "tokens/s", "verdict": "regression"}
    rows = [rate | {"base": 1000, "head": 800, "change": -0.2, "interval": (-0.5, 0.0)}]
    testbed = {"accelerator": "H100", "count": gpus}
    return documents.comparison(rows, testbed=testbed, gpu_hour_price=price).comparison


def test_cost_follows_the_rate_and_inherits_its_verdict():
    _, cost = with_cost(comparison(3.60, gpus=2)).results
    assert (cost.base, cost.head, cost.change) == pytest.approx((2.0, 2.5, 0.25))
    assert cost.interval == pytest.approx((0.0, 1.0))
    assert (cost.verdict, cost.gating) == ("regression", False)


def test_without_a_price_cost_is_unavailable():
    _, cost = with_cost(comparison(None)).results
    assert (cost.verdict, cost.head, cost.reason) == ("unavailable", None, "no gpu_hour_price is set")


def test_cost_is_added_once():
    assert len(with_cost(with_cost(comparison(2.5))).results) == 2
