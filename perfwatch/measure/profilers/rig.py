"""A rig whose processes, once they have been timed, are profiled and then ended."""

import gzip
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from perfwatch.analysis.explaining.timeline import Profile, profile_of
from perfwatch.bench.workers.profiling import CALL_RANGE, SAMPLE_RANGE
from perfwatch.errors import InvalidError, describe_problems
from perfwatch.formats.kineto import read_calls
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import IMPORT_TIMEOUT, Case
from perfwatch.measure.hardware.health import Watch
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.trials.group import Group, Reply
from perfwatch.measure.trials.plan import Plan, Scouted, Slot, balanced_order
from perfwatch.measure.trials.records import Trial
from perfwatch.measure.trials.rig import Rig
from perfwatch.measure.workers.launcher import Launcher
from perfwatch.measure.workers.processes import TrialError, Worker
from perfwatch.model.fields import CaseKey, Count
from perfwatch.model.run import Role

# Of calls in each process, and at least one. A CPU's vary more, and leave fewer events.
GPU_PROFILED_SECONDS, CPU_PROFILED_SECONDS = 0.05, 0.3
MOST_CALLS = 100
LONG_CALL = 1.0  # seconds; what a first one costs in rising clocks, or in instrumenting, is lost in it
SLOWED_BY_PROFILER = 10  # at worst, with writing the trace
LARGEST_TRACE = 256 * 2**20  # about 150,000 launches
TRACE_FILE = "trace.json"
SECOND_PROFILER = "That happens if the benchmark starts a profiler of its own"


class TritonKernel(BaseModel):
    name: str
    registers: Count
    spills: Count
    shared_bytes: Count
    uses_tensor_cores: bool


class Inspection(BaseModel):
    """What a worker found in itself after profiling."""

    triton_kernels: list[TritonKernel] = []
    waiting_lines: dict[str, Annotated[int, Field(ge=0, le=10**9)]] = {}


@dataclass(frozen=True)
class ProfiledTrial(Trial):
    seconds: float = 0  # of a call, before the profiler was started
    profile: Profile = field(default_factory=Profile)
    inspection: Inspection = field(default_factory=Inspection)
    prepared: Reply = field(default_factory=dict)


class ProfilingRig(Rig):
    def __init__(self, launcher: Launcher, sides: Mapping[Role, Side], machine: Machine) -> None:
        super().__init__(launcher, sides, machine)
        self.traces: dict[CaseKey, dict[Role, bytes]] = defaultdict(dict)  # compressed; one process's a side
        self.problems: dict[CaseKey, str] = {}  # why a case that runs has no profile
        self._warm_at_once: dict[CaseKey, set[Role]] = defaultdict(set)

    def shares_processes(self, case: Case) -> bool:
        return False

    def try_once(self, case: Case, role: Role) -> Scouted:
        scouted = super().try_once(case, role)
        if scouted.steady_at_once and (scouted.seconds_per_call or 0) >= LONG_CALL:
            self._warm_at_once[case.key].add(role)
        return scouted

    def measure_ceilings(self, case: Case, precisions: Sequence[str]) -> dict[str, float]:
        """After importing the case's module, which may choose the number of threads. Raises TrialError."""
        worker = self._launcher.start(self._sides["head"])
        try:
            worker.ask("load", "while being imported", IMPORT_TIMEOUT, module=case.module)
            reply = worker.ask(
                "ceilings", "while measuring the ceilings", IMPORT_TIMEOUT, precisions=precisions
            )
        finally:
            self._launcher.stop([worker])
        return dict(reply["ceilings"])

    def _measure(self, group: Group, plan: Plan, watch: Watch) -> dict[Slot, Trial]:
        group.warm_at_once = self._warm_at_once[group.case.key]
        trials = group.take_turns(plan, self._machine, watch, self._chance)
        try:
            trials = self._profile(group, plan, trials)
        except (TrialError, InvalidError) as error:
            # The case did run, so this is no failure of its own, and fewer processes would not mend it.
            self.problems[group.case.key] = str(error)
            if isinstance(error, TrialError) and error.cause == "crash":
                self.problems[group.case.key] = f"{error.reason.partition('; ')[0]}. {SECOND_PROFILER}"
        else:
            group.release()
        return trials

    def _profile(self, group: Group, plan: Plan, trials: Mapping[Slot, Trial]) -> dict[Slot, Trial]:
        seconds = {slot: _seconds_of(trial) for slot, trial in trials.items()}
        on_gpu = any(prepared["uses_gpu"] for prepared in group.prepared.values())
        wanted = GPU_PROFILED_SECONDS if on_gpu else CPU_PROFILED_SECONDS
        # With what goes on around a call, such as a set-up that is repeated for each.
        each = max(*seconds.values(), plan.turn_seconds / (plan.count * plan.number), 1e-9)
        calls = max(1, min(MOST_CALLS, int(wanted / each)))
        timeout = group.timeout + SLOWED_BY_PROFILER * (calls + 2) * each
        group.ask_all("start_profiler", "under the profiler", timeout)
        for slot in balanced_order(list(trials), self._chance):
            asked = {"calls": calls, "drops_one": slot[0] not in group.warm_at_once}
            group.workers[slot].ask("profile", "under the profiler", timeout, **asked)
        group.ask_all("save_trace", "while writing its trace", timeout, trace=TRACE_FILE)
        # It takes one more call, and a side's processes would all say the same.
        one_a_side = {role: worker for (role, _), worker in group.workers.items()}
        inspections = {role: _inspect(worker, timeout) for role, worker in one_a_side.items()}
        profiled: dict[Slot, Trial] = {}
        for slot, trial in trials.items():
            profile, prepared = self._read(group, slot), group.prepared[slot]
            profiled[slot] = ProfiledTrial(
                trial.readings, trial.telemetry, seconds[slot], profile, inspections[slot[0]], prepared
            )
        return profiled

    def _read(self, group: Group, slot: Slot) -> Profile:
        file, prepared = group.workers[slot].folder / TRACE_FILE, group.prepared[slot]
        if not file.is_file():
            raise InvalidError("the profiler wrote no trace")
        if file.stat().st_size > LARGEST_TRACE:
            raise InvalidError(f"a call's trace is over {LARGEST_TRACE // 2**20} MiB; give it fewer requests")
        trace = file.read_bytes()
        calls = read_calls(trace, SAMPLE_RANGE, CALL_RANGE, prepared["method"].startswith("device"))
        if prepared["uses_gpu"] and not any(call.work for call in calls):
            raise InvalidError(
                "the profiler saw no work on the GPU: another profiler may hold it, "
                "or the work runs in another process"
            )
        if slot[0] not in (kept := self.traces[group.case.key]):
            kept[slot[0]] = gzip.compress(trace, compresslevel=6, mtime=0)
        return profile_of(calls, prepared["uses_gpu"])


def _inspect(worker: Worker, timeout: float) -> Inspection:
    try:
        return Inspection.model_validate(worker.ask("inspect", "after the profiler", timeout))
    except ValidationError as error:
        raise InvalidError(f"its profile is not valid: {describe_problems(error.errors())}") from None


def _seconds_of(trial: Trial) -> float:
    (samples,) = (values for metric, values in trial.readings.items() if metric.name == "time")
    return float(median(samples.ravel()))
