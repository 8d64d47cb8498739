"""Holds what measuring needs, and lets go of all of it however the measuring ends."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from perfwatch.measure.cases import Suite, discover
from perfwatch.measure.launcher import Launcher
from perfwatch.measure.machine import Machine
from perfwatch.measure.processes import TrialError
from perfwatch.measure.progress import Progress
from perfwatch.measure.records import CaseRecord
from perfwatch.measure.rig import Rig
from perfwatch.measure.sides import Checkout, Side, with_suite
from perfwatch.model.run import Role


@dataclass(frozen=True)
class Session:
    launcher: Launcher
    machine: Machine
    sides: dict[Role, Side]  # those that can be measured, all with the same suite
    own_base: Side | None  # the base with its own suite

    def suite(self) -> Suite:
        return discover(self.launcher, self.sides["head"]) if self.sides else Suite([], {})

    def base_suite(self) -> Suite:
        return discover(self.launcher, self.own_base) if self.own_base else Suite([], {})

    def rig(self) -> Rig:
        return Rig(self.launcher, self.sides, self.machine)

    def fails_in_base_suite(self, record: CaseRecord) -> bool:
        """Tells a case that was broken already from one that the head's edit to the suite broke."""
        assert self.own_base is not None
        try:
            Rig(self.launcher, {"base": self.own_base}, self.machine).try_once(record.case, "base")
        except TrialError as error:
            return error.cause != "skip"
        return False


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
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="perfwatch-", ignore_cleanup_errors=True)
        )
        launcher = Launcher(Path(scratch), list(sides.values()))
        stack.enter_context(machine.claim(lock_dir, progress))
        stack.callback(launcher.close)  # workers must be gone before the card is given up
        launcher.start_servers()
        for side in sides.values():
            side.drop_stale_locks()
        yield Session(launcher, machine, sides, own_base)
