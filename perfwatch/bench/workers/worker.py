"""The process that a trial is taken in. It does one step when told, so that turns can interleave."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import pickle
import random
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfwatch.bench import cuda
from perfwatch.bench.failures import describe_exception
from perfwatch.bench.servers.hosting import HostedServer
from perfwatch.bench.servers.served import ServerTrial
from perfwatch.bench.workers import imports, profiling
from perfwatch.bench.workers.asv_adapter import SKIPS, AsvBenchmark, SkippedError, benchmarks_in, module_names
from perfwatch.bench.workers.ceilings import measure_ceilings
from perfwatch.bench.workers.channel import Channel
from perfwatch.bench.workers.discovery import cases_in
from perfwatch.bench.workers.trial import TimedTrial, Trial, seed_generators
from perfwatch.bench.workers.wrapping import CommandTrial

CACHE_FILE = "cache.pickle"


def serve(descriptor: int) -> None:
    channel = Channel(descriptor)
    faulthandler.enable()
    layout = imports.Layout.from_message(channel.receive())
    worker, pid = Worker(layout), os.getpid()
    while True:
        try:
            request = channel.receive()
        except (EOFError, OSError):
            os._exit(0)
        try:
            reply = getattr(worker, request.pop("do"))(**request) or {}
            reply["uses_gpu"] = bool(cuda.in_use())
            worker.auditor.audit()
        except SKIPS as skip:
            reply = {"skipped": str(skip) or "the benchmark raised SkipNotImplemented"}
        except BaseException as error:
            traceback.print_exc()
            reply = {"failed": describe_exception(error, layout)}
        if os.getpid() != pid:  # a benchmark forked, and this is its child
            os._exit(0)
        if "failed" in reply or "skipped" in reply:
            with suppress(Exception):
                worker.trial.tear_down()
        channel.send(reply)


class Worker:
    """Each public method is a request that the parent can make."""

    trial: Trial

    def __init__(self, layout: imports.Layout) -> None:
        self._layout = layout
        self._folder = Path.cwd()  # before the suite can change it
        self._cache_file = self._folder / CACHE_FILE
        self._ballast = _shuffle_heap()
        self.auditor = imports.Auditor(layout)
        imports.enter(layout)

    def list_modules(self) -> dict[str, Any]:
        return {"modules": list(module_names(self._layout.package, self._layout.suite))}

    def discover(self, module: str) -> dict[str, Any]:
        self.load(module)
        return {"cases": cases_in(module, self._layout)}

    def load(self, module: str) -> None:
        seed_generators()
        importlib.import_module(module)

    def build_cache(self, module: str, benchmark: str) -> None:
        """Runs setup_cache in the current folder, whose files later trials will see."""
        cache = self._find(module, benchmark).build_cache()
        self._cache_file.write_bytes(pickle.dumps(cache))

    def prepare(
        self, module: str, benchmark: str, params: dict[str, str], copies: int | None, verify: bool
    ) -> dict[str, Any]:
        def new_copy() -> AsvBenchmark:
            copy = self._find(module, benchmark)
            combinations = copy.combinations(self._layout.portable)
            if params not in combinations:
                raise SkippedError("this side has no such parameters")
            cache = pickle.loads(self._cache_file.read_bytes()) if copy.cache_key else None
            copy.select(combinations.index(params), cache)
            return copy

        first = new_copy()
        if first.declaration.server:
            self.trial = ServerTrial(first)
            return {**self.trial.prepare(verify), "launch": self.trial.launch.digest(self._layout.portable)}
        if first.kind in ("time", "timeraw"):
            self.trial = TimedTrial(first, new_copy, copies)
        else:
            self.trial = CommandTrial(first) if first.declaration.command else Trial(first)
        return self.trial.prepare(verify)

    def warm_up(self, number: int, count: int, limit: float) -> dict[str, Any]:
        assert isinstance(self.trial, TimedTrial)
        return self.trial.warm_up(number, count, limit)

    def sample(self, number: int, count: int) -> dict[str, Any]:
        return self.trial.sample(number, count)

    def sustain(self, settle: float, window: float) -> dict[str, Any]:
        assert isinstance(self.trial, TimedTrial)
        return self.trial.sustain(settle, window)

    def start_profiler(self) -> None:
        self._recording = profiling.Recording()

    def profile(self, calls: int, drops_one: bool) -> None:
        assert isinstance(self.trial, TimedTrial)
        self._recording.record(self.trial, calls, drops_one)

    def save_trace(self, trace: str) -> None:
        self._recording.save(self._folder / trace)

    def inspect(self) -> dict[str, Any]:
        assert isinstance(self.trial, TimedTrial)
        return {
            "waiting_lines": profiling.waiting_lines(self.trial, self._layout),
            "triton_kernels": profiling.triton_kernels(),
        }

    def ceilings(self, precisions: list[str]) -> dict[str, Any]:
        return {"ceilings": measure_ceilings(precisions)}

    def execute(self, output: str, stdout: str, stderr: str) -> dict[str, Any]:
        assert isinstance(self.trial, CommandTrial)
        return self.trial.execute(self._layout.tree, output, stdout, stderr)

    def start_server(self, log: str, traces: str | None, varied: list[str]) -> dict[str, Any]:
        """It stays up for the cases that follow. With a folder for `traces`, it is started for profiling.

        The variables that were `varied` for this side are not overridden by the benchmark's.
        """
        assert isinstance(self.trial, ServerTrial)
        launch = self.trial.launch
        launch = replace(launch, env={name: each for name, each in launch.env.items() if name not in varied})
        self._server = HostedServer(launch, self._layout, self._folder, Path(log), traces)
        return {"seconds": self._server.startup_seconds}

    def warm_up_server(self, name: str, is_short: bool) -> dict[str, Any]:
        assert isinstance(self.trial, ServerTrial)
        return self.trial.warm_up(self._server, name, is_short)

    def call_server(self, traces: str | None = None) -> dict[str, Any]:
        assert isinstance(self.trial, ServerTrial)
        return self.trial.profiled_call(traces) if traces else self.trial.call()

    def reap(self) -> None:
        """A container's first process may never do it for those that outlive this one."""
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    def release(self) -> dict[str, Any]:
        report = self.trial.finish()
        del self.trial
        retained = 0
        if gpu := cuda.in_use():
            gc.collect()
            getattr(sys.modules["torch"]._C, "_cuda_clearCublasWorkspaces", lambda: None)()
            gpu.empty_cache()
            retained = gpu.memory_reserved()
        self.auditor.audit()
        return {**report, "retained_gpu_bytes": retained, "saw_project_code": self.auditor.saw_project_code}

    def _find(self, module: str, name: str) -> AsvBenchmark:
        for benchmark in benchmarks_in(module):
            if benchmark.name == name:
                declared = benchmark.declaration
                # The parent checks those of another program.
                if declared.needs and not declared.starts_a_program and (unmet := declared.needs.unmet()):
                    raise SkippedError(unmet)
                return benchmark
        raise SkippedError("the suite does not define it with this side's code")


def _shuffle_heap() -> list[bytes]:
    """Forks of one server would all place their objects alike, and pass that luck off as a side's speed."""
    chance = random.Random()
    blocks = [bytes(chance.randrange(8, 2 ** chance.randrange(5, 14))) for _ in range(chance.randrange(4000))]
    return chance.sample(blocks, len(blocks) // 2)
