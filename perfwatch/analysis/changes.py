"""Steps in a history. docs/detection.md explains the method."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from perfwatch.analysis.contrast import CONTEXT, SHORTEST_STRETCH, evidence, inflation
from perfwatch.analysis.levels import Floats, History, as_history, deviation, median
from perfwatch.analysis.ramps import abruptness
from perfwatch.analysis.steps import Place, locate, shift
from perfwatch.analysis.stretches import divide
from perfwatch.analysis.verdicts import DEFAULT_THRESHOLD

_SUSPECTED_EVIDENCE = 7.5  # noise reaches this about once in 2,000 tests
_SETTLED_EVIDENCE = 10.0  # and this about once in 20,000
# A step is judged at these ages only, and one pass is enough, so later commits do not unsettle it.
_AGES = [age for age in sorted({round(SHORTEST_STRETCH * 1.2**n) for n in range(30)}) if age <= CONTEXT]

# A young step must clearly beat a ramp, since a few more commits will tell them apart. Between long
# stretches more commits tell little, and it need only not lose.
_STRETCH_LENGTHS = (10, 40)
_NEEDED_LEADS = (5.0, -4.0)
_SMALL_STEP = 0.03  # the start of a gentle ramp can pass for a step smaller than this
_SMALL_STEP_CAUTION = 2.0  # times the lead
_RAMP_LEAD = 12.0  # beaten by this much, a boundary is part of a slide and not even a suspicion

# The latest 1, 2, 3 or 4 commits are suspect if no more than this share of earlier ones went as far.
_FRESH_SHARES = (0.01, 0.05, 0.12, 0.2)
_FRESH_DEVIATIONS = 3.0
_LARGEST_LOG_RATIO = 200.0  # keeps an absurd change finite, and so valid JSON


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
    """Steps of more than the share `threshold`, in order, given one value for each commit, oldest first.

    Values that are not finite count as missing.
    """
    if not threshold >= 0:
        raise ValueError("threshold cannot be negative")
    history = as_history(values)
    logs = history.logs
    edges = [0, *divide(logs, _SUSPECTED_EVIDENCE), len(logs)]
    changes = []
    for i in range(1, len(edges) - 1):
        start, end = max(edges[i - 1], edges[i] - CONTEXT), min(edges[i + 1], edges[i] + CONTEXT)
        inflated = inflation(logs[start : edges[i]], logs[edges[i] : end])
        place = locate(logs, start, edges[i], end, inflated)
        edges[i] = place.likeliest
        change = _describe(history, start, place, end, inflated)
        pair, index = logs[start:end], place.likeliest - start
        if _exceeds(change, threshold) and abruptness(pair, index)[1] > -_RAMP_LEAD:
            changes.append(replace(change, settled=_has_settled(pair, index)))

    start = max(edges[-2], len(logs) - CONTEXT)
    if fresh := _fresh_commits(logs[start:]):
        index = len(logs) - fresh
        change = _describe(history, start, Place(index, index, index), len(logs))
        if _exceeds(change, threshold):
            changes.append(change)
    return changes


def _exceeds(change: Change, threshold: float) -> bool:
    """The larger level over the smaller, so that a rate and its time get the same answer."""
    if change.change is None:
        return change.before != change.after
    low, high = sorted((abs(change.before), abs(change.after)))
    return high / low - 1 > threshold


def _has_settled(logs: Floats, index: int) -> bool:
    if index < SHORTEST_STRETCH:
        return False
    before = logs[:index]
    for age in reversed(_AGES[: bisect_right(_AGES, len(logs) - index)]):
        after = logs[index : index + age]
        if evidence(before, after) < _SETTLED_EVIDENCE:
            continue
        needed = float(np.interp(min(index, age), _STRETCH_LENGTHS, _NEEDED_LEADS))
        if needed > 0 and abs(median(after) - median(before)) < _SMALL_STEP:
            needed *= _SMALL_STEP_CAUTION
        if abruptness(logs[: index + age], index)[0] > needed:
            return True
    return False


def _fresh_commits(logs: Floats) -> int:
    """How many of the latest commits stand apart together, while too few to make a stretch."""
    for count in range(min(len(_FRESH_SHARES), len(logs) - SHORTEST_STRETCH), 0, -1):
        level = median(logs[:-count])
        distance = median(logs[-count:]) - level
        away = math.copysign(1, distance) * (logs - level)
        earlier, nearest = away[:-count], away[-count:].min()
        if (
            nearest > abs(distance) / 2
            and np.count_nonzero(earlier >= nearest) <= _FRESH_SHARES[count - 1] * len(earlier)
            and abs(distance) > _FRESH_DEVIATIONS * deviation(earlier)
        ):
            return count
    return 0


def _describe(history: History, start: int, place: Place, end: int, inflated: float = 1.0) -> Change:
    """As a suspicion."""
    old, new = history.values[start : place.likeliest], history.values[place.likeliest : end]
    before, after = median(old), median(new)
    change, interval = None, None
    if (sign := np.sign(before)) and sign == np.sign(after):
        sizes = shift(np.log(sign * old[sign * old > 0]), np.log(sign * new[sign * new > 0]), inflated)
        ratio, low, high = (
            math.exp(min(max(size, -_LARGEST_LOG_RATIO), _LARGEST_LOG_RATIO)) for size in sizes
        )
        if not math.isclose(after, before * ratio):  # else keep the exact value
            after = before * ratio
        change = after / before - 1
        interval = (min(low - 1, change), max(high - 1, change))
    # A commit without a value, just before the step, may be the one that made it.
    earliest = int(history.indexes[place.earliest - 1]) + 1
    index, latest = int(history.indexes[place.likeliest]), int(history.indexes[place.latest])
    return Change(index, False, before, after, change, interval, earliest, latest)
