"""Watches the cards and the CPU during trials, and voids those that the machine spoiled."""

import time
from collections import defaultdict

from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.hardware.contention import Contention, ContentionMeter
from perfwatch.measure.hardware.gpu import CLOCK_REASONS, Gpu, SensorReading
from perfwatch.measure.hardware.tenancy import has_started_cuda
from perfwatch.measure.workers.launcher import Launcher
from perfwatch.measure.workers.processes import Worker
from perfwatch.model.run import Telemetry

CONTENTION_POLL_SECONDS = 0.2  # a server has hundreds of threads, each with a file to read
# The power cap is not among them: heavy kernels reach it by themselves.
VOIDING_REASONS = 0x8 | 0x20 | 0x40 | 0x80


class VoidedError(Exception):
    """The samples say more about the machine than about the code."""


def reason_names(mask: int) -> list[str]:
    return [name for bit, name in CLOCK_REASONS.items() if mask & bit]


class Watch:
    def __init__(self, cards: Cards | None, launcher: Launcher) -> None:
        self._cards, self._launcher = cards, launcher
        self._previous = {gpu: gpu.read() for gpu in (cards.gpus if cards else ())}
        self._readings: dict[Worker, list[SensorReading]] = defaultdict(list)
        self._reasons: dict[Worker, int] = defaultdict(int)
        self._meters: dict[Worker, ContentionMeter] = {}
        self._metered_at = time.monotonic()

    def before_turns(self, worker: Worker) -> None:
        """Contention counts from here. Until now the processes were setting up, all at once."""
        self._meters[worker] = ContentionMeter({worker.pid, *worker.descendants()})

    def after_turn(self, worker: Worker) -> None:
        """Whatever happened since the last call, on any of the cards, is put down to this worker's trial."""
        if self._cards is None:
            return
        before, self._previous = self._previous, {gpu: gpu.read() for gpu in self._cards.gpus}
        listed = {pid for reading in self._previous.values() for pid in reading.pids}
        if listed and not worker.uses_gpu:  # a framework other than torch, or a child
            own = {worker.pid, *worker.descendants()}
            worker.uses_gpu = not own.isdisjoint(listed) or any(map(has_started_cuda, own))
        if not worker.uses_gpu:
            return
        for gpu, reading in self._previous.items():
            self._note(worker, gpu, reading, before[gpu])
        if strangers := self._cards.tenancy.strangers(listed, self._launcher.gpu_contexts):
            raise VoidedError(strangers)

    def during_command(self, worker: Worker) -> None:
        """A command's processes come and go, and NVML may still list one that has ended."""
        descendants = worker.descendants()
        if worker not in self._meters:
            self.before_turns(worker)
        elif time.monotonic() - self._metered_at > CONTENTION_POLL_SECONDS:
            self._meters[worker].poll({worker.pid, *descendants})
            self._metered_at = time.monotonic()
        if self._cards:
            self._cards.tenancy.note_ours(descendants)
            worker.most_contexts = max(worker.most_contexts, len(descendants))
            self.after_turn(worker)

    def telemetry(self, worker: Worker, steady: bool | None) -> Telemetry:
        """With several cards, the extremes of all."""
        readings, contention = self._readings[worker], Contention()
        if meter := self._meters.get(worker):
            meter.poll({worker.pid, *worker.descendants()})
            contention = meter.read()
        clocks = [reading.clock_mhz for reading in readings if reading.clock_mhz is not None]
        memory = [reading.memory_clock_mhz for reading in readings if reading.memory_clock_mhz is not None]
        heat = [reading.temperature_c for reading in readings if reading.temperature_c is not None]
        return Telemetry(
            steady=steady,
            lowest_clock_mhz=min(clocks, default=None),
            highest_clock_mhz=max(clocks, default=None),
            memory_clock_mhz=min(memory, default=None),
            highest_temperature_c=max(heat, default=None),
            throttle_reasons=reason_names(self._reasons[worker]),
            cpu_wait=contention.wait,
            cpu_steal=contention.steal,
            cpu_throttled=contention.throttled,
        )

    def _note(self, worker: Worker, gpu: Gpu, reading: SensorReading, before: SensorReading) -> None:
        spent_before = before.reason_nanoseconds
        counted = sum(
            bit for bit, spent in reading.reason_nanoseconds.items() if spent > spent_before.get(bit, spent)
        )
        self._reasons[worker] |= reading.reason_mask | counted
        self._readings[worker].append(reading)
        if slowdowns := reason_names(self._reasons[worker] & VOIDING_REASONS):
            which = gpu.uuid if len(self._previous) > 1 else "the GPU"
            raise VoidedError(f"{which} was in {' and '.join(slowdowns)}")


def describe_strangers(cards: Cards, launcher: Launcher) -> str | None:
    return cards.tenancy.strangers(cards.pids(), launcher.gpu_contexts)
