"""Power and energy from reads of a counter that advances in ticks.

Reading such a counter at a window's ends is wrong by up to one tick, 10% of a second on an H100.
A window that runs from one tick to another holds a whole number of periods, and has no such error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CounterRead = tuple[float, int]  # seconds on the monotonic clock, millijoules

FEWEST_TICKS = 4
# A tick is seen a few milliseconds late, which blurs the fitted period. Real periods are round.
PERIOD_STEPS = (0.05, 0.005)
PERIOD_BLUR = 0.02
LONGEST_BLIND_SPELL = 0.5
# At its power cap an H100 swings by 15% with this period, which only a whole second averages out.
CAP_CYCLE_SECONDS = 1.0
LONGEST_SHORT_BATCH = 0.15


class UnusableWindowError(ValueError):
    """The reads cannot give an honest figure; the message says why."""


@dataclass(frozen=True)
class Window:
    moments: NDArray[np.float64]  # of its ticks
    joules: NDArray[np.float64]  # the counter at each

    @property
    def seconds(self) -> float:
        return float(self.moments[-1] - self.moments[0])

    @property
    def watts(self) -> float:
        return float(self.joules[-1] - self.joules[0]) / self.seconds


@dataclass(frozen=True)
class Energy:
    joules_per_call: float
    watts: float


def tick_aligned_window(reads: Sequence[CounterRead], start: float, end: float) -> Window:
    """The longest window from tick to tick that lies between `start` and `end`."""
    times, millijoules = np.array(reads, dtype=np.float64).reshape(-1, 2).T
    if (np.diff(millijoules) < 0).any():
        raise UnusableWindowError("the energy counter was reset")
    blind = np.diff(times)[(times[1:] > start) & (times[:-1] < end)].max(initial=0)
    if blind > LONGEST_BLIND_SPELL:
        raise UnusableWindowError(f"the energy counter went unread for {blind:.1f} s")

    ticks = np.flatnonzero(np.diff(millijoules)) + 1
    ticks = ticks[(times[ticks] >= start) & (times[ticks] <= end)]
    prompt = _promptly_seen(times, ticks) if len(ticks) >= FEWEST_TICKS else ticks
    if len(prompt) < FEWEST_TICKS:
        raise UnusableWindowError(
            f"the energy counter was seen to tick {len(prompt)} times in {end - start:.1f} s"
        )

    moments = (times[prompt - 1] + times[prompt]) / 2
    numbers = np.concatenate([[0], np.cumsum(np.rint(np.diff(moments) / _rough_period(times, ticks)))])
    fitted = float(np.polyfit(numbers, moments - moments[0], 1)[0])
    period = _rounded(fitted, doubt=float(np.median(np.diff(times)) / numbers[-1]))
    opened = np.median(moments - numbers * period)
    return Window(opened + numbers * period, millijoules[prompt] / 1000)


def _rough_period(times: NDArray[np.float64], ticks: NDArray[np.intp]) -> float:
    """A mean, since among several cards each is read so seldom that gaps of 80 and 120 ms alternate."""
    gaps, unread = np.diff(times[ticks - 1] + times[ticks]) / 2, times[ticks] - times[ticks - 1]
    could_hide_a_tick = np.maximum(unread[1:], unread[:-1]) > 0.75 * np.median(gaps)
    return float(np.quantile(gaps, 0.4) if could_hide_a_tick.all() else gaps[~could_hide_a_tick].mean())


def _rounded(period: float, doubt: float) -> float:
    """The roundest period that it may be. Seldom reads leave it a `doubt` beyond the usual blur."""
    for step in PERIOD_STEPS:
        rounded = round(period / step) * step
        if rounded and abs(rounded - period) <= max(PERIOD_BLUR * period, 2 * doubt):
            return rounded
    return period


def _promptly_seen(times: NDArray[np.float64], ticks: NDArray[np.intp]) -> NDArray[np.intp]:
    """Leaves out ticks that a late read saw: it cannot tell when they came, or how many."""
    usual_read, usual_gap = np.median(np.diff(times)), np.median(np.diff(times[ticks]))
    prompt: NDArray[np.intp] = ticks[times[ticks] - times[ticks - 1] <= max(usual_gap / 3, 1.5 * usual_read)]
    return prompt


def energy_per_call(
    reads: Sequence[CounterRead], batch_ends: Sequence[float], calls_per_batch: int
) -> Energy:
    """`batch_ends` are the moments when batches finished, under a load that was already steady."""
    window = tick_aligned_window(reads, batch_ends[0], batch_ends[-1])
    span = window.seconds
    batch_seconds = float(np.median(np.diff(batch_ends)))
    if batch_seconds <= LONGEST_SHORT_BATCH:
        span = min(span, CAP_CYCLE_SECONDS)
    elif span >= batch_seconds:  # power varies within a long request, so only whole ones are fair to it
        span -= span % batch_seconds
    starts = np.linspace(window.moments[0], window.moments[-1] - span)

    def mean_rise(moments: NDArray[np.float64], totals: NDArray[np.float64]) -> float:
        before, after = np.interp([starts, starts + span], moments, totals)
        return float(np.mean(after - before))

    joules = mean_rise(window.moments, window.joules)
    calls = mean_rise(np.array(batch_ends), np.arange(len(batch_ends), dtype=float) * calls_per_batch)
    return Energy(joules / calls, joules / span)
