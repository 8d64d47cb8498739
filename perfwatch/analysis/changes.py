"""Steps in a history. docs/detection.md explains the method."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from perfwatch.analysis.contrast import SHORTEST_STRETCH, inflation
from perfwatch.analysis.levels import (
    RESOLUTION,
    Floats,
    History,
    as_history,
    deviation,
    median,
    middle,
    relative_change,
)
from perfwatch.analysis.ramps import SHORTEST_RAMP, explained
from perfwatch.analysis.stretches import divide
from perfwatch.analysis.verdicts import DEFAULT_THRESHOLD

SETTLED_EVIDENCE = 10.0
SUSPECTED_EVIDENCE = 7.5
OPEN_MARGIN = 4.0
CLOSED_MARGIN = 12.0
CLIP = 2.0
FRESH_SHARES = (0.01, 0.05, 0.12, 0.2)
FRESH_DEVIATIONS = 3.0
_REACHES = np.unique(np.rint(1.35 ** np.arange(60)).astype(np.intp)) - 1


@dataclass(frozen=True)
class Change:
    index: int  # the first commit of the new level
    settled: bool  # False: a suspicion
    before: float  # robust levels of the stretches on either side, in the values' own unit
    after: float
    change: float | None  # after ÷ before − 1; None from or to zero, or across signs
    interval: tuple[float, float] | None  # 95%, of change
    earliest: int  # the range of indexes that could plausibly be the first of the new level
    latest: int


def find_changes(values: ArrayLike, *, threshold: float = DEFAULT_THRESHOLD) -> list[Change]:
    """Steps larger than the share `threshold`, given one value for each commit, oldest first.

    Values that are not finite count as missing.
    """
    if not threshold >= 0:
        raise ValueError("threshold cannot be negative")
    history = as_history(values)
    logs = history.logs
    weights = divide(logs, SUSPECTED_EVIDENCE)
    edges = [0, *weights, len(logs)]
    changes = []
    for start, index, end in zip(edges, edges[1:], edges[2:], strict=False):
        over_open, over_closed = _abruptness(logs[start:end], index - start)
        if min(over_open, over_closed) > -CLOSED_MARGIN:
            settled = weights[index] >= SETTLED_EVIDENCE and over_open > OPEN_MARGIN
            changes.append(_describe(history, start, index, end, settled))
    if fresh := _fresh_commits(logs[edges[-2] :]):
        changes.append(_describe(history, edges[-2], len(logs) - fresh, len(logs), False))
    return [c for c in changes if c.change is None or max(c.change, -c.change / (1 + c.change)) > threshold]


def _abruptness(logs: Floats, index: int) -> tuple[float, float]:
    count = len(logs)
    before, after = median(logs[:index]), median(logs[index:])
    noise = deviation(np.concatenate((logs[:index] - before, logs[index:] - after)))
    clipped = np.clip(logs, min(before, after) - CLIP * noise, max(before, after) + CLIP * noise)
    starts = np.append(index - _REACHES[index - 1 > _REACHES], 1)[:, None]
    ends = np.append(index + _REACHES[count - 1 - index > _REACHES], count - 1)
    fits = explained(clipped, starts, ends)
    step = fits[0, 0]
    centred = clipped - clipped.sum() / count
    variance = max((centred @ centred - fits.max()) / (count - 2), RESOLUTION**2)
    fits[ends - starts + 1 < min(SHORTEST_RAMP, count - 1)] = 0
    return (step - max(fits[-1].max(), fits[:, -1].max())) / variance, (step - fits.max()) / variance


def _fresh_commits(logs: Floats) -> int:
    for count in range(min(len(FRESH_SHARES), len(logs) - SHORTEST_STRETCH), 0, -1):
        earlier = np.sort(logs[:-count])
        level = middle(earlier)
        distance = median(logs[-count:]) - level
        sign = math.copysign(1, distance)
        nearest = float((sign * (logs[-count:] - level)).min())
        if nearest <= abs(distance) / 2:
            continue
        as_far = np.count_nonzero(sign * (earlier - level) >= nearest)
        if as_far <= FRESH_SHARES[count - 1] * len(earlier) and abs(distance) > FRESH_DEVIATIONS * deviation(
            earlier - level
        ):
            return count
    return 0


def _describe(history: History, start: int, index: int, end: int, settled: bool) -> Change:
    before, after = median(history.values[start:index]), median(history.values[index:end])
    change = relative_change(before, after)
    old, new = history.logs[start:index], history.logs[index:end]
    residuals = np.concatenate((old - median(old), new - median(new)))
    margin = 2.5 * deviation(residuals) * math.sqrt(inflation(residuals) * (1 / len(old) + 1 / len(new)))
    margin = min(margin, 200)
    interval = (
        None
        if change is None
        else ((1 + change) * math.exp(-margin) - 1, (1 + change) * math.exp(margin) - 1)
    )
    at = int(history.indexes[index])
    return Change(at, bool(settled), before, after, change, interval, int(history.indexes[index - 1]) + 1, at)
