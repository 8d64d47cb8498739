import pytest

from perfwatch.analysis import find_changes
from perfwatch.analysis.history.reverts import reverts


@pytest.mark.parametrize(
    ("levels", "undone"),
    [
        ([100, 110, 100], {1: 2}),
        ([100, 110, 90], {1: 2}),
        ([100, 110, 105], {}),
        ([100, 110, 105, 100], {1: 3}),
        ([100, 120, 129.6, 108], {1: 3}),
        ([100, 120, 123.6, 103], {1: 3}),
        ([100, 120, 129.6, 120], {2: 3}),
        ([100, 110, 121, 100], {1: 3, 2: 3}),
        ([100, 90, 100, 90], {1: 2, 2: 3}),
        ([0, 5, 0], {1: 2}),
    ],
    ids=str,
)
def test_a_step_back_undoes_the_step_of_its_size_and_else_the_newest(levels, undone):
    changes = find_changes([level for level in levels for _ in range(20)])
    assert reverts(changes) == {20 * step: 20 * revert for step, revert in undone.items()}
