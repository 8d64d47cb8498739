"""Records calls of a case with torch.profiler. Its hooks stay on, so the process never times again."""

from __future__ import annotations

import gc
import linecache
import re
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from perfwatch.bench import cuda
from perfwatch.bench.failures import CaseError
from perfwatch.bench.workers.imports import Layout
from perfwatch.bench.workers.timers import Call
from perfwatch.bench.workers.trial import TimedTrial

SAMPLE_RANGE, CALL_RANGE = "perfwatch: sample", "perfwatch: call"
SETTLING_SECONDS = 0.005  # the profiler drops kernels that the GPU's clock puts before its start
MOST_WAITING_LINES, LONGEST_LINE = 50, 120
_MATRIX_INSTRUCTION = re.compile(r"\b(?:mma\.sync|wgmma\.|tcgen05\.mma)")


class Recording:
    """One in a process: a second has been known to see no kernels.

    Starting and saving are slow and time nothing, so processes may do those side by side.
    """

    def __init__(self) -> None:
        if "torch" not in sys.modules:
            raise CaseError("it does not use torch, whose profiler perfwatch reads")
        from torch import profiler

        on_gpu = [profiler.ProfilerActivity.CUDA] if cuda.in_use() else []
        schedule = profiler.schedule(wait=0, warmup=1, active=1, repeat=1)
        self._profiler = profiler.profile(
            activities=[profiler.ProfilerActivity.CPU, *on_gpu], schedule=schedule
        )
        self._range = profiler.record_function
        with _without_importing_inductor():
            self._profiler.start()

    def record(self, trial: TimedTrial, calls: int, drops_one: bool = True) -> None:
        """A first call pays for instrumenting each kernel and graph, so it may be dropped."""
        with _nvtx_as_ranges():
            if drops_one:
                trial.call_once()
            self._profiler.step()
            time.sleep(SETTLING_SECONDS)
            for _ in range(calls):
                with self._range(SAMPLE_RANGE):
                    trial.call_once(self._marked)

    def save(self, file: Path) -> None:
        self._profiler.stop()
        self._profiler.export_chrome_trace(str(file))

    def _marked(self, call: Call) -> Call:
        def marked_call() -> Any:
            with self._range(CALL_RANGE):
                return call()

        return marked_call


@contextmanager
def _without_importing_inductor() -> Iterator[None]:
    """The profiler asks whether torch has it, to read a setting, and that alone would cost seconds."""
    lazy: set[str] = vars(sys.modules["torch"]).get("_lazy_modules", set())
    hidden = lazy & {"_inductor"}
    lazy -= hidden
    try:
        yield
    finally:
        lazy |= hidden


class _Nvtx:
    """Stands in for torch's binding of NVTX, whose ranges its own profiler does not record."""

    def __init__(self, binding: Any) -> None:
        self._binding = binding
        self._open: dict[int, list[Any]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._binding, name)

    def rangePushA(self, name: str) -> int:  # noqa: N802
        stack = self._open.setdefault(threading.get_ident(), [])
        stack.append(sys.modules["torch"].profiler.record_function(str(name)).__enter__())
        return len(stack) - 1

    def rangePop(self) -> int:  # noqa: N802
        stack = self._open.get(threading.get_ident())
        if not stack:
            return -1
        stack.pop().__exit__(None, None, None)
        return len(stack)


@contextmanager
def _nvtx_as_ranges() -> Iterator[None]:
    nvtx = sys.modules["torch"].cuda.nvtx
    binding = nvtx._nvtx
    nvtx._nvtx = _Nvtx(binding)
    try:
        yield
    finally:
        nvtx._nvtx = binding


def waiting_lines(trial: TimedTrial, layout: Layout) -> dict[str, int]:
    """Makes one more call, in which torch warns from each line that waits for the GPU."""
    gpu = cuda.in_use()
    if not gpu:
        return {}
    lines: Counter[str] = Counter()

    def warning(call: Call) -> Call:
        def warning_call() -> Any:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                gpu.set_sync_debug_mode("warn")
                try:
                    return call()
                finally:
                    gpu.set_sync_debug_mode("default")
                    lines.clear()  # a timer may call twice
                    lines.update(
                        _source_line(each.filename, each.lineno, layout)
                        for each in caught
                        if "called a synchronizing" in str(each.message)
                    )

        return warning_call

    trial.call_once(warning)
    return dict(lines.most_common(MOST_WAITING_LINES))


def _source_line(file: str, number: int, layout: Layout) -> str:
    """By its text, since an edit above it would give an old line a new number."""
    path = layout.portable(file).rpartition("site-packages/")[2]
    return f"{path}: {linecache.getline(file, number).strip()[:LONGEST_LINE] or number}"


def triton_kernels() -> list[dict[str, Any]]:
    """Those that were loaded onto the GPU, an autotuner's losers too. A graph's replay calls no hook."""
    compiled = getattr(sys.modules.get("triton.compiler.compiler"), "CompiledKernel", None)
    described = []
    for kernel in gc.get_objects() if compiled else ():
        if type(kernel) is compiled:
            with suppress(AttributeError):  # it was compiled, and never launched
                described.append(
                    {
                        "name": kernel.name,
                        "registers": kernel.n_regs,
                        "spills": kernel.n_spills,
                        "shared_bytes": kernel.metadata.shared,
                        "uses_tensor_cores": bool(_MATRIX_INSTRUCTION.search(kernel.asm.get("ptx", ""))),
                    }
                )
    return described
