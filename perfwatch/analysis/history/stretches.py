"""Divides a history into stretches, each at one level: generous proposals, then pruning."""

import math
from functools import cache

import numpy as np

from perfwatch.analysis.history.contrast import CONTEXT, SHORTEST_STRETCH, evidence
from perfwatch.analysis.history.levels import RESOLUTION, Floats, median, normal_scores, running_sums

# A proposal's squared score must pass this multiple of log(count), about what noise reaches somewhere,
_NOISE_SCORE = 2.6
_SHORT_SCORE = 0.4  # or this multiple of the count, since few ranks cannot score high
_WIDTH_GROWTH = 1.5  # between the lengths of excursion that are tried


def divide(logs: Floats, needed: float) -> list[int]:
    """The first index of each stretch but the first. Each boundary has at least the evidence `needed`."""

    @cache
    def weigh_within(start: int, index: int, end: int) -> float:
        return evidence(logs[start:index], logs[index:end])

    def weigh(start: int, index: int, end: int) -> float:
        return weigh_within(max(start, index - CONTEXT), index, min(end, index + CONTEXT))

    @cache
    def place(start: int, index: int, end: int) -> int:
        nearer = start + _best_boundary(logs[start:end], index - start)
        return max(nearer, index, key=lambda at: weigh(start, at, end))

    edges = [0, *_propose(logs), len(logs)]
    weights = [math.inf] * len(edges)
    stale = range(1, len(edges) - 1)
    # The weakest boundary goes first, since its neighbours then have longer stretches to be judged on.
    while True:
        for i in stale:
            edges[i] = place(*edges[i - 1 : i + 2])
        for i in range(max(stale.start - 1, 1), min(stale.stop + 1, len(edges) - 1)):
            weights[i] = weigh(*edges[i - 1 : i + 2])
        weakest = weights.index(min(weights))
        if weights[weakest] >= needed:
            return edges[1:-1]
        del edges[weakest], weights[weakest]
        stale = range(max(weakest - 1, 1), min(weakest + 1, len(edges) - 1))


def _propose(logs: Floats) -> list[int]:
    found: list[int] = []
    pending = [(0, len(logs))]
    while pending:
        start, end = pending.pop()
        if cuts := [start + cut for cut in _best_cuts(logs[start:end])]:
            found += cuts
            pending += zip([start, *cuts], [*cuts, end], strict=True)
    return sorted(found)


def _best_cuts(logs: Floats) -> list[int]:
    """The split, or the two ends of the excursion, whose ranks stand out most; none if noise would do."""
    count = len(logs)
    if count < 2 * SHORTEST_STRETCH:
        return []
    scores = normal_scores(logs)
    variance = float(scores @ scores) / (count - 1)
    if variance < RESOLUTION:
        return []
    sums = running_sums(scores)
    best = variance * min(_NOISE_SCORE * math.log(count), _SHORT_SCORE * count) / count
    cuts = []

    splits = np.arange(SHORTEST_STRETCH, count - SHORTEST_STRETCH + 1)
    gains = sums[splits] ** 2 / (splits * (count - splits))
    at = int(gains.argmax())
    if gains[at] > best:
        best, cuts = gains[at], [int(splits[at])]

    inner = sums[SHORTEST_STRETCH : count - SHORTEST_STRETCH + 1]
    width = SHORTEST_STRETCH
    while width < len(inner):
        totals = np.abs(inner[width:] - inner[:-width])
        at = int(totals.argmax())
        gain = float(totals[at]) ** 2 / (width * (count - width))
        if gain > best:
            best, cuts = gain, [SHORTEST_STRETCH + at, SHORTEST_STRETCH + at + width]
        width = int(width * _WIDTH_GROWTH)
    return cuts


def _best_boundary(logs: Floats, index: int) -> int:
    """Ranks say that levels differ, but only distances say which level a value belongs to."""
    before, after = median(logs[:index]), median(logs[index:])
    if before == after:
        return index
    leaning = np.minimum(np.maximum((logs - before) / (after - before), 0), 1) - 0.5
    costs = leaning.cumsum()[SHORTEST_STRETCH - 1 : len(logs) - SHORTEST_STRETCH]
    return SHORTEST_STRETCH + int(costs.argmin())
