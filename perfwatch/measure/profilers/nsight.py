"""Nsight Compute's counters for the kernels that moved, and the commands for going deeper."""

import re
import shlex
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from perfwatch.bench.workers.once import POLL_SECONDS
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import Case
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.profilers.ncu_program import find_ncu, selecting
from perfwatch.measure.profilers.ncu_run import NcuRun, with_counters
from perfwatch.measure.profilers.one_call import WORKING_TREE_ARGUMENT, is_callable_once
from perfwatch.measure.repository import Revision
from perfwatch.model.explanation import Kernel, KernelFacts
from perfwatch.model.fields import storable
from perfwatch.model.run import Role

SET_UP_SHARE = 0.7  # of the time; after that, a side that is ready no longer waits for the other
REPORT_SECONDS = 2.0  # for ncu to write what it has, after its case was cut short
SHA_DIGITS = 12
NOT_INSTALLED = "Nsight Compute is not installed: there is no ncu on the PATH or in CUDA's folders."


def add_counters(
    sides: Mapping[Role, Side],
    case: Case,
    kernels: Sequence[Kernel],
    scratch: Path,
    timeout: float,
    cards: Cards | None = None,
) -> tuple[list[Kernel], str | None]:
    """The kernels with what ncu could add within `timeout` seconds, and why it could not add more.

    The caller holds the card's lock, and no worker is alive.
    """
    counting = _Counting(sides, case, cards, kernels, scratch, time.monotonic() + timeout)
    if is_callable_once(case):
        counting.count()
    return counting.kernels, counting.why_incomplete()


def deeper_commands(
    revision: Revision,
    suite: Revision,
    case: Case,
    kernels: Sequence[KernelFacts],
    name: str,
    flags: Sequence[str] = (),
) -> list[str]:
    """Shell lines that profile one side into files called `name`. `flags`, such as --python, go to `once`."""
    if not is_callable_once(case):
        return []
    code, benchmarks = (WORKING_TREE_ARGUMENT if r.dirty else r.sha[:SHA_DIGITS] for r in (revision, suite))
    once = ["perfwatch", "once", *([] if revision.dirty else [code]), "--bench", f"^{re.escape(case.name)}$"]
    once += [*([] if benchmarks == code else ["--suite", benchmarks]), *flags]
    record = ["nsys", "profile", "--trace=cuda,nvtx", "--cuda-graph-trace=node"]
    record += ["--capture-range=cudaProfilerApi", "--capture-range-end=stop"]
    record += ["--force-overwrite=true", f"--output={name}"]
    summarise = ["nsys", "stats", "--report=cuda_gpu_kern_sum", "--format=csv", "--force-export=true"]
    summarise += ["--force-overwrite=true", f"--output={name}", f"{name}.nsys-rep"]
    commands = [[*record, *once], summarise]
    if kernels:
        selection = selecting([facts.full_name for facts in kernels])
        commands.append(["ncu", "--set", "full", *selection, "--force-overwrite", "--export", name, *once])
    return list(map(shlex.join, commands))


class _Counting:
    def __init__(
        self,
        sides: Mapping[Role, Side],
        case: Case,
        cards: Cards | None,
        kernels: Sequence[Kernel],
        scratch: Path,
        deadline: float,
    ) -> None:
        self._sides, self._case, self._scratch, self._deadline = sides, case, scratch, deadline
        self._cards, self.kernels = cards, list(kernels)
        self._runs: dict[Role, NcuRun] = {}  # each side's latest
        self._problems: dict[Role, str] = {}

    def count(self) -> None:
        # The head goes first, as the rules read its counters.
        roles = [role for role in sorted(self._sides, reverse=True) if self._lacking(role)]
        self._attempt(roles)
        for role, run in list(self._runs.items()):
            # They may have fought over memory or a port.
            has_clashed = len(roles) > 1 and bool(run.failure or run.refusal) and not run.timed_out
            if has_clashed and self._lacking(role) and not self._is_refused():
                self._attempt([role])

    def why_incomplete(self) -> str | None:
        lacking = [role for role in self._sides if self._lacking(role)]
        reasons = dict.fromkeys(self._problems[role] for role in lacking if role in self._problems)
        if not reasons:
            return None
        has_some = any(facts and facts.counters for each in self.kernels for facts in (each.base, each.head))
        return storable(f"{'Some counters are missing' if has_some else 'No counters'}. {' '.join(reasons)}")

    def _lacking(self, role: Role) -> dict[int, KernelFacts]:
        """By their position among the kernels."""
        own = (kernel.base if role == "base" else kernel.head for kernel in self.kernels)
        return {position: facts for position, facts in enumerate(own) if facts and not facts.counters}

    def _is_refused(self) -> bool:
        return any((refusal := run.refusal) and refusal.is_lasting for run in self._runs.values())

    def _attempt(self, roles: Sequence[Role]) -> None:
        runs: dict[Role, NcuRun] = {}
        with ExitStack() as stack:
            for role in roles:
                if run := self._start(role):
                    stack.callback(run.call.close)
                    runs[role] = self._runs[role] = run
            self._take_turns(runs.values())
        for role, run in runs.items():
            run.read()
            self._take_counters(role, run)
            if not (run.timed_out and role in self._problems):  # the first try's cause tells more
                self._problems[role] = self._problem(role, run)

    def _start(self, role: Role) -> NcuRun | None:
        side = self._sides[role]
        ncu = find_ncu(side.checkout.variables)
        if ncu is None:
            self._problems[role] = NOT_INSTALLED
            return None
        if self._seconds_left() <= REPORT_SECONDS:
            self._problems.setdefault(role, f"On the {role}, no time was left for ncu.")
            return None
        selection = selecting([facts.full_name for facts in self._lacking(role).values()])
        try:
            return NcuRun(ncu, selection, side, self._case, self._cards, self._scratch)
        except OSError as error:
            self._problems[role] = f"ncu cannot be run: {error}."
            return None

    def _take_turns(self, runs: Collection[NcuRun]) -> None:
        """They set up together, which takes longest. Each is profiled while the other sleeps or has ended."""

        def are_set_up() -> bool:
            return all(run.call.is_ready or run.call.has_ended for run in runs)

        self._wait(are_set_up, SET_UP_SHARE * self._seconds_left())
        self._wait(lambda: are_set_up() or any(run.call.is_ready for run in runs), self._seconds_left())
        ready = [run for run in runs if run.call.is_ready]
        for late in (run for run in runs if run not in ready):
            late.timed_out = not late.call.has_ended
            late.call.close()
        for position, run in enumerate(ready):
            if not self._is_refused():
                self._profile(run, self._seconds_left() / (len(ready) - position) - REPORT_SECONDS)

    def _profile(self, run: NcuRun, seconds: float) -> None:
        run.call.let_go()
        self._wait(lambda: run.call.has_ended, seconds)
        if not run.call.has_ended and not self._is_refused():
            run.timed_out = True
            run.call.dismiss()
            run.call.wait(REPORT_SECONDS)
        run.call.close()

    def _wait(self, is_done: Callable[[], bool], seconds: float) -> None:
        end = time.monotonic() + seconds
        while not (is_done() or self._is_refused()) and time.monotonic() < end:
            time.sleep(POLL_SECONDS)

    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _take_counters(self, role: Role, run: NcuRun) -> None:
        for position, facts in self._lacking(role).items():
            completed = with_counters(facts, run.launches)
            self.kernels[position] = self.kernels[position].model_copy(update={role: completed})

    def _problem(self, role: Role, run: NcuRun) -> str:
        refusals = [refusal for each in self._runs.values() if (refusal := each.refusal)]
        if refusal := next((each for each in refusals if each.is_lasting), run.refusal):
            return refusal.why
        names = ", ".join(self.kernels[position].name for position in self._lacking(role))
        cause = run.failure or f"ncu saw no launch of {names} in the shape that was traced"
        return f"On the {role}, {cause.rstrip('.')}."
