"""One start of a model server: leads its worker from case to case, watches the card, and ends it all."""

import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil
from pydantic import BaseModel, Field, ValidationError

from perfwatch.analysis.energy import UnusableWindowError
from perfwatch.bench.servers.prompts import without_quotations
from perfwatch.bench.workers.imports import Layout
from perfwatch.errors import describe_problems
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import IMPORT_TIMEOUT, Case
from perfwatch.measure.hardware.gpu import NoCounterError
from perfwatch.measure.hardware.health import Watch
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.hardware.power import READ_PAUSE, EnergyLog
from perfwatch.measure.logs import tail
from perfwatch.measure.servers.calls import ServedTrial, ServerCall, energy_readings, readings_of
from perfwatch.measure.trials import metrics
from perfwatch.measure.workers.processes import TrialError, Worker
from perfwatch.model.redacting import Redactor

WATCH_SECONDS = 0.25
STEP_TIMEOUT = 600
STOP_SECONDS = 15  # to give up shared memory or a container
STOP_SECONDS_UNDER_LOAD = 1  # a server waits for its open requests, and those would keep coming
DYING_SECONDS = 60  # a killed process may take this long to give back a GPU's memory
REAPING_SECONDS = 2
MOST_LOGGED_BYTES = 2**30
LAST_LINES = 5
SEARCHED_BYTES = 2**20  # for the cause of a failure, which the tracebacks of other processes follow
LONGEST_CAUSE = 400
_EXCEPTION = re.compile(r"\b(\w*(?:Error|Exception)|error|ERROR): (.+)")

Reply = TypeVar("Reply", bound=BaseModel)


class UncountedError(Exception):
    """The server works, but does not say what measuring needs to know."""


class Prepared(BaseModel):
    launch: str  # as this side's code makes it, which need not be as the head's does
    calls: int = Field(ge=1, le=1000)
    is_paced: bool
    due_seconds: float = Field(ge=0, allow_inf_nan=False)  # of its last request, or its warm-up's


class ServerStart:
    """Every method raises TrialError if measured code fails, and VoidedError if the machine does."""

    def __init__(
        self,
        worker: Worker,
        side: Side,
        machine: Machine,
        watch: Callable[[], Watch],
        traces: Path | None = None,
    ) -> None:
        """With a folder for `traces`, the server is started for profiling, and its loads are cut short."""
        self.traces, self.has_cut_load = traces, False
        self.launch: str | None = None  # once the server is healthy
        self.attempted_launch: str | None = None
        self.cases_begun = 0
        self.worker, self._side, self._machine, self._new_watch = worker, side, machine, watch
        self._watch, self._watched_at = watch(), 0.0
        self._log = worker.folder / ".server.log"
        self._log.touch()
        self._logged_in_starting = 0  # bytes, whose errors it has survived
        self._is_mid_step = False
        self._processes: set[psutil.Process] = set()

    def prepare(self, case: Case) -> Prepared:
        """Sets the case up. It needs no server for that, so one that skips itself starts none."""
        self._case = case
        self._timeout = case.timeout or max(STEP_TIMEOUT, self._side.checkout.config.timeout)
        self.worker.ask("load", "while being imported", IMPORT_TIMEOUT, module=case.module)
        identity = {"module": case.module, "benchmark": case.benchmark, "params": case.params}
        reply = self.worker.ask("prepare", "in set-up", self._timeout, **identity, copies=1, verify=False)
        self._prepared = self._validated(Prepared, reply)
        self._load_timeout = self._timeout + self._prepared.due_seconds
        return self._prepared

    def start(self) -> None:
        assert self._case.server is not None
        self.attempted_launch = self._prepared.launch
        self.worker.uses_gpu |= self._case.gpus > 0
        paths = {"log": str(self._log), "traces": self.traces and str(self.traces)}
        timeout, varied = self._case.server.start_timeout, list(self._side.checkout.variant.env)
        reply = self._ask("start_server", "while the server started", timeout, **paths, varied=varied)
        self.launch, self._startup_seconds = self._prepared.launch, float(reply["seconds"])
        self._logged_in_starting = self._log.stat().st_size

    def measure(self) -> ServedTrial:
        """Raises UncountedError too."""
        case, prepared = self._case, self._prepared
        self.cases_begun += 1
        how = {"name": case.name, "is_short": bool(self.traces)}
        warmed = self._ask("warm_up_server", "while warming up", self._load_timeout, **how)
        self.has_cut_load = bool(warmed["is_cut"])
        # Telemetry is of this load, and not of the time in which the server started.
        self._watch, self._watched_at = self._new_watch(), 0.0
        energy = (
            EnergyLog(self._machine.cards_for(case.gpus)) if case.energy and self.worker.uses_gpu else None
        )
        calls = [self._call("while serving", energy) for _ in range(prepared.calls)]
        readings = readings_of(case, calls, self._startup_seconds, prepared.is_paced)
        telemetry = self._watch.telemetry(self.worker, steady=None)
        trial = ServedTrial(readings, telemetry, calls, metrics.lacking_values(case, readings))
        if case.energy and (why_not := self._add_energy(trial, energy)):
            trial.unavailable[metrics.energy_metric(case)] = why_not
        return trial

    def call_under_profiler(self) -> None:
        self._call("under the profiler", traces=str(self.traces))

    def release(self) -> None:
        self.worker.ask("release", "in teardown", self._timeout)

    def close(self) -> None:
        """Returns once its processes have gone, since the next server needs their memory."""
        self._note_processes()
        grace = STOP_SECONDS_UNDER_LOAD if self._is_mid_step else STOP_SECONDS
        for end, seconds in ((psutil.Process.terminate, grace), (psutil.Process.kill, DYING_SECONDS)):
            for process in self._processes:
                with suppress(psutil.Error):
                    end(process)
            _wait_for(self._processes, seconds)
            self._note_processes()
        if self.launch and not (self._is_mid_step or self.worker.stopped):
            with suppress(TrialError):
                self.worker.ask("reap", "after its server had ended", REAPING_SECONDS)

    def _call(self, doing: str, energy: EnergyLog | None = None, **arguments: str) -> ServerCall:
        reply = self._ask("call_server", doing, self._load_timeout, energy, **arguments)
        return self._validated(ServerCall, reply)

    def _add_energy(self, trial: ServedTrial, energy: EnergyLog | None) -> str | None:
        """Or says why there is none."""
        if self._machine.gpu is None:
            return f"no GPU: {self._machine.why_no_gpu}"
        if energy is None:
            return "the server was not seen on the GPU; if it uses one, declare `needs`"
        try:
            watts = [energy.watts(call.started, call.ended) for call in trial.calls]
        except NoCounterError as error:
            return str(error)
        except UnusableWindowError as error:
            is_brief = min(call.seconds for call in trial.calls) < 1
            return f"{error}{'; give the load more requests' * is_brief}"
        trial.readings.update(energy_readings(self._case, trial.calls, watts))
        return None

    def _ask(
        self,
        request: str,
        doing: str,
        timeout: float,
        energy: EnergyLog | None = None,
        /,
        **arguments: object,
    ) -> dict[str, Any]:
        def poll() -> None:
            if energy:
                energy.poll()
            if time.monotonic() - self._watched_at >= WATCH_SECONDS:
                self._look()

        poll()
        self._is_mid_step = True
        self.worker.send(request, **arguments)
        try:
            reply = self.worker.receive(doing, timeout, poll, READ_PAUSE if energy else WATCH_SECONDS)
        except TrialError as error:
            self._is_mid_step = False
            raise self._explained(error) from None
        self._is_mid_step = False
        self._look()
        self._note_processes()
        if "unavailable" in reply:
            raise UncountedError(reply["unavailable"])
        return reply

    def _look(self) -> None:
        self._watch.during_command(self.worker)
        self._watched_at = time.monotonic()
        if self.launch is None:  # a timeout would kill them before they were noted
            self._note_processes()
        if self._log.stat().st_size > MOST_LOGGED_BYTES:
            reason = f"the server logged more than {MOST_LOGGED_BYTES / 2**20:,.0f} MiB"
            raise TrialError(self.worker.role, "exception", reason)

    def _note_processes(self) -> None:
        for pid in self.worker.descendants():
            with suppress(psutil.Error):
                self._processes.add(psutil.Process(pid))

    def _validated(self, model: type[Reply], reply: dict[str, Any]) -> Reply:
        try:
            return model.model_validate(reply)
        except ValidationError as error:
            reason = f"its report is not valid: {describe_problems(error.errors())}"
            raise TrialError(self.worker.role, "exception", reason) from None

    def _explained(self, error: TrialError) -> TrialError:
        """After a request, the log may hold its text. Then only an error's opening is taken."""
        said = tail(self._log, LAST_LINES) if self.launch is None else ""
        if cause := _last_cause(self._log, self._logged_in_starting):
            if self.launch is not None:
                said = f"{cause[1]}: {without_quotations(cause[2])}"
            elif cause[0].strip() not in said:
                said = f"{cause[0][:LONGEST_CAUSE]}\n…\n{said}"
        portable = Layout.from_message(self._side.layout).portable
        return TrialError(
            error.role, error.cause, portable(f"{error.reason}\n{Redactor().log(said)}".strip())
        )


def _last_cause(log: Path, skipped: int) -> re.Match[str] | None:
    """vLLM's front end has the last word, which is only to look further up for the "root cause"."""
    with log.open("rb") as file:
        file.seek(max(skipped, log.stat().st_size - SEARCHED_BYTES))
        errors = _EXCEPTION.finditer(file.read(SEARCHED_BYTES).decode(errors="replace"))
    return max(errors, key=lambda found: ("root cause" not in found[2], found.start()), default=None)


def _wait_for(processes: Collection[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_holds_resources, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _holds_resources(process: psutil.Process) -> bool:
    """A process shows as a zombie once its first thread has ended."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False
