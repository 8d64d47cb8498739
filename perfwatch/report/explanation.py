"""An explanation in words and cells, the same for the terminal, the dashboard and a pull request."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from perfwatch.model.explanation import (
    CaseExplanation,
    Cause,
    Counter,
    Diagnosis,
    Kernel,
    KernelFacts,
    Pair,
    Part,
    Position,
    Roofline,
)
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers

PART_COLUMNS = ("Part", "Base", "Head", "Change", "Of the change", "Count")
RANGE_COLUMNS = ("Range", "Base", "Head", "Change", "Count")
ROOFLINE_COLUMNS = ("Case", "Precision", "Base", "Head", "Of the roof", "Bound by")
ABOVE_THE_ROOF = "above the roof, which is a measuring error: check the declared flops and bytes"
CAUSES: dict[Cause, str] = {
    "compute_bound": "Compute-bound",
    "memory_bound": "Memory-bound",
    "launch_bound": "Launch-bound",
    "host_synchronisation": "Host synchronisation",
    "transfer": "Transfer",
    "batching": "Batching",
    "kv_cache": "KV-cache capacity",
    "collectives": "Collectives",
    "register_spills": "Register spills",
    "tensor_cores_unused": "Tensor Cores unused",
    "power_cap": "Power cap",
    "unfused": "Unfused",
    "host_work": "Host work",
    "slower_kernel": "More time in one place",
}
_COUNTERS: dict[Counter, str] = {
    "occupancy": "occupancy",
    "dram_throughput": "DRAM throughput",
    "sm_throughput": "SM throughput",
    "l2_hit_rate": "L2 hit rate",
    "tensor_core_use": "Tensor Core use",
    "bank_conflicts": "bank conflicts",
    "divergence": "divergence",
}
_FACTS: dict[str, Callable[[KernelFacts], object]] = {
    "grid": lambda facts: facts.grid,
    "block": lambda facts: facts.block,
    "registers": lambda facts: facts.registers,
    "spills": lambda facts: facts.spills,
    "shared memory": lambda facts: facts.shared_bytes and numbers.quantity(facts.shared_bytes, "B"),
    "Tensor Cores": lambda facts: {True: "yes", False: "no", None: None}[facts.uses_tensor_cores],
}


class Line(NamedTuple):
    cells: tuple[str, ...]
    stands_out: bool = False
    change: float = 0  # in seconds, of a line among the parts


def timing(case: CaseExplanation) -> str:
    """Such as "81.92 → 89.94 ms a call, +9.8% (+9.7 … +9.9%)"."""
    if case.seconds is None:
        return ""
    doubt = f" ({numbers.interval(case.interval)})" if case.interval else ""
    whole = "a call" if case.verdict else "of kernels"
    latency = (
        f"; {case.latency.metric.replace('_', ' ')} {_times(case.latency.seconds)}" if case.latency else ""
    )
    return f"{_times(case.seconds)} {whole}, {numbers.percent(case.change)}{doubt}{latency}"


def _times(seconds: Pair) -> str:
    factor, unit = numbers.scale_for("s", seconds.base, seconds.head)
    return f"{numbers.number(seconds.base / factor)} → {numbers.number(seconds.head / factor)} {unit}"


def conclusion(case: CaseExplanation) -> str:
    """One sentence: the top finding, or why there is none."""
    if case.unavailable:
        return f"Unavailable: {case.unavailable}"
    if case.findings:
        return headline(case.findings[0])
    if case.verdict is None:
        return "No clear cause." if (case.change or 0) > 0 else "The head's kernels took no longer."
    if case.verdict is Verdict.REGRESSION or case.latency:
        return "No clear cause."
    if case.verdict is Verdict.IMPROVEMENT:
        return "The head is faster, so there is no regression to explain."
    if case.verdict is Verdict.UNCHANGED:
        return "No change to explain."
    return "No sure change beyond the threshold, and no clear cause."


def headline(finding: Diagnosis) -> str:
    share = f" ({min(finding.share, 1):.0%} of the change)" if finding.share else ""
    return f"{CAUSES[finding.cause]}{share}: {finding.summary}"


def advice(finding: Diagnosis) -> tuple[str, str]:
    """What to try first, and whether to optimise or add GPUs."""
    answer = "Optimise" if finding.answer == "optimise" else "Add GPUs"
    return f"Try first: {finding.try_first}", f"{answer}: {finding.why_that_answer}"


def time_unit(case: CaseExplanation) -> tuple[float, str]:
    """The divisor and the unit of the times in a case's tables."""
    return numbers.scale_for("s", *((case.seconds.base, case.seconds.head) if case.seconds else ()))


def part_lines(case: CaseExplanation, most: int | None = None) -> list[Line]:
    """Under PART_COLUMNS. With `most`, the further parts join the others, so the changes still add up."""
    if case.seconds is None or case.unavailable:
        return []
    factor, whole = time_unit(case)[0], case.seconds.difference
    has_shares = whole != 0 and (case.verdict.is_change if case.verdict else bool(case.findings))

    def line(label: str, change: float, seconds: Pair | None = None, part: Part | None = None) -> Line:
        share = f"{change / whole:z.0%}".replace("-", "−") if has_shares else ""
        sides = _sides(seconds, factor) if seconds else ("", "")
        cells = label, *sides, _fixed(change / factor, "+"), share, _counts(part.count if part else None)
        return Line(cells, bool(part and part.moved), change)

    shown = case.parts[:most]
    others = case.other_seconds + sum(part.seconds.difference for part in case.parts[len(shown) :])
    return [
        *(line(_label(part), part.seconds.difference, part.seconds, part) for part in shown),
        *([line("other parts", others)] if others else []),
        line("unexplained", case.unexplained_seconds),
        line("the whole call" if case.verdict else "all kernels", whole, case.seconds),
    ]


def range_lines(case: CaseExplanation) -> list[Line]:
    """Under RANGE_COLUMNS."""
    factor = time_unit(case)[0]
    return [
        Line(
            (
                each.name,
                *_sides(each.seconds, factor),
                _fixed(each.seconds.difference / factor, "+"),
                _counts(each.count),
            )
        )
        for each in case.ranges
    ]


def kernel_lines(kernel: Kernel) -> Iterator[Line]:
    """A label, then the base's and the head's, for each fact that either side has."""
    sides = kernel.base, kernel.head

    def line(label: str, values: list[object]) -> Iterator[Line]:
        if any(value is not None for value in values):
            cells = [numbers.NOTHING if value is None else str(value) for value in values]
            yield Line((label, *cells), label in _FACTS and None not in values and cells[0] != cells[1])

    for label, read in _FACTS.items():
        yield from line(label, [facts and read(facts) for facts in sides])
    for counter, label in _COUNTERS.items():
        shares = [facts.counters.get(counter) if facts else None for facts in sides]
        yield from line(label, [None if share is None else f"{share:.0%}" for share in shares])
    stalls = [{s.reason: f"{s.share:.0%}" for s in facts.stalls} if facts else {} for facts in sides]
    for reason in stalls[1] | stalls[0]:  # the head's first
        yield from line(f"stall: {reason}", [top.get(reason) for top in stalls])


def roofline_lines(roofline: Roofline) -> Iterator[Line]:
    """Under ROOFLINE_COLUMNS. One that stands out is ABOVE_THE_ROOF."""
    for point in roofline.points:
        sides = point.base, point.head
        shares = [numbers.percent(side.share_of_roof, signed=False) for side in sides]
        cells = (
            point.case,
            _either(*(side.precision if side.flops else numbers.NOTHING for side in sides)),
            *map(_rate, sides),
            _either(*shares),
            _either(*(side.bound or numbers.NOTHING for side in sides)),
        )
        yield Line(cells, any(side.is_impossible for side in sides))


def ceilings(roofline: Roofline) -> Iterator[str]:
    """Such as "bf16: 989.0 TFLOP/s by the datasheet, 790.0 TFLOP/s measured"."""
    named = [("memory", "B/s", roofline.bytes_per_second)]
    named += [(precision, "FLOP/s", ceiling) for precision, ceiling in roofline.flops_per_second.items()]
    for name, unit, ceiling in named:
        known = {"by the datasheet": ceiling.datasheet, "measured": ceiling.measured}
        told = [f"{numbers.quantity(value, unit)} {source}" for source, value in known.items() if value]
        yield f"{name}: {', '.join(told) or 'unavailable'}"
    sides = (side for point in roofline.points for side in (point.base, point.head))
    if any((side.share_of_roof or 0) > 1 and not side.is_impossible for side in sides):
        yield "Over 100% is not always an error: a measured ceiling can be beaten, or data be in a cache."


def _rate(side: Position) -> str:
    if side.flops and side.bound != "memory":
        return numbers.quantity(side.flops / side.seconds, "FLOP/s")
    return numbers.quantity(side.moved_bytes / side.seconds, "B/s")


def _label(part: Part) -> str:
    is_named_by_code = part.kind in ("kernel", "operator", "copy", "collective")
    if is_named_by_code and (part.appeared or part.vanished):
        return f"{part.name} ({'new' if part.appeared else 'gone'})"
    return part.name


def _fixed(value: float, sign: str = "") -> str:
    """With the same decimals in each row, so that a column can be added up by eye."""
    return f"{value:{sign}z,.3f}".replace("-", "−")


def _sides(seconds: Pair, factor: float) -> tuple[str, str]:
    return _fixed(seconds.base / factor), _fixed(seconds.head / factor)


def _counts(count: Pair | None) -> str:
    return (
        _either(*(f"{value:,.1f}".removesuffix(".0") for value in (count.base, count.head))) if count else ""
    )


def _either(base: str, head: str) -> str:
    return base if base == head else f"{base} → {head}"
