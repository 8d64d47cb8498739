"""Measures one block of a case: finds it processes, and deals with whatever goes wrong."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from perfwatch.bench.needs import Card, Needs
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import IMPORT_TIMEOUT, Case
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.hardware.health import VoidedError, Watch, describe_strangers
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.trials.group import Group
from perfwatch.measure.trials.plan import (
    MOST_TOGETHER,
    PROCESSES_PER_BLOCK,
    Plan,
    Scouted,
    Slot,
    balanced_order,
    make_plan,
)
from perfwatch.measure.trials.records import HEAD_CANNOT_RUN, CaseRecord, Trial
from perfwatch.measure.workers.launcher import Launcher
from perfwatch.measure.workers.processes import TrialError, Worker
from perfwatch.measure.wrapped.commands import CommandRecord
from perfwatch.measure.wrapped.execution import CommandTrial, Execution, unmet_needs
from perfwatch.model.fields import CaseKey
from perfwatch.model.run import Role

VOIDED_ATTEMPTS = 3
VOIDED_PAUSE = 2.0
SCOUT = -PROCESSES_PER_BLOCK  # a slot that no trial has
MOST_RETAINED_BYTES = 256 * 2**20  # a process that holds on to more is not given another case


class Rig:
    _wanted_together = MOST_TOGETHER

    def __init__(self, launcher: Launcher, sides: Mapping[Role, Side], machine: Machine) -> None:
        self._launcher, self._sides, self._machine = launcher, sides, machine
        self._config = sides["head" if "head" in sides else "base"].checkout.config
        self._chance = random.Random()
        self._plans: dict[CaseKey, Plan] = {}
        self._caches: dict[tuple[Role, str], Path | TrialError] = {}
        self._shared: dict[Slot, Worker] = {}
        self.saw_project_code = False

    @property
    def machine(self) -> Machine:
        return self._machine

    def shares_processes(self, case: Case) -> bool:
        """Starting CUDA is slow, so GPU cases take turns in one set of processes. The rest get their own."""
        wanted = self._config.share_processes
        if wanted is None:
            wanted = self._machine.gpu is not None
        # A process keeps the cards that it was started with.
        return wanted and case.style != "plain" and case.cache_key is None and case.gpus <= 1

    def next_block(self) -> None:
        """No process may appear in two blocks, or it would count as two observations."""
        self._stop_shared()
        self._launcher.renew_servers()

    def add_block(self, record: CaseRecord) -> None:
        """Gives each running side one more block of trials, or the reason why it has none."""
        for attempt in range(1, VOIDED_ATTEMPTS + 1):
            try:
                if isinstance(record, CommandRecord):
                    return self._add_executions(record)
                return self._add_block(record)
            except VoidedError as void:
                if attempt == VOIDED_ATTEMPTS:
                    record.exhausted = True
                    record.end_unmeasured(f"voided {attempt} times: {void}")
                record.notes.append(f"trials were voided, as {void}")
            time.sleep(0 if record.exhausted else VOIDED_PAUSE)
        return None

    def try_once(self, case: Case, role: Role) -> Scouted:
        """Raises TrialError if the case cannot run on that side."""
        shared = self.shares_processes(case)
        crowded = bool(self._shared)
        try:
            with self._group(case, [(role, SCOUT)], shared) as group:
                return group.scout()
        except TrialError as error:
            if not crowded or error.cause in ("skip", "timeout"):
                raise
        # An earlier case may have spoiled the process, or idle ones may hold the memory that this one needs.
        with self._group(case, [(role, SCOUT)], shared=False) as group:
            return group.scout()

    def execute(self, case: Case, slot: Slot) -> CommandTrial:
        """Runs a wrapped command once, with no other worker alive. Raises TrialError."""
        side = self._side_in(slot)
        if unmet := unmet_needs(case, self._machine):
            raise TrialError(side.role, "skip", unmet)
        with self._group(case, [slot], shared=False) as group:
            return Execution(case, group.workers[slot], side, self._watch(case), group.timeout).take()

    def _watch(self, case: Case) -> Watch:
        return Watch(self._machine.cards_for(case.gpus), self._launcher)

    def _add_executions(self, record: CommandRecord) -> None:
        """No execution is spent on scouting, and none is repeated because the other side failed."""
        if record.is_searched and not (record.parts or record.search.may_find_in(record.case)):
            record.exhausted = True
            return
        trials: dict[Role, list[Trial]] = {role: [] for role in record.running}
        for slot in balanced_order(self._slots(record), self._chance):
            role = slot[0]
            # Where there is nothing to compare, one execution tells whether a side runs, and its cases.
            if role not in record.running or (trials[role] and not record.is_worth_repeating):
                continue
            if trial := self._execute_or_end(record, slot, bool(trials[role] or record.sides[role].blocks)):
                trials[role].append(trial)
                record.take_note_of(trial, role)
        record.add_trials(trials)

    def _execute_or_end(self, record: CommandRecord, slot: Slot, has_run: bool) -> CommandTrial | None:
        """A side that has run gets a second try: a busy port must not undo what was measured."""
        role = slot[0]
        for is_last in (not has_run, True):
            try:
                return self.execute(record.case, slot)
            except TrialError as error:
                if is_last:
                    self._end_side(record, error)
                    if has_run and role == "base" and "head" in record.running:  # its cases are not new
                        record.sides[role].end("unavailable", f"the base ran, then failed: {error.reason}")
                    break
                record.notes.append(f"an execution was repeated, after the {role} had this: {error.reason}")
                if role == "head":
                    record.passing_failure = error.reason
        return None

    def _add_block(self, record: CaseRecord) -> None:
        case = record.case
        if case.key not in self._plans:
            started = time.monotonic()
            self._plan(record)
            record.planning_seconds = time.monotonic() - started
        if "head" not in record.running:
            record.end_unmeasured(HEAD_CANNOT_RUN)
            return
        # Should the head fail from here on, the base goes on alone, to show whether it fails too.
        while record.running:
            plan = self._plans[case.key]
            try:
                trials = self._take_trials(record, plan)
            except TrialError as error:
                if plan.together == 1:
                    self._end_side(record, error)
                    continue
                # It ran alone before, so processes may be fighting over memory, a port or a file.
                plan.together = 1
                record.notes.append(
                    f"processes ran one at a time, after the {error.role} had this: {error.reason}"
                )
            else:
                for role in record.running:
                    record.sides[role].blocks.append(
                        [trial for slot, trial in trials.items() if slot[0] == role]
                    )
                return

    def _plan(self, record: CaseRecord) -> None:
        scouted = []
        for role in record.running:
            try:
                scouted.append(self.try_once(record.case, role))
            except TrialError as error:
                self._end_side(record, error)
        if scouted:
            cards = self._machine.cards_for(record.case.gpus)
            free_gpu_bytes = cards.free_bytes() if cards else None
            self._plans[record.case.key] = make_plan(
                scouted, psutil.virtual_memory().available, free_gpu_bytes, self._wanted_together
            )

    def _end_side(self, record: CaseRecord, error: TrialError) -> None:
        cards = self._machine.cards_for(record.case.gpus)
        if cards and error.lacked_memory and (strangers := describe_strangers(cards, self._launcher)):
            raise VoidedError(strangers)
        record.sides[error.role].end("skipped" if error.cause == "skip" else "failed", error.reason)

    def _slots(self, record: CaseRecord) -> list[Slot]:
        return [(role, number) for role in record.running for number in range(PROCESSES_PER_BLOCK)]

    def _side_in(self, slot: Slot) -> Side:
        return self._sides[slot[0]]

    def _take_trials(self, record: CaseRecord, plan: Plan) -> dict[Slot, Trial]:
        case = record.case
        order = balanced_order(self._slots(record), self._chance)
        shared = self.shares_processes(case) and plan.together >= len(order)
        trials: dict[Slot, Trial] = {}
        for start in range(0, len(order), plan.together):
            with self._group(case, order[start : start + plan.together], shared) as group:
                try:
                    trials |= self._measure(group, plan, self._watch(case))
                except TrialError as error:
                    if error.role == "head" and group.taking_turns and not error.lacked_memory:
                        record.passing_failure = error.reason
                    raise
            record.unavailable |= group.unavailable
        return trials

    def _measure(self, group: Group, plan: Plan, watch: Watch) -> dict[Slot, Trial]:
        trials = group.take_turns(plan, self._machine, watch, self._chance)
        group.release()
        return trials

    @contextmanager
    def _group(self, case: Case, slots: Sequence[Slot], shared: bool) -> Iterator[Group]:
        if not shared:
            self._stop_shared()
        cards = self._held_cards(case, slots[0][0])
        files = {role: self._cache_folder(case, role, cards) for role, _ in slots}
        workers = {}
        for role, number in slots:
            if (role, number) in self._shared:
                workers[role, number] = self._shared.pop((role, number))
            else:
                side, preload = self._side_in((role, number)), case.kind != "peakmem"
                workers[role, number] = self._launcher.start(
                    side, number, preload=preload, files=files[role], cards=cards
                )
        group = Group(case, workers, case.timeout or self._config.timeout)
        try:
            yield group
        except (TrialError, VoidedError):
            self._launcher.stop(workers.values())
            raise
        for slot, report in group.released.items():
            self.saw_project_code |= report["saw_project_code"]
            if shared and report["retained_gpu_bytes"] <= MOST_RETAINED_BYTES:
                self._shared[slot] = workers.pop(slot)
        self._launcher.stop(workers.values())

    def _held_cards(self, case: Case, role: Role) -> Cards | None:
        """Raises TrialError if there are too few. A worker could not tell how many, since it sees one."""
        if (cards := self._machine.cards_for(case.gpus)) is None:
            return None
        if unmet := Needs(case.gpus).unmet_by(len(self._machine.gpus), Card):
            raise TrialError(role, "skip", unmet)
        if not self._machine.holds(cards):
            self._stop_shared()
            self._machine.hold(cards)
        elif not self._launcher.has_workers:
            self._machine.note_hidden_tenants(cards)
        return cards

    def _stop_shared(self) -> None:
        self._launcher.stop(self._shared.values())
        self._shared.clear()

    def _cache_folder(self, case: Case, role: Role, cards: Cards | None) -> Path | None:
        """Runs asv's setup_cache, once for each side."""
        if case.cache_key is None:
            return None
        key = role, case.cache_key
        if key not in self._caches:
            worker = self._launcher.start(self._sides[role], cards=cards)
            timeout = case.cache_timeout or case.timeout or self._config.timeout
            try:
                worker.ask("load", "while being imported", IMPORT_TIMEOUT, module=case.module)
                worker.ask(
                    "build_cache", "in setup_cache", timeout, module=case.module, benchmark=case.benchmark
                )
                self._caches[key] = worker.folder
            except TrialError as error:
                self._caches[key] = error
            self._launcher.stop([worker], keep_files=True)
        outcome = self._caches[key]
        if isinstance(outcome, TrialError):
            raise outcome
        return outcome
