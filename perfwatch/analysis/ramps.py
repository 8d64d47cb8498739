"""Least-squares fits of a ramp (flat, then sloping, then flat), of which a step is the steepest."""

import numpy as np
from numpy.typing import NDArray

from perfwatch.analysis.levels import Floats, running_sums

SHORTEST_RAMP = 10  # commits; a quicker move is a step, though more than one commit may share the blame


def explained(logs: Floats, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> Floats:
    """The sum of squares that each ramp explains. It leaves the old level at `start`, and is at the new one
    from `end` on. So `start == end` is a step."""
    count = len(logs)
    centred = logs - logs.sum() / count
    # A ramp is the mean of the steps at start..end, so running sums of running sums give every fit at once.
    twice = running_sums(running_sums(centred))
    width = ends - starts + 1.0
    covariance = (twice[ends + 1] - twice[starts]) / width
    total = count - (starts + ends) / 2
    squares = count - ends + (width - 1) * (2 * width - 1) / (6 * width)
    return covariance**2 / (squares - total**2 / count)


def shape(count: int, start: int, end: int) -> Floats:
    """From 0 before `start` to 1 at `end`."""
    return np.clip((np.arange(count) - start + 1) / (end - start + 1), 0, 1)
