"""A rig that can also measure model servers: one alive at a time, each start serving many cases."""

import re
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

from perfwatch.bench.needs import Card, Needs
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import Case
from perfwatch.measure.hardware.health import VoidedError
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.servers.block import ServerBlock
from perfwatch.measure.servers.calls import ServedTrial
from perfwatch.measure.servers.start import ServerStart, UncountedError
from perfwatch.measure.trials import rig
from perfwatch.measure.trials.plan import PROCESSES_PER_BLOCK, Slot, balanced_order
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.measure.workers.launcher import Launcher
from perfwatch.measure.workers.processes import TrialError, Worker
from perfwatch.model.run import Role

# Another program can take a free port in the minutes before the server binds it.
_PORT_TAKEN = re.compile(r"address already in use|couldn't bind", re.IGNORECASE)


class ServerRig(rig.Rig):
    def __init__(self, launcher: Launcher, sides: Mapping[Role, Side], machine: Machine) -> None:
        super().__init__(launcher, sides, machine)
        self._unstartable: dict[tuple[Role, str], TrialError] = {}  # by launch: each case need not find out

    def add_block(self, record: CaseRecord) -> None:
        if record.case.server:
            self.add_shared_block([record])
        else:
            super().add_block(record)

    def add_shared_block(self, records: Sequence[CaseRecord]) -> None:
        """For cases with one `server_key`. A voided start is repeated alone, as each may take minutes."""
        block = ServerBlock(records)
        for record in records:
            self._skip_if_unfit(record)
        # Each order is used on both sides, so that what one case does to the next cancels.
        orders = [self._chance.sample(records, len(records)) for _ in range(PROCESSES_PER_BLOCK)]
        slots = [(role, number) for role in records[0].sides for number in range(PROCESSES_PER_BLOCK)]
        for slot in balanced_order(slots, self._chance):
            waiting = deque(record for record in orders[slot[1]] if block.wants(record, slot[0]))
            while waiting:
                try:
                    self._serve(waiting, slot, block)
                except VoidedError as void:
                    if not self._may_repeat(block, waiting[0], void):
                        return
        block.finish()

    def try_server(self, case: Case, role: Role) -> None:
        """Raises TrialError if the case cannot run on that side, or VoidedError."""
        with self._server_start(case, (role, 0)) as start, suppress(UncountedError):
            start.prepare(case)
            start.start()
            start.measure()
            start.release()

    def _skip_if_unfit(self, record: CaseRecord) -> None:
        """Asked of the driver, since the interpreter of a project in C++ has no torch."""
        case, cards = record.case, self._machine.cards_for(1)
        assert case.server is not None
        needs = Needs(case.gpus, case.server.capability, case.server.memory_gb)
        if case.gpus and (
            unmet := needs.unmet_by(len(self._machine.gpus), lambda: cards.first if cards else Card())
        ):
            for role in record.running:
                record.sides[role].end("skipped", unmet)

    def _may_repeat(self, block: ServerBlock, record: CaseRecord, void: VoidedError) -> bool:
        block.voided += 1
        record.notes.append(f"trials were voided, as {void}")
        if block.voided < rig.VOIDED_ATTEMPTS:
            time.sleep(rig.VOIDED_PAUSE)
            return True
        for each in block.records:
            each.exhausted = True
            each.end_unmeasured(f"voided {block.voided} times: {void}")
        return False

    def _serve(self, waiting: deque[CaseRecord], slot: Slot, block: ServerBlock) -> None:
        """Takes cases from the front for as long as one server lasts. The rest are left for a new one."""
        start = None
        try:
            with self._server_start(waiting[0].case, slot) as start:
                while waiting and self._take_trial(start, waiting[0], slot[0], block):
                    waiting.popleft()
        except TrialError as error:
            if not self._earns_second_try(waiting[0], slot, block, start, error):
                self._give_up(waiting[0], block, start, error)
                waiting.popleft()  # not sooner: a lack of memory may turn out to be a stranger's doing

    def _take_trial(self, start: ServerStart, record: CaseRecord, role: Role, block: ServerBlock) -> bool:
        """False if, with this side's code, the case needs another server than the one that is running."""
        try:
            launch = start.prepare(record.case).launch
            if start.launch is None:
                if error := self._unstartable.get((role, launch)):
                    raise error
                start.start()
            trial = self._trial_on(start, record) if start.launch == launch else None
        except UncountedError as error:
            start.release()
            record.sides[role].end("unavailable", str(error))
            return True
        except TrialError as error:
            if error.cause != "skip":
                raise
            self._end_side(record, error)
            return True
        start.release()
        if trial:
            block.add(record, role, trial)
        return trial is not None

    def _earns_second_try(
        self, record: CaseRecord, slot: Slot, block: ServerBlock, start: ServerStart | None, error: TrialError
    ) -> bool:
        """If it has run before, or the fault may be an earlier case's or the port's."""
        role = slot[0]
        if (record, slot) in block.retried or error in self._unstartable.values():
            return False
        followed_others = start is not None and start.cases_begun > 1
        lost_its_port = bool(_PORT_TAKEN.search(error.reason))
        if not (block.has_run(record, role) or followed_others or lost_its_port):
            return False
        block.retried.add((record, slot))
        record.notes.append(f"a server was started again, after the {role} had this: {error.reason}")
        if role == "head" and not lost_its_port:
            record.passing_failure = error.reason
        return True

    def _give_up(
        self, record: CaseRecord, block: ServerBlock, start: ServerStart | None, error: TrialError
    ) -> None:
        has_run = block.has_run(record, error.role)
        self._end_side(record, error)
        if has_run and error.role == "base" and "head" in record.running:  # the case is not new
            record.sides["base"].end("unavailable", f"the base ran, then failed: {error.reason}")
        if start and start.attempted_launch and start.launch is None:
            self._unstartable[error.role, start.attempted_launch] = error

    def _trial_on(self, start: ServerStart, record: CaseRecord) -> ServedTrial:
        return start.measure()

    def _new_start(self, case: Case, slot: Slot, worker: Worker) -> ServerStart:
        return ServerStart(worker, self._side_in(slot), self._machine, lambda: self._watch(case))

    @contextmanager
    def _server_start(self, case: Case, slot: Slot) -> Iterator[ServerStart]:
        with self._group(case, [slot], shared=False) as group:
            try:
                with closing(self._new_start(case, slot, group.workers[slot])) as start:
                    yield start
            except Exception:
                self._launcher.stop(group.workers.values())
                raise
