"""Holds what measuring needs, and lets go of all of it however the measuring ends."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from perfwatch.measure.builds.sides import Checkout, Side, with_suite
from perfwatch.measure.cases import Case, Suite, discover
from perfwatch.measure.hardware.health import VoidedError
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import Progress
from perfwatch.measure.servers.rig import ServerRig
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.measure.trials.rig import Rig
from perfwatch.measure.workers.launcher import Launcher
from perfwatch.measure.workers.processes import TrialError
from perfwatch.model.fields import CaseKey
from perfwatch.model.run import Role


@dataclass(frozen=True)
class Session:
    launcher: Launcher
    machine: Machine
    sides: dict[Role, Side]  # those that can be measured, all with the same suite
    own_base: Side | None  # the base with its own suite
    # What fails there of each command that was tried: some of its cases, or the command itself.
    _failing: dict[CaseKey, set[CaseKey]] = field(default_factory=dict)

    def suite(self) -> Suite:
        return discover(self.launcher, self.sides["head"]) if self.sides else Suite([], {})

    def base_suite(self) -> Suite:
        return discover(self.launcher, self.own_base) if self.own_base else Suite([], {})

    def rig(self) -> ServerRig:
        self.launcher.start_servers()
        return ServerRig(self.launcher, self.sides, self.machine)

    def fails_in_base_suite(self, record: CaseRecord) -> bool:
        """Tells a case that was broken already from one that the head's edit to the suite broke."""
        assert self.own_base is not None
        if record.fails_only_among_others:
            return True
        rig, declared = ServerRig(self.launcher, {"base": self.own_base}, self.machine), record.case.declared
        if declared.command:
            if declared.key not in self._failing:
                self._failing[declared.key] = _failing_cases(rig, declared)
            return not self._failing[declared.key].isdisjoint({declared.key, record.case.key})
        try:
            (rig.try_server if declared.server else rig.try_once)(declared, "base")
        except TrialError as error:
            return error.cause != "skip"
        except VoidedError:  # it failed on the base with the head's suite, and nothing says otherwise
            return True
        return False


def _failing_cases(rig: Rig, command: Case) -> set[CaseKey]:
    try:
        written = rig.execute(command, ("base", 0)).written
    except TrialError as error:
        return set() if error.cause == "skip" else {command.key}
    except VoidedError:  # it failed on the base with the head's suite, and nothing says otherwise
        return {command.key}
    return {key for key, each in written.items() if each.status == "failed"}


@contextmanager
def open_session(
    checkouts: Mapping[Role, Checkout],
    suite_source: Checkout | None,
    machine: Machine,
    lock_dir: Path,
    progress: Progress,
) -> Iterator[Session]:
    with ExitStack() as stack:
        everyone = [*checkouts.values(), *([suite_source] if suite_source else [])]
        sides = {
            role: stack.enter_context(with_suite(role, checkout, suite_source, everyone))
            for role, checkout in checkouts.items()
            if suite_source and suite_source.suite_folder
        }
        base = checkouts.get("base")
        own_base = (
            stack.enter_context(with_suite("base", base, base, everyone))
            if base and base.suite_folder
            else None
        )
        launcher = stack.enter_context(open_launcher(list(sides.values()), machine, lock_dir, progress))
        if len(sides) > 1:  # a lone side may be opened only to list its suite, which takes one server
            launcher.start_servers()
        yield Session(launcher, machine, sides, own_base)


@contextmanager
def open_launcher(
    sides: Sequence[Side], machine: Machine, lock_dir: Path, progress: Progress
) -> Iterator[Launcher]:
    with (
        tempfile.TemporaryDirectory(prefix="perfwatch-", ignore_cleanup_errors=True) as scratch,
        machine.claim(lock_dir, progress),
        # Workers must be gone before the card is given up.
        closing(Launcher(Path(scratch), sides, machine.reuse)) as launcher,
    ):
        for side in sides:
            side.drop_stale_locks()
        yield launcher
