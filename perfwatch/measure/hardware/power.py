"""Reads the energy counters from outside, while a worker keeps the cards loaded."""

import time
from collections.abc import Sequence

from perfwatch.analysis.energy import (
    CounterRead,
    Energy,
    UnusableWindowError,
    energy_per_call,
    tick_aligned_window,
)
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.hardware.gpu import Gpu, NoCounterError
from perfwatch.measure.hardware.health import Watch
from perfwatch.measure.workers.processes import Worker

SETTLE_SECONDS = 0.3  # a heavy load reaches the power cap within 0.15 s
WINDOW_SECONDS = 1.4  # holds a whole cycle of the power cap even if a tick or two is missed
IDLE_SECONDS = 0.65
READ_PAUSE = 0.001


class EnergyLog:
    """Reads of the counters of a case's cards. Each ticks at its own moments, so each has its own window."""

    def __init__(self, cards: Cards | None) -> None:
        self._reads: dict[Gpu, list[CounterRead]] = {gpu: [] for gpu in (cards.gpus if cards else ())}
        self._fault = None if cards else NoCounterError("no GPU")

    def poll(self) -> None:
        """Call it every few milliseconds. It raises nothing, since whoever loads the cards must go on."""
        if self._fault:
            return
        try:
            for gpu, reads in self._reads.items():
                reads.append(_read(gpu))
        except NoCounterError as fault:
            self._fault = fault

    def watts(self, start: float, end: float) -> float:
        """Of all the cards, between two moments of `time.monotonic()`.

        Raises NoCounterError or UnusableWindowError.
        """
        return sum(tick_aligned_window(reads, start, end).watts for reads in self._of_each_card())

    def per_call(self, batch_ends: Sequence[float], calls_per_batch: int) -> Energy:
        """Of all the cards. Raises as `watts` does."""
        each = [energy_per_call(reads, batch_ends, calls_per_batch) for reads in self._of_each_card()]
        return Energy(sum(card.joules_per_call for card in each), sum(card.watts for card in each))

    def _of_each_card(self) -> list[list[CounterRead]]:
        if self._fault:
            raise self._fault
        return list(self._reads.values())


def measure_energy(cards: Cards, worker: Worker, watch: Watch, timeout: float) -> Energy:
    """Raises NoCounterError, or UnusableWindowError if a second window is no better than the first."""
    for gpu in cards.gpus:
        gpu.millijoules()
    try:
        return _one_window(cards, worker, watch, timeout)
    except UnusableWindowError:
        return _one_window(cards, worker, watch, timeout)


def _one_window(cards: Cards, worker: Worker, watch: Watch, timeout: float) -> Energy:
    log = EnergyLog(cards)
    watch_at = time.monotonic() + SETTLE_SECONDS + WINDOW_SECONDS / 2

    def poll() -> None:
        nonlocal watch_at
        log.poll()
        if time.monotonic() > watch_at:  # the clocks under load, not those after it
            watch_at += WINDOW_SECONDS
            watch.after_turn(worker)

    worker.send("sustain", settle=SETTLE_SECONDS, window=WINDOW_SECONDS)
    load = worker.receive("under sustained load", timeout + SETTLE_SECONDS + WINDOW_SECONDS, poll)
    watch.after_turn(worker)
    return log.per_call(load["batch_ends"], load["calls_per_batch"])


def idle_watts(gpus: Sequence[Gpu]) -> list[float]:
    """Of each. Call it before any worker has started CUDA: a context alone adds about 50 W on an H100."""
    logs = [[_read(gpu)] for gpu in gpus]
    while logs[0][-1][0] - logs[0][0][0] < IDLE_SECONDS:
        time.sleep(READ_PAUSE)
        for gpu, reads in zip(gpus, logs, strict=True):
            reads.append(_read(gpu))
    return [tick_aligned_window(reads, reads[0][0], reads[-1][0]).watts for reads in logs]


def _read(gpu: Gpu) -> CounterRead:
    millijoules = gpu.millijoules()
    return time.monotonic(), millijoules
