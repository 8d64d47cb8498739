"""The choices that no other beats on both counts."""

import math
from collections.abc import Sequence


def frontier(points: Sequence[tuple[float, float]]) -> list[int]:
    """Indexes, by rising first coordinate. Lower is better in both, and of equal points the first stands."""
    found, best = [], math.inf
    for index in sorted(range(len(points)), key=points.__getitem__):
        if points[index][1] < best:
            found.append(index)
            best = points[index][1]
    return found
