import pytest

from perfwatch.bench.workers.warmup import is_steady


@pytest.mark.parametrize(
    ("times", "steady"),
    [
        ([], False),
        ([5.0], False),
        ([5.0, 5.0], True),
        ([9, 8, 7, 6, 5, 4], False),
        ([90, 8, 5, 5, 5, 5], True),
        ([5, 5, 5, 5, 50, 5, 5, 5, 5], True),
    ],
)
def test_steady_means_no_longer_speeding_up(times, steady):
    assert is_steady(times) is steady
