"""`perfwatch explain BASE.csv HEAD.csv`: compares two recordings that Nsight made elsewhere."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from perfwatch.analysis.explaining import parts
from perfwatch.analysis.explaining.clues import Clues
from perfwatch.analysis.explaining.diagnosis import diagnose
from perfwatch.analysis.explaining.events import Shape
from perfwatch.analysis.explaining.timeline import PartKey, Profile, key_of_kernel
from perfwatch.analysis.verdicts import Limits
from perfwatch.errors import InvalidError, describe_problems
from perfwatch.formats.catalogue import format_of
from perfwatch.formats.draft import Case
from perfwatch.formats.files import Folder
from perfwatch.formats.metrics import TIME
from perfwatch.formats.ncu_facts import detailed_launches, facts_of
from perfwatch.formats.source import Source
from perfwatch.formats.tools.ncu import Launch
from perfwatch.formats.tools.nsys import kernel_summaries
from perfwatch.model.explanation import MOST_KERNELS, CaseExplanation, Kernel, KernelFacts, Pair
from perfwatch.model.fields import LONGEST_NAME, storable
from perfwatch.report.numbers import percent

LIMITS = Limits()
TOOLS = {"nsys": "Nsight Systems", "ncu": "Nsight Compute"}
EXPORTS = {
    ".nsys-rep": "nsys stats --report cuda_gpu_kern_sum --format csv",
    ".ncu-rep": "ncu --csv --page raw --import",
}
CAVEATS = {
    "nsys": "The whole is a recording's kernel time, not a call's time: it lacks copies and idle time.",
    "ncu": "The whole is the time of the launches that were profiled, each alone, and not a call's time.",
}
NO_NOISE = (
    "One file a side says nothing about noise, so there is no verdict. A kernel is marked as moved if it "
    f"differs by {LIMITS.tolerance:.0%} of its own time and {LIMITS.threshold:.0%} of the whole."
)


class _Entry(NamedTuple):
    """One launch of a kernel, or a summary of many."""

    kernel: Case
    launches: float
    seconds_each: float
    details: Launch | None = None

    @property
    def shape(self) -> Shape:
        return Shape(self.kernel.params.get("grid"), self.kernel.params.get("block"))


@dataclass(frozen=True)
class _Recording:
    tool: str
    entries: Sequence[_Entry]

    def profile(self) -> Profile:
        profile = Profile()
        for entry in self.entries:
            name, seconds = entry.kernel.benchmark or "", entry.launches * entry.seconds_each
            profile.seconds[key_of_kernel(name)] += seconds
            profile.counts[key_of_kernel(name)] += entry.launches
            profile.variants[name, entry.shape] += seconds
        return profile

    def with_counters(self, facts: dict[str, KernelFacts]) -> dict[str, KernelFacts]:
        """Those of each variant's median launch."""
        launches = defaultdict(list)
        for entry in sorted(self.entries, key=lambda entry: entry.seconds_each):
            if entry.details:
                launches[storable(entry.kernel.benchmark or ""), entry.shape].append(entry.details)

        def completed(known: KernelFacts) -> KernelFacts:
            if not (alike := launches.get((known.full_name, Shape(known.grid, known.block)))):
                return known
            counted = facts_of(alike[len(alike) // 2])
            return counted.model_copy(update={"uses_tensor_cores": known.uses_tensor_cores})

        return {name: completed(known) for name, known in facts.items()}

    @property
    def cards(self) -> set[str]:
        return {card for entry in self.entries if entry.details and (card := entry.details.accelerator)}


def explain_files(base: Path, head: Path) -> CaseExplanation:
    """Of two kernel summaries from Nsight Systems, or two CSV files from Nsight Compute."""
    before, after = _read(base), _read(head)
    if before.tool != after.tool:
        raise InvalidError(
            f"{base} is from {TOOLS[before.tool]} and {head} from {TOOLS[after.tool]}. Their times cannot be "
            "compared, as Nsight Compute runs each kernel alone, by default at fixed clocks with cold caches"
        )
    try:
        return _explained(storable(f"{base} → {head}", LONGEST_NAME), before, after)
    except ValidationError as error:
        raise InvalidError(f"{base} or {head} is damaged: {describe_problems(error.errors())}") from None


def _read(path: Path) -> _Recording:
    try:
        if path.suffix in EXPORTS:
            raise InvalidError(f"perfwatch reads its CSV, which `{EXPORTS[path.suffix]} {path}` writes")
        source = Folder(path.parent).source(path)
        tool = format_of(source).name
        if tool not in TOOLS:
            raise InvalidError("it is neither Nsight Systems' kernel summary nor Nsight Compute's CSV")
        entries = list(_summarised(source) if tool == "nsys" else _profiled(source))
        if not entries:
            raise InvalidError("it lists no kernel")
    except (InvalidError, OSError) as error:
        raise InvalidError(f"{path}: {error.strerror if isinstance(error, OSError) else error}") from None
    return _Recording(tool, entries)


def _summarised(source: Source) -> Iterator[_Entry]:
    for summary in kernel_summaries(source):
        yield _entry(summary.case, summary.launches, summary.mean)


def _profiled(source: Source) -> Iterator[_Entry]:
    for launch in detailed_launches(source):
        if TIME not in launch.readings:
            raise InvalidError("it lacks kernels' durations; add gpu__time_duration.sum to --metrics")
        yield _entry(launch.case, launch.invocations, launch.readings[TIME])._replace(details=launch)


def _entry(kernel: Case, launches: float | None, seconds_each: float | None) -> _Entry:
    """Left out, a kernel would seem to have vanished."""
    if launches is None or seconds_each is None or min(launches, seconds_each) <= 0:
        name = storable(kernel.benchmark or "", 80)
        raise InvalidError(f"{name} has no duration or no launches; delete its rows from both files")
    return _Entry(kernel, launches, seconds_each)


def _explained(title: str, before: _Recording, after: _Recording) -> CaseExplanation:
    base, head = before.profile(), after.profile()
    seconds = Pair(base=base.whole, head=head.whole)
    change = seconds.difference / seconds.base
    every_part = parts.parts_of(base, head, _moved(base, head))
    base_facts = before.with_counters(parts.facts_of(base, head))
    head_facts = after.with_counters(parts.facts_of(head, base))
    kernels = {
        name: Kernel(name=name, base=base_facts.get(name), head=head_facts.get(name))
        for name in base_facts | head_facts
    }
    doubts = [*_other_lengths(base, head), *_other_cards(before, after)]
    is_slower = change > LIMITS.tolerance and not doubts
    listed, others = parts.listed(every_part)
    return CaseExplanation(
        benchmark=title,
        on_gpu=True,
        change=change,
        seconds=seconds,
        parts=listed,
        other_seconds=others,
        kernels=[kernels[part.name] for part in every_part if part.moved][:MOST_KERNELS],
        findings=diagnose(Clues(seconds, every_part, is_slower, kernels)),
        notes=[*map(storable, doubts), CAVEATS[before.tool], NO_NOISE],
    )


def _moved(base: Profile, head: Profile) -> list[PartKey]:
    return [
        key
        for key, seconds in parts.pairs_of(base.seconds, head.seconds).items()
        if abs(seconds.difference) > max(LIMITS.tolerance * seconds.base, LIMITS.threshold * base.whole)
    ]


def _other_lengths(base: Profile, head: Profile) -> Iterator[str]:
    shared = [key for key in base.counts if key in head.counts]
    for word, longer, shorter in (("more", head, base), ("less", base, head)):
        differing = sum(longer.counts[key] > shorter.counts[key] for key in shared)
        if differing > len(shared) / 2:
            at_base_counts = sum(head.seconds[key] / head.counts[key] * base.counts[key] for key in shared)
            change = at_base_counts / sum(base.seconds[key] for key in shared) - 1
            yield (
                f"The head launches {differing} of the {len(shared)} kernels that both sides have {word} "
                "often. The recordings may differ in length, so no cause is named. Launch for launch, those "
                f"kernels change by {percent(change)}."
            )


def _other_cards(before: _Recording, after: _Recording) -> Iterator[str]:
    if before.cards and after.cards and before.cards != after.cards:
        base, head = (", ".join(sorted(each.cards)) for each in (before, after))
        yield f"The base ran on {base} and the head on {head}, so no cause is named."
