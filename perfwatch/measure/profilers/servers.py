"""Profiles a model server through its own /start_profile and /stop_profile, once a start has been timed."""

import gzip
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from perfwatch.analysis.explaining.events import Call
from perfwatch.analysis.explaining.timeline import profile_of
from perfwatch.errors import InvalidError
from perfwatch.formats.kineto import read_whole
from perfwatch.measure.cases import Case
from perfwatch.measure.profilers.rig import LARGEST_TRACE, ProfiledTrial, ProfilingRig
from perfwatch.measure.servers.calls import METHOD, ServedTrial
from perfwatch.measure.servers.rig import ServerRig
from perfwatch.measure.servers.start import ServerStart
from perfwatch.measure.trials.plan import Slot
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.measure.workers.processes import TrialError, Worker

WRITING_SECONDS = 60  # a server may answer /stop_profile before all its processes have written
SETTLED_SECONDS = 0.2


class NoProfileError(Exception):
    """The case runs, so this is no failure of its own, and further starts would not mend it."""


@dataclass(frozen=True)
class ProfiledServedTrial(ServedTrial, ProfiledTrial):
    pass


class ServerProfilingRig(ProfilingRig, ServerRig):
    """Profiles any case that can be. A profiler's hooks stay on, so each server's case has its own starts."""

    def add_block(self, record: CaseRecord) -> None:
        try:
            super().add_block(record)
        except NoProfileError as problem:
            self.problems[record.case.key] = str(problem)

    def _new_start(self, case: Case, slot: Slot, worker: Worker) -> ServerStart:
        traces = worker.folder / ".traces"
        traces.mkdir()
        return ServerStart(worker, self._side_in(slot), self._machine, lambda: self._watch(case), traces)

    def _trial_on(self, start: ServerStart, record: CaseRecord) -> ServedTrial:
        timed, role = start.measure(), start.worker.role
        assert start.traces is not None
        try:
            start.call_under_profiler()
            trace, call = read_trace_in(start.traces, start.worker.uses_gpu)
        except (TrialError, InvalidError) as error:
            raise NoProfileError(f"on the {role}: {error}") from None
        if role not in (kept := self.traces[record.case.key]):
            kept[role] = gzip.compress(trace, compresslevel=6, mtime=0)
        note = f"it was timed and profiled on the first {timed.calls[0].sent} requests of its load"
        if start.has_cut_load and note not in record.notes:
            record.notes.append(note)
        on_gpu = bool(call.work)
        return ProfiledServedTrial(
            **vars(timed),
            seconds=sum(each.seconds for each in timed.calls) / len(timed.calls),
            profile=profile_of([call], on_gpu),
            prepared={"uses_gpu": on_gpu, "method": METHOD, "amounts": {}},
        )


def _written_in(folder: Path) -> list[Path]:
    """In order of name, which puts the first rank first."""
    deadline = time.monotonic() + WRITING_SECONDS
    before: dict[Path, int] = {}
    while True:
        files = sorted(file for file in folder.rglob("*") if file.name.endswith((".json", ".json.gz")))
        sizes = {file: file.stat().st_size for file in files if file.is_file()}
        if sizes and (sizes == before or time.monotonic() > deadline):
            return list(sizes)
        if time.monotonic() > deadline:
            raise InvalidError("the server's profiler wrote no trace; have it write to {traces}")
        before = sizes
        time.sleep(SETTLED_SECONDS)


def read_trace_in(folder: Path, on_gpu: bool) -> tuple[bytes, Call]:
    """The first that holds work: a front end writes one too, and tensor-parallel ranks all do the same."""
    for file in _written_in(folder):
        call = read_whole(trace := _contents_of(file))
        if call and (call.work or not on_gpu):
            return trace, call
    raise InvalidError(f"the server's profiler saw no {'work on the GPU' if on_gpu else 'operator of torch'}")


def _contents_of(file: Path) -> bytes:
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as opened:
            trace = opened.read(LARGEST_TRACE + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidError(f"the profiler's trace cannot be read: {error}") from None
    if len(trace) > LARGEST_TRACE:
        raise InvalidError(
            f"the server's trace is over {LARGEST_TRACE // 2**20} MiB; turn off its profiler's stacks, "
            "or give the load fewer output tokens"
        )
    return trace
