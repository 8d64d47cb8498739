"""Turns the profiled trials of one case into its explanation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from statistics import median

from perfwatch.analysis.explaining import parts
from perfwatch.analysis.explaining.clues import Clues, added
from perfwatch.analysis.explaining.diagnosis import diagnose
from perfwatch.analysis.explaining.timeline import IDLE, Profile, mean_of
from perfwatch.analysis.verdicts import FALSE_ALARM_BOUND, Evidence, Judgement, judge
from perfwatch.caching import cached_property
from perfwatch.measure.cases import Case
from perfwatch.measure.profilers.rig import ProfiledTrial, TritonKernel
from perfwatch.measure.trials.records import CaseRecord, Trial
from perfwatch.model.explanation import (
    LATENCY_PATTERN,
    MOST_KERNELS,
    CaseExplanation,
    Kernel,
    KernelFacts,
    Latency,
    Pair,
    Part,
    Position,
)
from perfwatch.model.run import Role
from perfwatch.model.verdict import Verdict
from perfwatch.tracking.measuring.documents import storable_notes

ROLES: tuple[Role, Role] = "base", "head"
MOST_BLOCKS = 3
NOTED_OVERHEAD = 0.1
NOTED_MISMATCH = 0.5  # of the change
NOTED_LOSS = 0.01  # of the launches
# The driver reserves this much of each block's shared memory, and a profiler may count it.
RESERVED_SHARED_BYTES = 1024


def _profiled(trials: Sequence[Trial]) -> list[ProfiledTrial]:
    return [trial for trial in trials if isinstance(trial, ProfiledTrial)]


@dataclass(frozen=True)
class ProfiledCase:
    record: CaseRecord  # every trial of it has a profile

    @property
    def case(self) -> Case:
        return self.record.case

    @property
    def on_gpu(self) -> bool:
        return any(trials[0].prepared["uses_gpu"] for trials in self._trials)

    @property
    def is_cold(self) -> bool:
        return all(trials[0].prepared["method"] == "device-cold" for trials in self._trials)

    @property
    def timing(self) -> Judgement:
        return self._judgements["time"]

    @property
    def may_be_luck(self) -> bool:
        """A host's speed differs between processes far more than a GPU's, or than any count."""
        moved = [part for part in self._parts if part.moved]
        is_sure = any(part.kind == "kernel" or added(part) for part in moved)
        return len(self._blocks) == 1 and self._is_slower and not is_sure

    @cached_property
    def work(self) -> list[Position]:
        """The base's and the head's, if it is a kernel case that declares any."""
        works = []
        for trials, seconds in zip(self._trials, (self._seconds.base, self._seconds.head), strict=True):
            prepared = trials[0].prepared
            flops, moved_bytes = (prepared["amounts"].get(name, 0) for name in ("flops", "bytes"))
            if (
                self.case.style == "kernel"
                and prepared["link"] == "memory"
                and (flops or moved_bytes)
                and seconds
            ):
                works.append(
                    Position(
                        seconds=seconds, flops=flops, moved_bytes=moved_bytes, precision=prepared["precision"]
                    )
                )
        return works if len(works) == len(ROLES) else []

    @property
    def moved_kernels(self) -> list[Kernel]:
        """The few that are worth a closer look."""
        if self.timing.verdict is Verdict.UNCHANGED and not self._latency:
            return []
        moved = [part for part in self._parts if part.moved and part.kind == "kernel"]
        return [self._shown(part) for part in moved[:MOST_KERNELS]]

    def _shown(self, part: Part) -> Kernel:
        """Where a kernel only lost a shape, its other shapes are not what that one became."""
        kernel = self._kernels[part.name]
        has_other_shape = kernel.base and kernel.head and kernel.base.grid != kernel.head.grid
        has_lost_work = added(part) < 0 and part.seconds.difference < 0
        return kernel.model_copy(update={"head": None}) if has_other_shape and has_lost_work else kernel

    def explained(
        self,
        kernels: Sequence[Kernel],
        position: Position | None,
        notes: Sequence[str],
        commands: Sequence[str],
    ) -> CaseExplanation:
        """`kernels` are the moved ones, with whatever more was learnt of them."""
        (base, head), timing, (listed, others) = self._means, self.timing, parts.listed(self._parts)
        lines = [trials[0].inspection.waiting_lines for trials in self._trials]
        clues = Clues(
            seconds=self._seconds,
            parts=self._parts,
            is_slower=self._is_slower,
            kernels=self._kernels | {kernel.name: kernel for kernel in kernels},
            waits=parts.pairs_of(base.waits, head.waits),
            waiting_lines=parts.pairs_of(*lines),
            copied_bytes=parts.pairs_of(base.copied_bytes, head.copied_bytes),
            graph_launches=Pair(base=base.graph_launches, head=head.graph_launches),
            metrics=self._judgements,
            capped_clock_mhz=self._capped_clocks(),
            has_slower_requests=self._latency is not None,
            position=position,
        )
        return CaseExplanation(
            benchmark=self.case.benchmark,
            params=self.case.params,
            on_gpu=self.on_gpu,
            verdict=timing.verdict,
            change=timing.change,
            interval=timing.interval,
            seconds=self._seconds,
            latency=self._latency,
            parts=listed,
            other_seconds=others,
            unexplained_seconds=self._unexplained,
            ranges=parts.ranges_of(base, head),
            kernels=list(kernels),
            findings=diagnose(clues),
            commands=list(commands),
            notes=storable_notes([*notes, *self._caveats()], most=20),
        )

    @property
    def _is_slower(self) -> bool:
        """An inconclusive call may still hold a kernel that surely moved."""
        is_past_threshold = (self.timing.change or 0) > self.record.limits.threshold
        return is_past_threshold and self.timing.verdict is not Verdict.UNCHANGED

    @cached_property
    def _trials(self) -> list[list[ProfiledTrial]]:
        return [_profiled(self.record.sides[role].trials) for role in ROLES]

    @cached_property
    def _judgements(self) -> dict[str, Judgement]:
        record = self.record
        evidence = {
            metric.name: Evidence(blocks, record.limits, metric.better, gating=metric.name == "time")
            for metric in record.sides["head"].metrics
            if (blocks := record.paired_blocks(metric))
        }
        # Sides that are timed by different methods have no time in common.
        return {"time": Judgement(Verdict.INCONCLUSIVE)} | judge(evidence, FALSE_ALARM_BOUND / MOST_BLOCKS)

    @cached_property
    def _latency(self) -> Latency | None:
        regressed = [
            (each.change, Latency(metric=name, seconds=Pair(base=each.base, head=each.head)))
            for name, each in self._judgements.items()
            if re.fullmatch(LATENCY_PATTERN, name) and each.verdict is Verdict.REGRESSION and each.change
        ]
        return max(regressed, key=itemgetter(0))[1] if regressed else None

    @cached_property
    def _seconds(self) -> Pair:
        base, head = (median(trial.seconds for trial in trials) for trials in self._trials)
        return Pair(base=self.timing.base or base, head=self.timing.head or head)

    @cached_property
    def _blocks(self) -> list[parts.Profiles]:
        # Where the profiler lengthens the work itself, no room would be left for idle time on either side.
        # So both get the same allowance, which keeps the difference between them.
        excess = max(0, *(median(each.profile.busy - each.seconds for each in side) for side in self._trials))

        def profiles(block: Sequence[Trial]) -> list[Profile]:
            return [parts.without_overhead(each.profile, each.seconds + excess) for each in _profiled(block)]

        paired = zip(*(self.record.sides[role].blocks for role in ROLES), strict=True)
        return [(profiles(base), profiles(head)) for base, head in paired]

    @cached_property
    def _means(self) -> list[Profile]:
        return [mean_of([profile for block in self._blocks for profile in block[side]]) for side in (0, 1)]

    @cached_property
    def _parts(self) -> list[Part]:
        base, head = self._means
        return parts.parts_of(base, head, parts.moved_parts(self._blocks, self._seconds.base))

    @property
    def _unexplained(self) -> float:
        return self._seconds.difference - sum(part.seconds.difference for part in self._parts)

    @cached_property
    def _kernels(self) -> dict[str, Kernel]:
        base, head = (
            {
                name: with_compiled(facts, trials[0].inspection.triton_kernels)
                for name, facts in parts.facts_of(own, other).items()
            }
            for own, other, trials in zip(self._means, self._means[::-1], self._trials, strict=True)
        )
        return {name: Kernel(name=name, base=base.get(name), head=head.get(name)) for name in base | head}

    def _capped_clocks(self) -> Pair | None:
        base, head = ([each.telemetry.lowest_clock_mhz or 0 for each in trials] for trials in self._trials)
        is_capped = all("power cap" in trial.telemetry.throttle_reasons for trial in self._trials[1])
        return Pair(base=median(base), head=median(head)) if is_capped and max(head) < min(base) else None

    def _caveats(self) -> list[str]:
        notes = [f"{note[0].upper()}{note[1:]}." for note in self.record.notes]
        overheads = [
            median(trial.profile.whole / trial.seconds - 1 if trial.seconds else 0 for trial in trials)
            for trials in self._trials
        ]
        if (method := self._trials[1][0].prepared["method"]) in ("process_time", "thread_time"):
            notes.append(f"The call is timed by {method}, and its parts by the wall clock.")
        elif max(overheads) > NOTED_OVERHEAD:
            shortened = "Idle times are" if self.on_gpu else "The time between operators is"
            notes.append(
                f"Under the profiler a call took {overheads[0]:+z.0%} on the base and {overheads[1]:+z.0%} "
                f"on the head. {shortened} cut to make up for that."
            )
        if (
            self.timing.verdict.is_change
            and abs(self._unexplained / self._seconds.difference) > NOTED_MISMATCH
        ):
            notes.append(
                "The profile is far from the timing: the machine is busy, or the profiler disturbs it."
            )
        for role, mean in zip(ROLES, self._means, strict=True):
            if mean.lost_launches > NOTED_LOSS * (launches := mean.counts.get(IDLE["launch"], 0)):
                notes.append(
                    f"On the {role}, the profiler recorded no kernel for {mean.lost_launches:,.0f} of "
                    f"{launches:,.0f} launches. Their time is counted as idle."
                )
        return notes


def with_compiled(facts: KernelFacts, compiled: Sequence[TritonKernel]) -> KernelFacts:
    """Triton gives a kernel's configurations one name. Registers and shared memory tell which ran."""
    matching = [
        each
        for each in compiled
        if each.name == facts.full_name
        and facts.registers in (None, each.registers)
        and (
            facts.shared_bytes is None or 0 <= facts.shared_bytes - each.shared_bytes <= RESERVED_SHARED_BYTES
        )
    ]
    if not matching:
        return facts
    # Several that are alike so far may spill differently. The least is sure.
    return facts.model_copy(update=min(matching, key=lambda each: each.spills).model_dump(exclude={"name"}))
