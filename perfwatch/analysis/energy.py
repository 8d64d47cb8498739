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
PERIOD_STEP = 0.005
PERIOD_BLUR = 0.02
LONGEST_BLIND_SPELL = 0.5


class UnusableWindowError(ValueError):
    """The reads cannot give an honest figure; the message says why."""


@dataclass(frozen=True)
class Window:
    start: float
    end: float
    watts: float


@dataclass(frozen=True)
class Energy:
    joules_per_call: float
    watts: float
    window_seconds: float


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
    if len(ticks) >= FEWEST_TICKS:
        ticks = _promptly_seen(times, ticks)
    if len(ticks) < FEWEST_TICKS:
        raise UnusableWindowError(
            f"the energy counter was seen to tick {len(ticks)} times in {end - start:.1f} s"
        )

    moments = (times[ticks - 1] + times[ticks]) / 2
    gaps = np.diff(moments)
    numbers = np.concatenate([[0], np.cumsum(np.rint(gaps / np.quantile(gaps, 0.4)))])
    period = float(np.polyfit(numbers, moments - moments[0], 1)[0])
    rounded = round(period / PERIOD_STEP) * PERIOD_STEP
    if abs(rounded - period) <= PERIOD_BLUR * period:
        period = rounded
    seconds = float(numbers[-1] * period)
    joules = float(millijoules[ticks[-1]] - millijoules[ticks[0]]) / 1000
    opened = float(np.median(moments - numbers * period))
    return Window(opened, opened + seconds, joules / seconds)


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
    first, last = np.interp([window.start, window.end], batch_ends, np.arange(len(batch_ends)))
    seconds = window.end - window.start
    calls = float(last - first) * calls_per_batch
    return Energy(window.watts * seconds / calls, window.watts, seconds)
