"""Which points of a long series to draw, so that it looks as it would whole."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from perfwatch.analysis.history.levels import Floats


def thinned(values: Floats, most: int, starts: Iterable[int] = ()) -> list[int]:
    """The indexes of each bucket's lowest and highest value, and of both ends: about `most` in all.

    Averaging would flatten a spike. Both sides of each index in `starts` are kept too, so a step stays sharp.
    """
    if len(values) <= most:
        return list(range(len(values)))
    kept = {0, len(values) - 1}
    kept.update(index for start in starts for index in (start - 1, start) if 0 <= index < len(values))
    for first, end in pairwise(np.linspace(0, len(values), most // 2 + 1, dtype=int).tolist()):
        bucket = values[first:end]
        kept.update((first + int(bucket.argmin()), first + int(bucket.argmax())))
    return sorted(kept)
