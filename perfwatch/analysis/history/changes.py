"""Steps in a history. docs/method.md explains the method."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from perfwatch.analysis.history.contrast import CONTEXT, SHORTEST_STRETCH, evidence, inflation
from perfwatch.analysis.history.leaps import commits_after_leap, find_leaps
from perfwatch.analysis.history.levels import Floats, History, as_history, deviation, median
from perfwatch.analysis.history.ramps import abruptness, stairs_lead
from perfwatch.analysis.history.steps import Place, level_commits, locate, shift
from perfwatch.analysis.history.stretches import divide
from perfwatch.analysis.verdicts import DEFAULT_THRESHOLD

_SUSPECTED_EVIDENCE = 7.5  # noise reaches this about once in 2,000 tests
_SETTLED_EVIDENCE = 10.0  # and this about once in 20,000
# A step is judged at these ages only, and one pass is enough, so later commits do not unsettle it.
_AGES = [age for age in sorted({round(SHORTEST_STRETCH * 1.2**n) for n in range(30)}) if age <= CONTEXT]

# A young step must clearly beat a ramp, since a few more commits will tell them apart. Between long
# stretches more commits tell little, and it need only not lose.
_STRETCH_LENGTHS = (10, 40)
_NEEDED_LEADS = (5.0, -4.0)
_SMALL_STEP = 0.025  # the start of a gentle ramp can pass for a step smaller than this
_SMALL_STEP_CAUTION = 2.0  # times the lead
_SURE_LEAD = 20.0  # with less, a step is also weighed together with its neighbours
_STAIRS_LEAD = 8.0  # what two steps gain over a ramp merely by being placed where noise suits them
_RAMP_LEAD = 12.0  # beaten by this much, a boundary is part of a slide and not even a suspicion

# The latest 1, 2, 3 or 4 commits are suspect if no more than this share of earlier ones went as far.
_FRESH_SHARES = (0.01, 0.05, 0.12, 0.2)
_FRESH_DEVIATIONS = 3.0
_LARGEST_LOG_RATIO = 200.0  # beyond this, one level is as good as zero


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
    logs = history.logs[: len(history.logs) - commits_after_leap(history.logs)]
    leaps = set(find_leaps(logs))
    edges = [0]
    for start, end in pairwise([0, *sorted(leaps), len(logs)]):
        edges += [*(start + index for index in divide(logs[start:end], _SUSPECTED_EVIDENCE)), end]

    changes = []
    for i in range(1, len(edges) - 1):
        index, is_leap = edges[i], edges[i] in leaps
        start, end = max(edges[i - 1], index - CONTEXT), min(edges[i + 1], index + CONTEXT)
        inflated = inflation(logs[start:index], logs[index:end])
        place = Place(index, index, index) if is_leap else locate(logs, start, index, end, inflated)
        edges[i] = place.likeliest
        change = _describe(history, start, place, end, inflated)
        if _exceeds(change, threshold):
            settled = is_leap or _judge(logs, edges, i, start, end)
            if settled is not None:
                changes.append(replace(change, settled=settled))

    end = len(history.logs)
    start = max(edges[-2], end - CONTEXT)
    if fresh := _fresh_commits(history.logs[start:]):
        index = end - fresh
        change = _describe(history, start, Place(index, index, index), end)
        if _exceeds(change, threshold):
            changes.append(change)
    return changes


def _judge(logs: Floats, edges: list[int], i: int, start: int, end: int) -> bool | None:
    """Whether boundary i is a settled step; None if it is only a point on a slide."""
    pair, index = logs[start:end], edges[i] - start
    lead_over_open, lead_over_all = abruptness(pair, index)
    if lead_over_all < -_RAMP_LEAD:
        return None
    if lead_over_open < _SURE_LEAD and _is_stair(logs, edges, i):
        return False
    return _has_settled(pair, index)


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


def _is_stair(logs: Floats, edges: list[int], i: int) -> bool:
    """Whether boundary i and a neighbour are one slow slide, which noise hides in any two stretches."""
    for first in range(max(i - 2, 0), min(i, len(edges) - 3)):
        a, b, c, d = edges[first : first + 4]
        stretches = logs[max(a, b - CONTEXT) : b], logs[b:c], logs[c : min(d, c + CONTEXT)]
        low, mid, high = map(median, stretches)
        if (mid - low) * (high - mid) > 0 and stairs_lead(*stretches) < _STAIRS_LEAD:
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
    at = place.likeliest
    old = history.values[at - level_commits(history.logs[start:at][::-1]) : at]
    new = history.values[at : at + level_commits(history.logs[at:end])]
    before, after = median(old), median(new)
    change, interval = None, None
    if (sign := np.sign(before)) and sign == np.sign(after):
        sizes = shift(np.log(sign * old[sign * old > 0]), np.log(sign * new[sign * new > 0]), inflated)
        if max(map(abs, sizes)) < _LARGEST_LOG_RATIO and 0 < abs(before) * math.exp(sizes[0]) < math.inf:
            ratio, low, high = map(math.exp, sizes)
            if not math.isclose(after, before * ratio):  # else keep the exact value
                after = before * ratio
            change = after / before - 1
            interval = (min(low - 1, change), max(high - 1, change))
    # A commit without a value, just before the step, may be the one that made it.
    earliest = int(history.indexes[place.earliest - 1]) + 1
    index, latest = int(history.indexes[place.likeliest]), int(history.indexes[place.latest])
    return Change(index, False, before, after, change, interval, earliest, latest)
