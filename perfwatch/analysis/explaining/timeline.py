"""Shares the time of a call out among its parts, so that each moment is counted once."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import accumulate
from operator import attrgetter

from perfwatch.analysis.explaining.events import Call, Shape, Span, Work
from perfwatch.analysis.explaining.idling import Wait, idle_times, is_launch, waits_in
from perfwatch.analysis.explaining.names import fit_to_store, folded, is_collective, without_hashes
from perfwatch.model.explanation import PartKind

PartKey = tuple[PartKind, str]
Variant = tuple[str, Shape]  # a kernel's full name and launch shape

IDLE: dict[PartKind, PartKey] = {
    "launch": ("launch", "GPU idle: launch overhead"),
    "synchronisation": ("synchronisation", "GPU idle: after synchronising"),
    "transfer": ("transfer", "GPU idle: around blocking copies"),
    "gap": ("gap", "GPU idle: between queued kernels"),
    "host": ("host", "GPU idle: host busy elsewhere"),
}
BETWEEN_OPERATORS: PartKey = "host", "Python, and other threads"
SLOWEST_SHARE_DROPPED = 0.25  # of a process's calls, as in timing

Tally = defaultdict[PartKey, float]


@dataclass
class Profile:
    """Of one process, for one call."""

    seconds: Tally = field(default_factory=lambda: defaultdict(float))
    counts: Tally = field(default_factory=lambda: defaultdict(float))
    copied_bytes: Tally = field(default_factory=lambda: defaultdict(float))
    range_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    range_counts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # Seconds, in the order of their first launches.
    variants: defaultdict[Variant, float] = field(default_factory=lambda: defaultdict(float))
    # Counts, by kind and by what the host called, such as "aten::item".
    waits: Tally = field(default_factory=lambda: defaultdict(float))
    graph_launches: float = 0
    lost_launches: float = 0  # of which the profiler recorded no kernel

    @property
    def whole(self) -> float:
        return sum(self.seconds.values())

    @property
    def busy(self) -> float:
        return sum(spent for (kind, _), spent in self.seconds.items() if kind not in IDLE)


def key_of_kernel(full_name: str) -> PartKey:
    name = folded(full_name)
    return "collective" if is_collective(name) else "kernel", name


def _key_of_copy(name: str) -> PartKey:
    """Within a graph, the profiler does not know which memory a memset is of."""
    return "copy", "Memset" if name.startswith("Memset") else fit_to_store(name)


def profile_of(calls: Sequence[Call], on_gpu: bool) -> Profile:
    profiles = sorted(map(_on_gpu if on_gpu else _on_cpu, calls), key=attrgetter("whole"))
    return mean_of(profiles[: len(profiles) - int(len(profiles) * SLOWEST_SHARE_DROPPED)])


def mean_of(profiles: Sequence[Profile]) -> Profile:
    mean = Profile()
    for name in (each.name for each in fields(Profile)):
        values = [getattr(profile, name) for profile in profiles]
        if isinstance(tally := getattr(mean, name), dict):
            for key in dict.fromkeys(key for value in values for key in value):
                tally[key] = sum(value.get(key, 0) for value in values) / len(values)
        else:
            setattr(mean, name, sum(values) / len(values))
    return mean


def _on_gpu(call: Call) -> Profile:
    profile, waits = Profile(), waits_in(call)
    shares = _shares_of_busy_time(call.work)
    for work, seconds in zip(call.work, shares, strict=True):
        key = key_of_kernel(work.name) if work.shape else _key_of_copy(work.name)
        profile.seconds[key] += seconds
        profile.counts[key] += 1
        if work.shape:
            profile.variants[work.name, work.shape] += seconds
        else:
            profile.copied_bytes[key] += work.copied_bytes
    for kind, seconds in idle_times(call, waits):
        profile.seconds[IDLE[kind]] += seconds
    for kind, caller in _callers(waits, call.operators):
        profile.counts[IDLE[kind]] += 1
        profile.waits[kind, fit_to_store(caller)] += 1

    # By correlation, since a launch may be recorded in the runtime and again in the driver.
    launches = {span.correlation: span.name for span in call.api_calls if is_launch(span)}
    profile.counts[IDLE["launch"]] = len(launches)
    profile.graph_launches = sum("Graph" in name for name in launches.values())
    profile.lost_launches = len(launches.keys() - {work.correlation for work in call.work})
    _add_launched_ranges(profile, call, shares)
    return profile


def _shares_of_busy_time(work: Sequence[Work]) -> list[float]:
    """Work that runs side by side, on several streams, shares that time equally."""
    edges = sorted(
        (moment, is_end, at) for at, each in enumerate(work) for is_end, moment in enumerate(each[1:3])
    )
    shares = [0.0] * len(work)
    running, previous, share_so_far = 0, 0.0, 0.0
    for moment, is_end, at in edges:
        share_so_far += (moment - previous) / running if running else 0
        shares[at] = share_so_far - shares[at] if is_end else share_so_far
        running, previous = running + (-1 if is_end else 1), moment
    return shares


def _callers(waits: Sequence[Wait], operators: Sequence[Span]) -> Iterator[tuple[PartKind, str]]:
    """The outermost operator around each wait, or else CUDA's function. An operator counts once."""
    outermost: dict[object, list[Span]] = defaultdict(list)
    for span in operators:
        if not (earlier := outermost[span.thread]) or span.start >= earlier[-1].end:
            earlier.append(span)
    previous = None
    for span, kind in waits:
        candidates = outermost[span.thread]
        at = bisect_right(candidates, span.start, key=attrgetter("start")) - 1
        caller = candidates[at] if at >= 0 and span.start < candidates[at].end else span
        if caller != previous:
            yield kind, caller.name
        previous = caller


def _add_launched_ranges(profile: Profile, call: Call, shares: Sequence[float]) -> None:
    """The GPU runs behind the host, so a range owns the work that it launched, whenever that ran."""
    queued: defaultdict[int | None, float] = defaultdict(float)
    for work, seconds in zip(call.work, shares, strict=True):
        queued[work.correlation] += seconds
    by_thread: dict[object, list[Span]] = defaultdict(list)
    for span in call.api_calls:
        by_thread[span.thread].append(span)
    sums = {
        thread: [0, *accumulate(queued.pop(span.correlation, 0) for span in spans)]
        for thread, spans in by_thread.items()
    }
    for span in call.ranges:
        launches = by_thread[span.thread]
        first, last = (bisect_left(launches, moment, key=attrgetter("start")) for moment in span[1:3])
        _add_range(profile, span, sums[span.thread][last] - sums[span.thread][first] if launches else 0)


def _add_range(profile: Profile, span: Span, seconds: float) -> None:
    name = without_hashes(span.name)
    profile.range_seconds[name] += seconds
    profile.range_counts[name] += 1


def _on_cpu(call: Call) -> Profile:
    """Each operator's own time, without that of the operators which it called."""
    profile = Profile()
    profile.seconds[BETWEEN_OPERATORS] = call.end - call.start
    open_spans: list[tuple[float, PartKey]] = [(call.end, BETWEEN_OPERATORS)]
    for span in (each for each in call.operators if each.thread == call.thread):
        while len(open_spans) > 1 and span.start >= open_spans[-1][0]:
            open_spans.pop()
        parent_end, parent = open_spans[-1]
        key: PartKey = "collective" if is_collective(span.name) else "operator", without_hashes(span.name)
        end = min(span.end, parent_end)
        profile.seconds[parent] -= end - span.start
        profile.seconds[key] += end - span.start
        profile.counts[key] += 1
        open_spans.append((end, key))
    for span in call.ranges:
        _add_range(profile, span, span.end - span.start)
    return profile
