"""`perfwatch explain`: times some cases on two revisions, profiles them, and says where the change lies."""

import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime

from perfwatch.analysis.roofline import ceilings_of, placed
from perfwatch.analysis.verdicts import Limits
from perfwatch.measure.builds.build import BuildError
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.measure.builds.sides import Checkout, check_out, check_out_suite
from perfwatch.measure.cases import Case, Selection
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.profilers import nsight
from perfwatch.measure.profilers.one_call import is_callable_once
from perfwatch.measure.profilers.servers import ServerProfilingRig
from perfwatch.measure.progress import Progress, Step, silent
from perfwatch.measure.repository import Revision
from perfwatch.measure.session import Session, open_session
from perfwatch.measure.trials.records import CaseRecord, SideRecord
from perfwatch.measure.workers.processes import TrialError
from perfwatch.model.explanation import (
    MOST_CASES,
    MOST_TRACE_BYTES,
    CaseExplanation,
    Explanation,
    ExplanationWithTraces,
    Position,
    Roofline,
    RooflinePoint,
    Trace,
)
from perfwatch.model.fields import LONGEST_TEXT, storable
from perfwatch.model.run import Role
from perfwatch.model.verdict import Verdict
from perfwatch.settings import Settings
from perfwatch.tracking.explanations.profiled import MOST_BLOCKS, ROLES, ProfiledCase
from perfwatch.tracking.measuring.caveats import SuiteError, no_cases_error, no_suite_error
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.documents import described, storable_notes

MORE_BLOCKS_WITHIN = 20  # seconds; an inconclusive case that has taken longer gets no more processes
COUNTERS_TIMEOUT = 300


def explain_revisions(
    base: Revision,
    head: Revision,
    choices: Choices,
    selection: Selection,
    settings: Settings,
    progress: Progress = silent,
    machine: Machine | None = None,
    *,
    suite: Revision | None = None,
    counters: bool = True,
) -> ExplanationWithTraces:
    """`suite` pins the benchmarks in place of the head's. `counters` allows Nsight Compute."""
    started_at, started = datetime.now(UTC), time.monotonic()
    suite = suite or head
    suite_config = choices.for_revision(suite)
    if not suite_config.suite_folder(suite):
        raise no_suite_error(suite, suite_config)
    machine = machine or Machine.detect(inherited_variables() | choices.for_revision(head).env)

    with ExitStack() as stack:
        checkouts: dict[Role, Checkout] = {}
        for role, revision in zip(ROLES, (base, head), strict=True):
            progress(Step(f"Checking out the {role}, {revision.short}"))
            try:
                checkouts[role] = stack.enter_context(
                    check_out(revision, choices.for_revision(revision), settings.cache_dir, progress=progress)
                )
            except BuildError as error:
                raise BuildError(f"on the {role}, {error}") from None
        source = stack.enter_context(
            check_out_suite(suite, suite_config, checkouts.values(), settings.cache_dir)
        )
        session = stack.enter_context(open_session(checkouts, source, machine, settings.lock_dir, progress))
        progress(Step("Importing the suite"))
        found = session.suite()
        cases = list(filter(selection.includes, found.cases))
        if not cases:
            raise no_cases_error(found, selection)
        if len(cases) > MOST_CASES:
            raise SuiteError(f"{len(cases):,} cases match; choose at most {MOST_CASES} with --bench")
        rig = ServerProfilingRig(session.launcher, session.sides, machine)
        given = choices.flags.model_dump(include={"build", "python"}, exclude_none=True)
        flags = [f"--{name}={value}" for name, value in given.items()]
        inquiry = _Inquiry(session, rig, suite, counters, flags, progress)
        limit_settings = choices.limit_settings(base)
        for done, case in enumerate(cases):
            progress(Step(f"Profiling {case.name}", done, len(cases)))
            inquiry.profile(case, choices.limits(case, limit_settings))
        roofline = inquiry.roofline()
        explained = [inquiry.explain(case, roofline) for case in cases]
        traces = inquiry.traces(cases)

    explanation = Explanation(
        id=uuid.uuid4().hex[:12],
        project=choices.project,
        created_at=started_at,
        base=described(base, base.commit()),
        head=described(head, head.commit()),
        testbed=machine.testbed.using(max(machine.count_for(case.gpus) or 1 for case in cases)),
        seconds=time.monotonic() - started,
        cases=explained,
        roofline=roofline,
        notes=storable_notes([*choices.notes, *inquiry.notes, *machine.notes]),
    )
    return ExplanationWithTraces(explanation=explanation, traces=traces)


@dataclass
class _Inquiry:
    session: Session
    rig: ServerProfilingRig
    suite: Revision
    counters: bool
    flags: Sequence[str]  # that a command must repeat to get the same sides
    progress: Progress
    notes: list[str] = field(default_factory=list)
    _outcomes: dict[str, ProfiledCase | str] = field(default_factory=dict)  # or why it has no profile

    def profile(self, case: Case, limits: Limits) -> None:
        if not (is_callable_once(case) or case.server):
            kind = "a wrapped command" if case.command else f"a {case.kind}_* benchmark"
            self._outcomes[case.name] = f"it is {kind}, and only time_* ones are profiled"
            return
        sides = {role: SideRecord() for role in ROLES}
        record = CaseRecord(case.model_copy(update={"energy": False}), sides, limits)
        started = time.monotonic()
        for _ in range(MOST_BLOCKS):
            self.rig.next_block()
            self.rig.add_block(record)
            ended = [f"on the {role}: {side.reason}" for role, side in sides.items() if side.status != "ok"]
            if problem := next(reversed(ended), None) or self.rig.problems.get(case.key):
                self._outcomes[case.name] = problem
                return
            self._outcomes[case.name] = profiled = ProfiledCase(record)
            has_time = time.monotonic() - started < MORE_BLOCKS_WITHIN
            if not (profiled.may_be_luck or (has_time and profiled.timing.verdict is Verdict.INCONCLUSIVE)):
                return

    def roofline(self) -> Roofline | None:
        kernels = [each for each in self._outcomes.values() if isinstance(each, ProfiledCase) and each.work]
        if not kernels:
            return None
        self.progress(Step("Measuring the ceilings"))
        works = [work for each in kernels for work in each.work]
        precisions = list(dict.fromkeys(work.precision for work in works if work.flops))
        try:
            measured = self.rig.measure_ceilings(kernels[0].case, precisions)
        except TrialError as error:
            measured = {}
            self.notes.append(f"The ceilings could not be measured: {error.reason}")
        gpu = self.session.machine.gpu
        memory, arithmetic = ceilings_of(gpu.name if gpu else None, precisions, measured)
        points = []
        for each in kernels:
            base, head = (
                placed(work, memory, arithmetic.get(work.precision), each.is_cold) for work in each.work
            )
            points.append(
                RooflinePoint(benchmark=each.case.benchmark, params=each.case.params, base=base, head=head)
            )
        return Roofline(bytes_per_second=memory, flops_per_second=arithmetic, points=points)

    def explain(self, case: Case, roofline: Roofline | None) -> CaseExplanation:
        profiled, sides = self._outcomes[case.name], self.session.sides
        if isinstance(profiled, str):
            return CaseExplanation(
                benchmark=case.benchmark, params=case.params, unavailable=storable(profiled)
            )
        kernels = profiled.moved_kernels
        notes: list[str] = []
        commands: list[str] = []
        if case.server:  # Nsight's tools are given one call of a benchmark, and a server has none
            return profiled.explained(kernels, None, notes, commands)
        if kernels and self.counters:
            self.progress(Step(f"Reading the counters of {case.name}"))
            scratch, cards = self.session.launcher.new_folder(), self.session.machine.cards_for(case.gpus)
            kernels, why_not = nsight.add_counters(sides, case, kernels, scratch, COUNTERS_TIMEOUT, cards)
            notes += filter(None, [why_not])
        for role, side in sides.items() if profiled.on_gpu else ():
            facts = [each for kernel in kernels if (each := getattr(kernel, role))]
            commands += nsight.deeper_commands(
                side.checkout.revision, self.suite, case, facts, role, self.flags
            )
        points = roofline.points if roofline else []
        position: Position | None = next((point.head for point in points if point.case == case.name), None)
        whole = [command for command in commands if len(command) <= LONGEST_TEXT]
        return profiled.explained(kernels, position, notes, whole)

    def traces(self, cases: Sequence[Case]) -> list[Trace]:
        """Both of a case or neither, for as many cases as fit."""
        kept: list[Trace] = []
        room = MOST_TRACE_BYTES
        for position, case in enumerate(cases):
            both = {} if isinstance(self._outcomes[case.name], str) else self.rig.traces[case.key]
            if (size := sum(map(len, both.values()))) > room:
                self.notes.append(
                    f"{case.name}: its traces were dropped, as an explanation holds "
                    f"{MOST_TRACE_BYTES // 2**20} MiB of them."
                )
                continue
            room -= size
            kept += [Trace(case=position, side=role, gzip=trace) for role, trace in both.items()]
        return kept
