"""Timers. Each takes `number` calls as one sample, and returns seconds a call with the last call's output."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from perfwatch.bench import cuda
from perfwatch.bench.failures import CaseError

Call = Callable[[], Any]

FLUSH_L2_MULTIPLE = 4  # L2 does not evict in strict order, so its own size is not enough
FIRST_HOLD_CYCLES = 600_000  # about 0.3 ms
LONGEST_HOLD_CYCLES = 400_000_000  # about 0.2 s


class WallTimer:
    def __init__(self, clock: Callable[[], float], synchronize: bool) -> None:
        self._clock = clock
        self._gpu = cuda.in_use() if synchronize else None
        self.method = "wall" if clock is time.perf_counter else getattr(clock, "__name__", "custom")

    def time(self, call: Call, number: int) -> tuple[float, Any]:
        clock, gpu, calls, output = self._clock, self._gpu, range(number), None
        if gpu is None:
            start = clock()
            for _ in calls:
                output = call()
        else:
            gpu.synchronize()
            start = clock()
            for _ in calls:
                output = call()
                gpu.synchronize()
        return (clock() - start) / number, output


class DeviceTimer:
    """Times one call with CUDA events, queued behind a spinning kernel so that no launch gap is counted."""

    def __init__(self, cache: str) -> None:
        torch = sys.modules["torch"]
        self._gpu = torch.cuda
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self._hold_cycles = FIRST_HOLD_CYCLES
        self._flush = None
        if cache == "cold":
            size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
            self._flush = torch.ones(FLUSH_L2_MULTIPLE * size // 4, dtype=torch.float32, device="cuda")
        self.method = f"device-{cache}"

    def time(self, call: Call, number: int) -> tuple[float, Any]:
        start, end = self._events
        while True:
            if self._flush is None:
                call()  # brings this copy of the inputs into L2
            self._gpu._sleep(self._hold_cycles)
            if self._flush is not None:
                self._flush.sum()  # by reading: after a write, the kernel would pay to evict dirty lines
            start.record()
            output = call()
            end.record()
            queued_in_time = not start.query()
            end.synchronize()
            if queued_in_time:
                return start.elapsed_time(end) / 1000, output
            self._lengthen_hold()

    def _lengthen_hold(self) -> None:
        self._hold_cycles *= 2
        if self._hold_cycles > LONGEST_HOLD_CYCLES:
            raise CaseError(
                "device time cannot be measured: the call waits for the GPU (.item(), a copy to the host) "
                "or launches more kernels than can be queued. Declare it with bench.end_to_end for wall time"
            )


def run_back_to_back(
    calls: Sequence[Call], batch_size: int, settle: float, window: float, wait_for_each: bool
) -> list[float]:
    """Keeps the GPU loaded; returns when each batch ended, from the first to end after `settle` seconds."""
    gpu = cuda.in_use()
    steady_from = time.monotonic() + settle
    ends: list[float] = []
    issued, previous = 0, None
    while not ends or ends[-1] - ends[0] < window:
        for _ in range(batch_size):
            calls[issued % len(calls)]()
            issued += 1
            if gpu and wait_for_each:
                gpu.synchronize()
        if gpu and not wait_for_each:
            # Wait for the batch before this one, so that the queue never runs dry.
            event = gpu.Event()
            event.record()
            previous, event = event, previous
            if event is None:
                continue
            event.synchronize()
        if (now := time.monotonic()) >= steady_from:
            ends.append(now)
    cuda.synchronize()
    return ends
