"""One case inside one worker, from set-up to teardown."""

from __future__ import annotations

import functools
import gc
import inspect
import math
import random
import resource
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from perfwatch.bench import cuda
from perfwatch.bench.declaration import PRECISIONS, call_option
from perfwatch.bench.failures import CaseError
from perfwatch.bench.servers.responses import as_responses, check_repeats, counts_of, serving_values
from perfwatch.bench.workers.asv_adapter import AsvBenchmark, SkippedError
from perfwatch.bench.workers.channel import VALUE
from perfwatch.bench.workers.outputs import as_number, check_against, declared_values
from perfwatch.bench.workers.timers import Call, DeviceTimer, WallTimer, run_back_to_back
from perfwatch.bench.workers.warmup import is_steady

SEED = 0
MOST_BYTES_IN_COPIES = 4 * 2**30
WARM_UP_SECONDS = 0.1
LOAD_BATCH_SECONDS = 0.004


def seed_generators() -> None:
    random.seed(SEED)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(SEED)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(SEED)


class Trial:
    """A case that gives its own value: track, mem or peakmem."""

    def __init__(self, benchmark: AsvBenchmark) -> None:
        self.benchmark = benchmark
        self.declared = benchmark.declaration
        self.copies: list[AsvBenchmark] = []  # those that are set up
        self._gpu_bytes_before = self._reserved_in_set_up = 0
        if gpu := cuda.in_use():
            gpu.reset_peak_memory_stats()
            self._gpu_bytes_before = gpu.memory_allocated()

    def prepare(self, verify: bool) -> dict[str, Any]:
        seed_generators()
        self.benchmark.set_up()
        self.copies.append(self.benchmark)
        self._verify = verify
        return {"method": self.benchmark.kind, "copies": 1}

    def sample(self, number: int, count: int) -> dict[str, Any]:
        output = self._run_once(self.benchmark.run, self._verify)
        if self.declared.metrics:
            values = self._metric_values(output)
        elif isinstance(output, dict) and output.keys() == {"samples", "number"}:  # asv's own form
            values = {VALUE: median(as_number(sample, "a sample") for sample in output["samples"])}
        elif isinstance(output, float) and math.isnan(output):
            raise SkippedError("it returned NaN, which asv reads as a skip")
        else:
            values = {VALUE: as_number(output, "the benchmark's value")}
        return {"samples": {name: [value] for name, value in values.items()}}

    def finish(self) -> dict[str, Any]:
        gpu = cuda.in_use()
        report = {
            "host_bytes": _peak_resident_bytes(),
            "gpu_bytes": max(self._reserved_in_set_up, gpu.max_memory_reserved()) if gpu else 0,
        }
        self.tear_down()
        return report

    def tear_down(self) -> None:
        while self.copies:
            self.copies.pop().tear_down()

    def _option(self, name: str, *leading: Any) -> Any:
        """A declared value; or, for a function, what it gives for the benchmark's own arguments."""
        declared, method = getattr(self.declared, name), self.benchmark.function
        if not callable(declared):
            return declared
        owner = (method.__self__,) if inspect.ismethod(method) else ()
        return call_option(name, declared, *owner, *leading, *self.benchmark.arguments)

    def _metric_values(self, output: Any) -> dict[str, float]:
        if self.declared.values:
            return declared_values(
                self._option("values", output), self.declared.metrics, "its values function"
            )
        return declared_values(output, self.declared.metrics)

    def _run_once(self, call: Call, verify: bool) -> Any:
        declared = self.declared
        if not verify:
            return call()
        # The reference goes first, as the call may overwrite its inputs.
        expected = self._option("reference")
        output = call()
        if declared.reference:
            check_against(output, expected, declared.max_error)
        if declared.check:
            passed = self._option("check", output)
            if passed is not None and not passed:
                raise CaseError("wrong output: its check returned False")
        return output


class TimedTrial(Trial):
    def __init__(self, first: AsvBenchmark, new_copy: Callable[[], AsvBenchmark], copies: int | None) -> None:
        super().__init__(first)
        self._new_copy = new_copy
        self._planned_copies = copies
        self._calls: list[Call] = []
        # Holding each copy's last output makes outputs move about in memory as the inputs do.
        self._outputs: list[Any] = []
        self._taken = 0
        self._seconds_per_call = 0.0

    def prepare(self, verify: bool) -> dict[str, Any]:
        first, declared = self.benchmark, self.declared
        self._add_copy(first, verify)
        self._first_counts = counts_of(as_responses(self._outputs[0])) if declared.slo else {}
        gpu = cuda.in_use()
        peak = gpu.max_memory_allocated() - self._gpu_bytes_before if gpu else _peak_resident_bytes()
        reserved = gpu.max_memory_reserved() if gpu else 0
        fragmentation = 1 - gpu.max_memory_allocated() / reserved if reserved else None
        if gpu and verify and (declared.reference or declared.check):
            # Trials are not checked, so the check's memory must not limit how many of them fit.
            gpu.empty_cache()
            gpu.reset_peak_memory_stats()
        self._timer = self._choose_timer(used_gpu=bool(gpu) and peak > 0)
        for _ in range(self._count_copies() - 1):
            self._add_copy(self._new_copy(), verify=False)

        precision = self._option("precision")
        if precision not in PRECISIONS:
            raise CaseError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r:.60}")
        return {
            "method": "new-interpreter" if first.kind == "timeraw" else self._timer.method,
            "copies": len(self.copies),
            "amounts": self._amounts(),
            "precision": precision,
            "link": declared.link,
            "peak_bytes": peak,
            "fragmentation": fragmentation,
            "number": 1 if self._times_single_calls else first.attribute("number") or None,
            "sample_seconds": first.attribute("sample_time"),
            "warm_up_seconds": self._least_warm_up,
        }

    def warm_up(self, number: int, count: int, limit: float) -> dict[str, Any]:
        least = self._least_warm_up
        times: list[float] = []
        turns: list[float] = []
        started = time.perf_counter()
        while True:
            turn_started = time.perf_counter()
            times.append(median(self.sample(number, count)["samples"][VALUE]))
            now = time.perf_counter()
            turns.append(now - turn_started)
            steady = now - started >= least and is_steady(times)
            if steady or now - started >= max(least, limit):
                break
        latest = max(1, len(times) // 3)
        self._seconds_per_call = median(times[-latest:])
        return {
            "steady": steady if len(times) > 1 else None,
            "steady_at_once": steady and len(times) == 2 and turns[0] >= WARM_UP_SECONDS,
            "seconds_per_call": self._seconds_per_call,
            "seconds_per_turn": median(turns[-latest:]),
        }

    def sample(self, number: int, count: int) -> dict[str, Any]:
        samples: dict[str, list[float]] = {VALUE: []}
        for _ in range(count):
            seconds, output = self._one_sample(number)
            samples[VALUE].append(as_number(seconds, "the timer's reading"))
            for name, value in (self._metric_values(output) | self._served(output, seconds * number)).items():
                samples.setdefault(name, []).append(value)
        return {"samples": samples}

    def call_once(self, around: Callable[[Call], Call] = lambda call: call) -> None:
        """As a sample would, but for a profiler. `around` wraps the call alone, without its timer's work."""
        self._one_sample(1, around)

    def sustain(self, settle: float, window: float) -> dict[str, Any]:
        batch_size = max(1, min(200, int(LOAD_BATCH_SECONDS / max(self._seconds_per_call, 1e-6))))
        calls = self._calls if self.declared.cache == "cold" else self._calls[:1]
        wait_for_each = isinstance(self._timer, WallTimer)
        ends = run_back_to_back(calls, batch_size, settle, window, wait_for_each)
        return {"batch_ends": ends, "calls_per_batch": batch_size}

    @property
    def _least_warm_up(self) -> float:
        asked = self.benchmark.attribute("warmup_time")
        return WARM_UP_SECONDS if asked is None or asked < 0 else float(asked)

    @property
    def _times_single_calls(self) -> bool:
        return self.benchmark.kind == "timeraw" or isinstance(self._timer, DeviceTimer)

    def _served(self, output: Any, seconds: float) -> dict[str, float]:
        if self.declared.slo is None:
            return {}
        responses = as_responses(output)
        check_repeats(responses, self._first_counts, seconds if self._timer.method == "wall" else math.inf)
        return serving_values(responses, self.declared.slo)

    def _amounts(self) -> dict[str, float]:
        amounts = dict(self._first_counts)
        for name in ("flops", "bytes", "tokens", "requests"):
            if (amount := self._option(name)) is not None:
                amounts[name] = as_number(amount, name)
                if amounts[name] <= 0:
                    raise CaseError(f"{name} must be above zero, not {amounts[name]:g}")
        return amounts

    def _add_copy(self, copy: AsvBenchmark, verify: bool) -> None:
        """Sets it up and calls it once, so that kernels are compiled before any turn is timed."""
        seed_generators()
        copy.set_up()
        self.copies.append(copy)
        if gpu := cuda.in_use():
            self._reserved_in_set_up = gpu.max_memory_reserved()
        call = functools.partial(copy.function, *copy.arguments)
        self._calls.append(call)
        self._outputs.append(None if copy.kind == "timeraw" else self._run_once(call, verify))
        cuda.synchronize()

    def _choose_timer(self, used_gpu: bool) -> WallTimer | DeviceTimer:
        if self.declared.style != "kernel" or not cuda.available():
            return WallTimer(self.benchmark.clock, synchronize=True)
        output = self._outputs[0]
        if not cuda.in_use() or (not used_gpu and not getattr(output, "is_cuda", output is None)):
            raise CaseError("declared with bench.kernel, but it put nothing on the GPU")
        return DeviceTimer(self.declared.cache)

    def _count_copies(self) -> int:
        if self._planned_copies:
            return self._planned_copies
        if not inspect.ismethod(self.benchmark.function):
            return 1  # a function has nowhere to keep a second set of inputs
        gpu = cuda.in_use()
        each = gpu.memory_allocated() - self._gpu_bytes_before if gpu else 0
        return int(max(1, min(self.declared.copies, MOST_BYTES_IN_COPIES // max(each, 1))))

    def _one_sample(
        self, number: int, around: Callable[[Call], Call] = lambda call: call
    ) -> tuple[float, Any]:
        index = self._taken % len(self.copies)
        self._taken += 1
        copy = self.copies[index]
        if copy.kind == "timeraw":
            return copy.time_in_new_interpreter(), None
        if self.declared.style == "plain" and copy.has_setup and copy.attribute("number"):
            # In asv, fixing `number` is how a benchmark that uses up its input asks for a new one.
            copy.tear_down()
            seed_generators()
            copy.set_up()
        collecting = gc.isenabled()
        gc.disable()  # as timeit and asv do
        try:
            seconds, self._outputs[index] = self._timer.time(around(self._calls[index]), number)
        finally:
            if collecting:
                gc.enable()
        return seconds, self._outputs[index]


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
