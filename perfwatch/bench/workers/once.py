"""The process that makes one call for an outside profiler.

A profiler may stand between it and perfwatch, and pass no descriptor on. So they speak through files.
"""

from __future__ import annotations

import faulthandler
import fcntl
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from perfwatch.bench import cuda
from perfwatch.bench.failures import describe_exception
from perfwatch.bench.workers.asv_adapter import SKIPS
from perfwatch.bench.workers.descendants import adopt_orphans, kill_descendants
from perfwatch.bench.workers.imports import Layout
from perfwatch.bench.workers.timers import Call
from perfwatch.bench.workers.trial import TimedTrial
from perfwatch.bench.workers.warmup import is_steady
from perfwatch.bench.workers.worker import Worker

ORDER = "order.json"  # perfwatch keeps it locked for as long as this process is wanted
READY = "ready"  # from here, once the case is warm
GO = "go"  # from perfwatch, once the GPU is this process's alone
OUTCOME = "outcome.txt"  # empty, or what went wrong
POLL_SECONDS = 0.02


class _Called(BaseException):
    """Leaves the timer, which would repeat a call that a profiler has held up, and then fail."""


def serve(folder: Path) -> NoReturn:
    faulthandler.enable()
    adopt_orphans()
    threading.Thread(target=_end_when_unwanted, args=[folder / ORDER], daemon=True).start()
    order = json.loads((folder / ORDER).read_text())
    layout, pid = Layout.from_message(order["layout"]), os.getpid()
    worker, problem = Worker(layout), ""
    try:
        _carry_out(order, worker, folder)
    except SKIPS as skip:
        problem = f"was skipped: {str(skip) or 'the benchmark raised SkipNotImplemented'}"
    except BaseException as error:
        traceback.print_exc()
        problem = f"failed: {describe_exception(error, layout)}"
    if os.getpid() != pid:  # a benchmark forked, and this is its child
        os._exit(0)
    with suppress(Exception):
        worker.trial.tear_down()
    (folder / OUTCOME).write_bytes(problem.encode(errors="replace"))
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    _end(1 if problem else 0)


def _carry_out(order: dict[str, Any], worker: Worker, folder: Path) -> None:
    module, benchmark = order["module"], order["benchmark"]
    worker.load(module)
    if order["has_cache"]:
        worker.build_cache(module, benchmark)
    prepared = worker.prepare(module, benchmark, order["params"], copies=1, verify=False)
    worker.auditor.audit()
    trial = worker.trial
    assert isinstance(trial, TimedTrial)
    _warm_up(trial, prepared["warm_up_seconds"], order["warm_up_limit"])
    (folder / READY).touch()
    while not (folder / GO).exists():
        time.sleep(POLL_SECONDS)
    _call(trial, _profiled)
    worker.release()


def _warm_up(trial: TimedTrial, least: float, limit: float) -> None:
    times: list[float] = []
    while not times or sum(times) < least or not (is_steady(times) or sum(times) >= limit):
        started = time.perf_counter()
        _call(trial, lambda call: call())
        times.append(time.perf_counter() - started)


def _call(trial: TimedTrial, make: Callable[[Call], object]) -> None:
    def only_once(call: Call) -> NoReturn:
        make(call)
        cuda.synchronize()
        raise _Called

    with suppress(_Called):
        trial.call_once(lambda call: lambda: only_once(call))


def _profiled(call: Call) -> None:
    gpu = cuda.in_use()
    if not gpu:
        call()
        return
    gpu.synchronize()  # the timer's own kernels stay outside
    gpu.profiler.start()
    try:
        call()
        gpu.synchronize()
    finally:
        gpu.profiler.stop()


def _end_when_unwanted(order: Path) -> None:
    """The lock is also let go when perfwatch is killed. A profiler then reports what it has, and ends."""
    with suppress(FileNotFoundError), order.open() as held:
        fcntl.flock(held, fcntl.LOCK_SH)
    _end(1)


def _end(code: int) -> NoReturn:
    kill_descendants({os.getpid()})
    os._exit(code)  # a benchmark's threads must not keep it alive
