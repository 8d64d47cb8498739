"""Which step undoes which."""

import math
from collections.abc import Sequence

from perfwatch.analysis.history.changes import Change

LEFT_WHEN_UNDONE = 0.25  # of the step
_SIZE_FROM_ZERO = 100.0  # as a log ratio: more than any other step


def reverts(changes: Sequence[Change]) -> dict[int, int]:
    """For each settled step that later ones undid, by its index, the index from which it was gone.

    A step back takes first from the newest step of its own size, which it likely reverts, and then
    from the newest others.
    """
    sizes: dict[int, float] = {}
    left: dict[bool, dict[int, float]] = {True: {}, False: {}}  # of the steps up, and of those down
    undone = {}
    for change in changes:
        if not change.settled:
            continue
        rises = change.after > change.before
        size = _SIZE_FROM_ZERO if change.change is None else abs(math.log(change.after / change.before))
        opposed, to_give = left[not rises], size
        alike = [index for index in opposed if abs(opposed[index] - size) <= LEFT_WHEN_UNDONE * size]
        for index in dict.fromkeys([*alike[-1:], *reversed(opposed)]):
            taken = min(to_give, opposed[index])
            opposed[index] -= taken
            to_give -= taken
            if opposed[index] <= LEFT_WHEN_UNDONE * sizes[index]:
                undone[index] = change.index
                del opposed[index]
        left[rises][change.index] = sizes[change.index] = size
    return undone
