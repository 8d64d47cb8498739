"""Measures the most that the card, or else the CPU, does here: a large copy, and a large matrix product."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from perfwatch.bench import cuda

GPU_COPY_BYTES, CPU_COPY_BYTES = 2**30, 2**27  # far more than any cache holds
GPU_MATRIX_SIZE, CPU_MATRIX_SIZE = 8192, 512
# Short bursts, as kernel cases are timed in. A long one would run into the power cap.
BURSTS, CALLS_IN_BURST = 4, 4


def measure_ceilings(precisions: Sequence[str]) -> dict[str, float]:
    """Bytes a second as "memory", and FLOP/s by precision. What the device cannot do is left out."""
    torch, on_gpu = sys.modules["torch"], bool(cuda.available())
    device, size = ("cuda", GPU_MATRIX_SIZE) if on_gpu else ("cpu", CPU_MATRIX_SIZE)
    ceilings = {}
    with suppress(RuntimeError):
        source = torch.ones(GPU_COPY_BYTES if on_gpu else CPU_COPY_BYTES, dtype=torch.uint8, device=device)
        target = torch.empty_like(source)
        ceilings["memory"] = 2 * len(source) / _quickest(lambda: target.copy_(source))
    for precision in precisions:
        with suppress(RuntimeError):
            torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
            ceilings[precision] = 2 * size**3 / _quickest(_product(torch, precision, size, device))
    return ceilings


def _product(torch: Any, precision: str, size: int, device: str) -> Callable[[], Any]:
    """Of random numbers: zeros draw less power, and so run faster."""
    types = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp8": torch.float8_e4m3fn, "int8": torch.int8}
    spread = 32 if precision == "int8" else 1
    left, right = (
        (torch.randn(size, size, device=device) * spread).to(types.get(precision, torch.float32))
        for _ in range(2)
    )
    if precision == "int8":
        return lambda: torch._int_mm(left, right.T)
    if precision == "fp8":
        one = torch.ones((), device=device)
        return lambda: torch._scaled_mm(
            left, right.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=True
        )
    return lambda: left @ right.T


def _quickest(call: Callable[[], Any]) -> float:
    bursts = []
    for _ in range(BURSTS):
        cuda.synchronize()
        started = time.perf_counter()
        for _ in range(CALLS_IN_BURST):
            call()
        cuda.synchronize()
        bursts.append((time.perf_counter() - started) / CALLS_IN_BURST)
    return min(bursts)
