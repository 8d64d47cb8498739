"""Takes the trials of processes that are alive together, turn by turn."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfwatch.analysis.energy import UnusableWindowError
from perfwatch.analysis.roofline import NoCeilingError
from perfwatch.bench.workers.channel import VALUE
from perfwatch.measure.cases import IMPORT_TIMEOUT, Case
from perfwatch.measure.hardware.gpu import NoCounterError
from perfwatch.measure.hardware.health import Watch
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.hardware.power import measure_energy
from perfwatch.measure.trials import metrics
from perfwatch.measure.trials.plan import WARM_UP_LIMIT, Plan, Scouted, Slot, balanced_order
from perfwatch.measure.trials.records import Trial
from perfwatch.measure.workers.processes import TrialError, Worker
from perfwatch.model.run import Role

Reply = dict[str, Any]


@dataclass
class Group:
    """Every method raises TrialError if measured code fails, and VoidedError if the machine does."""

    case: Case
    workers: Mapping[Slot, Worker]
    timeout: float
    prepared: dict[Slot, Reply] = field(default_factory=dict)
    released: dict[Slot, Reply] = field(default_factory=dict)
    unavailable: dict[metrics.Metric, str] = field(default_factory=dict)  # and why
    warm_at_once: Collection[Role] = ()  # sides whose first call, in set-up, is warm-up enough
    taking_turns: bool = False  # only one process runs at a time, so the others cannot be in its way

    def scout(self) -> Scouted:
        """Runs the case once in a group of one: compiles it, checks its output, and sizes it."""
        ((slot, worker),) = self.workers.items()
        prepared = self._prepare(copies=None, verify=True)[slot]
        if self.case.is_timed:
            pace = self._warm_up(worker, prepared, prepared["number"] or 1, 1, 0, WARM_UP_LIMIT)
        else:
            pace = worker.ask("sample", "while running", self.timeout, number=1, count=1)
        released = self.release()[slot]
        known = prepared | pace | released
        return Scouted(**{name: known[name] for name in Scouted.__dataclass_fields__ if name in known})

    def take_turns(
        self, plan: Plan, machine: Machine, watch: Watch, chance: random.Random
    ) -> dict[Slot, Trial]:
        """The case stays set up until `release`."""
        case, slots = self.case, list(self.workers)
        prepared = self._prepare(plan.copies, verify=False)
        self.taking_turns = True
        steady: dict[Slot, bool | None] = dict.fromkeys(slots)
        for slot in balanced_order(slots, chance) if case.is_timed else ():
            if slot[0] in self.warm_at_once:
                continue
            pace = self._warm_up(
                self.workers[slot],
                prepared[slot],
                plan.number,
                plan.count,
                plan.turn_seconds,
                plan.warm_up_limit,
            )
            steady[slot] = pace["steady"]
            watch.after_turn(self.workers[slot])

        for worker in self.workers.values():
            watch.before_turns(worker)
        samples: dict[Slot, dict[str, list[list[float]]]] = {slot: defaultdict(list) for slot in slots}
        for _ in range(plan.rounds):
            for slot in balanced_order(slots, chance):
                worker, timeout = self.workers[slot], self.timeout + plan.turn_seconds
                turn = worker.ask("sample", "while running", timeout, number=plan.number, count=plan.count)
                worker.uses_gpu |= turn["uses_gpu"]
                watch.after_turn(worker)
                for name, values in turn["samples"].items():
                    samples[slot][name].append(values)

        trials = {}
        for slot in balanced_order(slots, chance):
            worker, facts = self.workers[slot], prepared[slot]
            amounts = facts.get("amounts", {})
            readings = metrics.from_samples(case, samples[slot], amounts, facts["method"])
            self.unavailable |= metrics.lacking_values(case, readings)
            if case.energy:
                readings |= self._energy(worker, amounts, machine, watch, plan)
            if case.kind == "time" and (facts["uses_gpu"] or case.style == "end_to_end"):
                readings |= metrics.from_peak_memory(facts["peak_bytes"], facts["uses_gpu"])
            if case.style == "end_to_end" and facts["fragmentation"] is not None:
                readings |= metrics.from_fragmentation(facts["fragmentation"])
            if case.kind == "time" and machine.gpu and facts["uses_gpu"]:
                try:
                    readings |= metrics.from_roofline(machine.gpu.name, np.array(samples[slot][VALUE]), facts)
                except NoCeilingError as error:
                    self.unavailable[metrics.ROOFLINE] = str(error)
            _check_names_differ(worker, readings)
            trials[slot] = Trial(readings, watch.telemetry(worker, steady[slot]))
        self.taking_turns = False
        return trials

    def _prepare(self, copies: int | None, verify: bool) -> dict[Slot, Reply]:
        case = self.case
        self.ask_all("load", "while being imported", IMPORT_TIMEOUT, module=case.module)
        identity = {"module": case.module, "benchmark": case.benchmark, "params": case.params}
        doing = "in set-up or its first call"
        self.prepared = self.ask_all("prepare", doing, self.timeout, **identity, copies=copies, verify=verify)
        for slot, reply in self.prepared.items():
            self.workers[slot].uses_gpu |= reply["uses_gpu"]
        return self.prepared

    def _warm_up(
        self, worker: Worker, prepared: Reply, number: int, count: int, turn_seconds: float, limit: float
    ) -> Reply:
        allowed = self.timeout + max(limit, prepared["warm_up_seconds"]) + turn_seconds
        return worker.ask("warm_up", "while warming up", allowed, number=number, count=count, limit=limit)

    def release(self) -> dict[Slot, Reply]:
        self.released = self.ask_all("release", "in teardown", self.timeout)
        return self.released

    def ask_all(self, request: str, doing: str, timeout: float, **arguments: Any) -> dict[Slot, Reply]:
        """For untimed steps. The processes share the machine, so the time allowed grows with their number."""
        for worker in self.workers.values():
            worker.send(request, **arguments)
        return {
            slot: worker.receive(doing, timeout * len(self.workers)) for slot, worker in self.workers.items()
        }

    def _energy(
        self, worker: Worker, amounts: Mapping[str, float], machine: Machine, watch: Watch, plan: Plan
    ) -> metrics.Readings:
        metric = metrics.energy_metric(self.case)
        if (cards := machine.cards_for(self.case.gpus)) is None:
            self.unavailable[metric] = f"no GPU: {machine.why_no_gpu}"
        elif not worker.uses_gpu:
            self.unavailable[metric] = "the case does not use the GPU"
        elif metric not in self.unavailable:
            try:
                energy = measure_energy(cards, worker, watch, self.timeout + 2 * plan.turn_seconds)
                return metrics.from_energy(self.case, energy, amounts)
            except (NoCounterError, UnusableWindowError) as error:
                self.unavailable[metric] = str(error)
        return {}


def _check_names_differ(worker: Worker, readings: metrics.Readings) -> None:
    names = [metric.name for metric in readings]
    for name in names:
        if names.count(name) > 1:
            raise TrialError(
                worker.role, "exception", f"perfwatch measures {name!r} itself; rename your metric"
            )
