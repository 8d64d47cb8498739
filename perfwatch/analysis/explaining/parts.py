"""Sets the profiles of two sides against each other: the parts, and which of them moved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TypeVar

from perfwatch.analysis.difference import Block, as_samples
from perfwatch.analysis.explaining.names import uses_tensor_cores
from perfwatch.analysis.explaining.timeline import IDLE, PartKey, Profile, Variant, key_of_kernel
from perfwatch.analysis.verdicts import Evidence, Limits, judge
from perfwatch.model.explanation import MOST_PARTS, MOST_RANGES, KernelFacts, Pair, Part, Range
from perfwatch.model.fields import storable

Key = TypeVar("Key")
Profiles = tuple[Sequence[Profile], Sequence[Profile]]  # the base's and the head's, of one block

SMALLEST_MOVE = 0.002  # of the base's call
FALSE_MOVES = 0.005  # the chance allowed that any part of unchanged code is said to have moved
FEWEST_LISTED = 8
SMALLEST_OPERATOR_LISTED = 0.03  # of the largest change


def without_overhead(profile: Profile, seconds: float) -> Profile:
    """The profiler slows the host, and hardly the GPU. So idle time is cut to what an unprofiled call leaves.

    It is never stretched: time that the profile lacks stays unexplained.
    """
    idle = {key: spent for key, spent in profile.seconds.items() if key[0] in IDLE}
    total = sum(idle.values())
    kept = min(1, max(0, 1 - (profile.whole - seconds) / total)) if total > 0 else 1
    scaled = {key: spent * kept for key, spent in idle.items()}
    return replace(profile, seconds=defaultdict(float, profile.seconds | scaled))


def pairs_of(base: Mapping[Key, float], head: Mapping[Key, float]) -> dict[Key, Pair]:
    return {
        key: Pair(base=max(0, base.get(key, 0)), head=max(0, head.get(key, 0)))
        for key in dict.fromkeys([*base, *head])
    }


def parts_of(base: Profile, head: Profile, moved: Iterable[PartKey]) -> list[Part]:
    """The largest change first."""
    counts, moved = pairs_of(base.counts, head.counts), set(moved)
    parts = [
        Part(kind=key[0], name=key[1], seconds=seconds, count=counts.get(key), moved=key in moved)
        for key, seconds in pairs_of(base.seconds, head.seconds).items()
        if seconds.base or seconds.head
    ]
    return sorted(parts, key=lambda part: -abs(part.seconds.difference))


def moved_parts(blocks: Sequence[Profiles], base_seconds: float) -> set[PartKey]:
    """Those whose time differs by more than it does between processes, or whose count surely differs."""
    sides = [[profile for block in blocks for profile in block[side]] for side in (0, 1)]
    floor = SMALLEST_MOVE * base_seconds
    keys = {key for side in sides for each in side for key, spent in each.seconds.items() if spent > floor}

    def as_whole_calls(block: Profiles, key: PartKey) -> Block:
        """As if nothing else varied, which gives a part that one side lacks a ratio too."""
        base, head = (
            as_samples([base_seconds + each.seconds.get(key, 0) for each in side]) for side in block
        )
        return base, head

    def is_recounted(key: PartKey) -> bool:
        base, head = ({each.counts.get(key, 0) for each in side} for side in sides)
        before, after = (fmean(each.seconds.get(key, 0) for each in side) for side in sides)
        is_steady = len(base) == len(head) == 1
        return is_steady and (head.pop() - base.pop()) * (after - before) > 0 and abs(after - before) > floor

    limits = Limits(threshold=SMALLEST_MOVE)
    evidence = {key: Evidence([as_whole_calls(block, key) for block in blocks], limits) for key in keys}
    judged = judge(evidence, FALSE_MOVES)
    return {key for key in keys if judged[key].verdict.is_change or is_recounted(key)}


def listed(parts: Sequence[Part]) -> tuple[list[Part], float]:
    """Those that moved, came or went, and the longest of the others; and the change of the rest."""
    largest = max((abs(part.seconds.difference) for part in parts), default=0)

    def is_news(part: Part) -> bool:
        if part.kind == "operator":  # any edit shuffles a dozen views about
            return part.moved and abs(part.seconds.difference) >= SMALLEST_OPERATOR_LISTED * largest
        return part.moved or (part.kind not in IDLE and (part.appeared or part.vanished))

    by_interest = sorted(
        parts, key=lambda part: (not is_news(part), -max(part.seconds.base, part.seconds.head))
    )
    count = min(MOST_PARTS, max(FEWEST_LISTED, sum(map(is_news, parts)) + FEWEST_LISTED // 2))
    shown = sorted(by_interest[:count], key=lambda part: -abs(part.seconds.difference))
    return shown, sum(part.seconds.difference for part in by_interest[count:])


def ranges_of(base: Profile, head: Profile) -> list[Range]:
    counts = pairs_of(base.range_counts, head.range_counts)
    ranges = [
        Range(name=name, seconds=seconds, count=counts[name])
        for name, seconds in pairs_of(base.range_seconds, head.range_seconds).items()
    ]
    return sorted(ranges, key=lambda each: -abs(each.seconds.difference))[:MOST_RANGES]


def facts_of(profile: Profile, other: Profile) -> dict[str, KernelFacts]:
    """For each kernel, the variant whose time differs most from what it took in the other profile."""
    counterparts = _counterparts(profile, other)

    def difference(variant: Variant) -> float:
        return abs(profile.variants[variant] - other.variants.get(counterparts.get(variant, variant), 0))

    ordered = sorted(profile.variants, key=difference)
    chosen = {key_of_kernel(name)[1]: (name, shape) for name, shape in ordered}
    return {
        name: KernelFacts(
            full_name=storable(full_name), uses_tensor_cores=uses_tensor_cores(full_name), **shape._asdict()
        )
        for name, (full_name, shape) in chosen.items()
    }


def _counterparts(profile: Profile, other: Profile) -> dict[Variant, Variant]:
    """Another tile changes each of a kernel's shapes. The order of their first launches then pairs them."""

    def unshared(own: Profile, theirs: Profile) -> dict[PartKey, list[Variant]]:
        by_kernel: dict[PartKey, list[Variant]] = defaultdict(list)
        for variant in own.variants:
            if variant not in theirs.variants:
                by_kernel[key_of_kernel(variant[0])].append(variant)
        return by_kernel

    ours, theirs = unshared(profile, other), unshared(other, profile)
    alike = (kernel for kernel in ours if len(ours[kernel]) == len(theirs[kernel]))
    return dict(pair for kernel in alike for pair in zip(ours[kernel], theirs[kernel], strict=True))
