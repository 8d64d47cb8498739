"""Slow movement that no step explains. docs/method.md explains the method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from perfwatch.analysis.history.changes import Change
from perfwatch.analysis.history.levels import RESOLUTION, Floats, as_history, median, normal_scores
from perfwatch.analysis.history.ramps import SHORTEST_RAMP, Ramp, fit_ramp, ramp_shape
from perfwatch.analysis.history.smoothing import MEDIAN_WIDTH, running_levels, running_medians, without_spikes

DEFAULT_LIMIT = 0.03

_WIDTHS = (4, 8, 16, 32, 64, 128, 256)  # of the windows compared: short for steep slides, long for noise
_FEWEST_WINDOWS = 4  # in the history so far, or the noise between windows is unknown
_CONCLUSIVE_SCORE = 4.5  # standard errors from the anchor; high, as every commit is another look
_PAST_LIMIT_SCORE = 1.65  # standard errors beyond the limit
_GRADUAL_LEAD = 12.0  # of a ramp over a step, which may have gone unnoticed or be too young to settle
_LOOK_SPACING = 0.15  # a movement that looks like a step is looked at again when this much older
_SAME_LEVEL = 1 / 3  # of the limit
_SHORTEST_REST = 100  # flat commits that end a slide
_FEWEST_RECENT = 16  # commits that a fitted final level is checked against
_LARGEST_LOG = 709.0  # of a finite float
_RETREAT_ERRORS = 5.0  # standard errors short of its furthest level, where a slide has turned back


@dataclass(frozen=True)
class Drift:
    start: int  # about where the slide began
    index: int  # the first index at which it was conclusively past the limit
    before: float  # the anchor's level
    after: float  # the level that the slide has reached, with settled steps divided out
    change: float  # after ÷ before − 1
    returned: int | None  # the index from which the actual level was back at the anchor's


@dataclass(frozen=True)
class _Crossing:
    at: int
    direction: int
    width: int  # of the window that saw it
    error: float  # of that window's level


def find_drifts(
    values: ArrayLike, changes: Sequence[Change], *, limit: float = DEFAULT_LIMIT, pinned: bool = False
) -> list[Drift]:
    """Slides of more than the share `limit`, either way, that the settled `changes` do not explain.

    The anchor is the level at the first values. Unless `pinned`, it follows a slide that has come to rest.
    """
    if not limit >= 0:
        raise ValueError("limit cannot be negative")
    history = as_history(values)
    if len(history.values) < MEDIAN_WIDTH + SHORTEST_RAMP or history.straddles_zero:
        return []
    sign = math.copysign(1, np.sign(history.values).sum())
    usable = sign * history.values > 0
    indexes, actual = history.indexes[usable], np.log(sign * history.values[usable])
    if len(actual) < MEDIAN_WIDTH + SHORTEST_RAMP:
        return []
    jumps = np.zeros(len(actual) + 1)
    for change in changes:
        if change.settled and change.change is not None:
            jumps[indexes.searchsorted(change.index)] += math.log(change.after / change.before)
    steps = jumps[:-1].cumsum()
    search = _Search(actual - actual[0] - steps, steps, math.log1p(limit), pinned)

    drifts: list[Drift] = []
    for ramp, at, returned in search.slides(0, len(actual)):
        if not pinned:
            before = sign * _exp(actual[0] + steps[ramp.start] + ramp.level)
        elif drifts:
            before = drifts[0].before
        else:
            before = sign * _exp(actual[0] + steps[0] + ramp.level)
        ratio = _exp(ramp.size)
        back = None if returned is None else int(indexes[returned])
        drifts.append(
            Drift(int(indexes[ramp.start]), int(indexes[at]), before, before * ratio, ratio - 1, back)
        )
    return drifts


def _exp(log: float) -> float:
    return math.exp(min(log, _LARGEST_LOG))


@dataclass(frozen=True)
class _Search:
    logs: Floats  # with the steps taken out
    steps: Floats  # their total at each commit
    limit: float
    pinned: bool

    def slides(self, first: int, last: int, only: int = 0) -> Iterator[tuple[Ramp, int, int | None]]:
        """Each slide in first..last, when it was conclusive and when it was undone. `only` is a direction."""
        while found := self._first_slide(first, last, only):
            crossing, early = found
            returned = self._return(crossing, early, last)
            stop = returned or last
            rest = None if self.pinned else self._rest(crossing, early.start, stop)
            size = self._final_level(first, self._turn(crossing, rest or stop), crossing.width) - early.level
            # In hindsight, some crossings were a passing wave.
            if crossing.direction * size > self.limit:
                yield replace(early, size=size), crossing.at, returned
            if rest:
                # Movement the other way is this slide's recovery, and not another slide.
                yield from self.slides(rest - _SHORTEST_REST // 2, stop, crossing.direction)
            first = stop

    def _first_slide(self, first: int, last: int, only: int) -> tuple[_Crossing, Ramp] | None:
        """Looks at no value after the crossing, so later commits leave it where it is."""
        due = since = previous = 0
        for crossing in self._crossings(first, last, only):
            if crossing.at > previous + SHORTEST_RAMP:
                since = due = crossing.at
            previous = crossing.at
            if crossing.at >= due:
                ramp = self._fit(first, crossing.at + 1)
                if (
                    ramp.lead > _GRADUAL_LEAD
                    and crossing.direction * ramp.size > self.limit
                    and crossing.direction * self._trend(ramp, first, crossing.at + 1) > _CONCLUSIVE_SCORE
                ):
                    return crossing, ramp
                due = crossing.at + int(_LOOK_SPACING * (crossing.at - since))
        return None

    def _crossings(self, first: int, last: int, only: int) -> Iterator[_Crossing]:
        """The commits at which the latest window lies surely past the limit from the window at `first`."""
        if last - first < MEDIAN_WIDTH + SHORTEST_RAMP:
            return
        medians = running_medians(self.logs[:last])
        if np.ptp(medians[first:]) <= self.limit:
            return
        directions, widths, errors = np.zeros(last, dtype=int), np.zeros(last, dtype=int), np.zeros(last)
        for width in _WIDTHS:
            # Windows are numbered by their first median.
            windows = np.arange(max(first + width, (_FEWEST_WINDOWS - 1) * width), len(medians) - width + 1)
            if not len(windows):
                break
            levels = running_levels(medians, width)
            # Second differences ignore a slope, and take in whatever the noise does at this width.
            bends = levels[2 * width :] - 2 * levels[width:-width] + levels[: -2 * width]
            seen = windows - 2 * width + 1
            error = np.sqrt((bends**2).cumsum()[seen - 1] / (3 * seen)) + RESOLUTION
            moved = levels[windows] - levels[first]
            freedom = seen / width + 1
            commits = windows + width + MEDIAN_WIDTH - 2
            sure = (
                (freedom * np.log1p((moved / error) ** 2 / freedom) > _CONCLUSIVE_SCORE**2)  # Student's tail
                & (np.abs(moved) > self.limit + _PAST_LIMIT_SCORE * error)
                & (only * moved >= 0)
            )
            at = commits[sure]
            directions[at], widths[at], errors[at] = np.sign(moved[sure]), width, error[sure]
        for commit in np.flatnonzero(directions).tolist():
            yield _Crossing(commit, int(directions[commit]), int(widths[commit]), float(errors[commit]))

    def _fit(self, first: int, last: int) -> Ramp:
        ramp = fit_ramp(without_spikes(self.logs[first:last]))
        return replace(ramp, start=first + ramp.start, end=first + ramp.end)

    def _final_level(self, first: int, last: int, width: int) -> float:
        """From a ramp through as much of first..last as one ramp describes; a slide may pause and go on."""
        recent = np.arange(max(last - max(2 * width, _FEWEST_RECENT), first), last)
        while True:
            ramp = self._fit(first, last)
            misses = self.logs[recent] - ramp.level - ramp.size * ramp_shape(recent, ramp.start, ramp.end)
            first = (first + last) // 2
            if abs(median(misses)) < _SAME_LEVEL * self.limit or first > recent[0]:
                return ramp.level + ramp.size

    def _trend(self, ramp: Ramp, first: int, last: int) -> float:
        """The score of a rank test for following the ramp between steps.

        Neither a run of luck in a second mode, nor the summed errors in many steps' sizes, passes it.
        """
        edges = (first + 1 + np.flatnonzero(np.diff(self.steps[first:last]))).tolist()
        covariance = variance = 0.0
        for start, end in pairwise([first, *edges, last]):
            shape = ramp_shape(np.arange(start, end), ramp.start, ramp.end)
            if shape[0] != shape[-1]:
                scores = normal_scores(self.logs[start:end])
                covariance += float(scores @ shape)
                variance += float(scores @ scores * shape.var())
        return covariance / math.sqrt(variance) if variance else 0.0

    def _progress(self, logs: Floats, crossing: _Crossing, last: int) -> Floats:
        """Element i is the level, in the slide's direction, of the window that ends at crossing.at + i."""
        span = logs[crossing.at - crossing.width - MEDIAN_WIDTH + 2 : last]
        return crossing.direction * running_levels(running_medians(span), crossing.width)

    def _return(self, crossing: _Crossing, ramp: Ramp, last: int) -> int | None:
        """A step that undoes the slide counts, so here the steps since its start are put back in."""
        # One that came before the slide was conclusive only hid it, and is no cure.
        bases = self.steps[[0 if self.pinned else ramp.start, crossing.at]]
        actual = self.logs + self.steps - bases[(crossing.direction * bases).argmin()] - ramp.level
        near = _SAME_LEVEL * self.limit
        is_back = self._progress(actual, crossing, last)[1:] <= near
        if not is_back.any():
            return None
        seen = crossing.at + 1 + int(is_back.argmax())
        earliest = max(seen - crossing.width - MEDIAN_WIDTH, crossing.at)
        falls = crossing.direction * np.diff(self.steps[earliest : seen + 1])
        if falls.min() < 0:
            return earliest + 1 + int(falls.argmin())
        return earliest + 1 + int((crossing.direction * actual[earliest:seen] - near).cumsum().argmax())

    def _rest(self, crossing: _Crossing, start: int, last: int) -> int | None:
        """The commit by which the slide had lain still for long, given how slow it was."""
        wait = max(_SHORTEST_REST, 2 * (crossing.at - start))
        progress = self._progress(self.logs, crossing, last)
        is_still = progress[wait:] - progress[:-wait] < _SAME_LEVEL * self.limit
        return crossing.at + wait + int(is_still.argmax()) if is_still.any() else None

    def _turn(self, crossing: _Crossing, last: int) -> int:
        """Where the slide turned back, which would spoil a fit of how far it got; else `last`."""
        progress = self._progress(self.logs, crossing, last)
        slack = max(_SAME_LEVEL * self.limit, _RETREAT_ERRORS * crossing.error)
        latest = int(np.flatnonzero(progress >= progress.max() - slack)[-1])
        if latest == len(progress) - 1:
            return last
        return crossing.at + 1 + max(latest - (crossing.width + MEDIAN_WIDTH) // 2, 0)
