"""Takes one trial of a wrapped command: leads its worker, watches it, and finds what it wrote."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from perfwatch.bench.needs import Card, Needs
from perfwatch.bench.workers.imports import Layout
from perfwatch.errors import InvalidError
from perfwatch.formats.source import LARGEST_FILE, Source
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import IMPORT_TIMEOUT, Case, Wrapped
from perfwatch.measure.hardware.health import Watch
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.logs import tail
from perfwatch.measure.trials.metrics import COMMAND_TIME
from perfwatch.measure.trials.records import Trial
from perfwatch.measure.workers.processes import TrialError, Worker
from perfwatch.measure.wrapped.written import Written, outweighed_failures, read_cases
from perfwatch.model.fields import CaseKey
from perfwatch.model.redacting import Redactor

POLL_SECONDS = 0.25
MOST_BYTES_ON_DISK = 2**30  # a profiler's report may lie beside the file that is read
LAST_LINES = 5
FILES_LISTED = 5


@dataclass(frozen=True)
class CommandTrial(Trial):
    written: dict[CaseKey, Written] = field(default_factory=dict)
    mishaps: list[str] = field(default_factory=list)  # such as "failed requests"


def unmet_needs(case: Case, machine: Machine) -> str | None:
    """Asked of the driver, since the interpreter of a project in C++ has no torch."""
    assert case.command is not None
    if not case.gpus:
        return None
    needs, cards = Needs(case.gpus, case.command.capability, case.command.memory_gb), machine.cards_for(1)
    return needs.unmet_by(len(machine.gpus), lambda: cards.first if cards else Card())


class Execution:
    def __init__(self, case: Case, worker: Worker, side: Side, watch: Watch, timeout: float) -> None:
        assert case.command is not None
        self._case, self._worker, self._watch, self._timeout = case, worker, watch, timeout
        self._options: Wrapped = case.command
        self._portable = Layout.from_message(side.layout).portable
        # New for every execution, so that none can be given another's results.
        self._folder = worker.folder / ".command"
        self._files = self._folder / "files"
        self._stdout, self._stderr = self._folder / "stdout", self._folder / "stderr"
        self._files.mkdir(parents=True)
        self._stdout.touch()
        self._stderr.touch()
        self._created_at = self._stdout.stat().st_mtime  # by the file system's clock

    def take(self) -> CommandTrial:
        """Raises TrialError if the command or its output fails, and VoidedError if the machine does."""
        case, worker, timeout = self._case, self._worker, self._timeout
        worker.ask("load", "while being imported", IMPORT_TIMEOUT, module=case.module)
        identity = {"module": case.module, "benchmark": case.benchmark, "params": case.params}
        worker.ask("prepare", "in set-up", timeout, **identity, copies=1, verify=False)
        worker.uses_gpu |= case.gpus > 0
        ended = self._run()
        worker.ask("release", "in teardown", timeout)
        try:
            written, mishaps = self._read(self._written_file() if ended["wrote_file"] else self._stdout)
        except InvalidError as error:
            raise self._explained(TrialError(worker.role, "exception", str(error))) from None

        # Under the command's own name, so that history has its successes beside its failures.
        own = written.get(case.key, Written(case))
        written[case.key] = replace(
            own, readings=own.readings | {COMMAND_TIME: np.array([[ended["seconds"]]])}
        )
        return CommandTrial({}, self._watch.telemetry(worker, steady=None), written, mishaps)

    def _run(self) -> dict[str, Any]:
        paths = {"output": self._files / "output", "stdout": self._stdout, "stderr": self._stderr}
        self._watch.before_turns(self._worker)
        self._worker.send("execute", **{name: str(path) for name, path in paths.items()})
        try:
            ended = self._worker.receive("while running", self._timeout, self._poll, POLL_SECONDS)
        except TrialError as error:
            raise self._explained(error) from None
        self._watch.during_command(self._worker)
        return ended

    def _poll(self) -> None:
        self._watch.during_command(self._worker)
        with suppress(OSError):  # a temporary file has just gone
            if sum(file.lstat().st_size for file in self._folder.rglob("*")) > MOST_BYTES_ON_DISK:
                reason = f"the command wrote more than {MOST_BYTES_ON_DISK / 2**20:,.0f} MiB"
                raise TrialError(self._worker.role, "exception", reason)

    def _written_file(self) -> Path:
        pattern = self._options.file
        files = sorted(file for file in self._files.rglob("*") if file.is_file())
        chosen = [file for file in files if fnmatch(file.name, pattern or "*")]
        listed = ", ".join(file.name for file in files[:FILES_LISTED])
        if not files:
            raise InvalidError("the command wrote no file at {output}")
        if len(chosen) != 1:
            raise InvalidError(f"the command wrote {listed}; bench.command(file=...) must match one of them")
        if chosen[0].stat().st_mtime < self._created_at:
            raise InvalidError("the command's output is stale: it was written before the command started")
        return chosen[0]

    def _read(self, file: Path) -> tuple[dict[CaseKey, Written], list[str]]:
        try:
            with file.open("rb") as opened:
                data = opened.read(LARGEST_FILE + 1)
            if len(data) > LARGEST_FILE:
                raise InvalidError(f"it is larger than {LARGEST_FILE // 2**20} MiB")
            # A name that held the path of a side's tree would be another case on each side.
            source = Source(self._portable(Source(data).text).encode(errors="replace"))
            return read_cases(source, self._case, self._options), outweighed_failures(source)
        except (InvalidError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InvalidError(f"the command's output cannot be read: {cause}") from None

    def _explained(self, error: TrialError) -> TrialError:
        """pytest, for one, says on stdout what went wrong."""
        said = ""
        with suppress(OSError):
            said = tail(self._stderr, LAST_LINES) or tail(self._stdout, LAST_LINES)
        reason = f"{error.reason}\n{Redactor().log(said)}".strip()
        return TrialError(error.role, error.cause, self._portable(reason))
