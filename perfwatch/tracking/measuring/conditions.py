"""Notes on the machine that cases were measured on: its cards, and who else wanted its CPUs."""

import statistics
from collections.abc import Iterator, Sequence

from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.report.numbers import first_few

CASES_NAMED = 3
# For each kind of contention in a trial's telemetry: the share from which it is heavy, and what it means.
HEAVY_CONTENTION = {
    "cpu_wait": (0.10, "threads waited for a CPU for {:.0%} of their time"),
    "cpu_steal": (0.05, "the hypervisor took {:.0%} of the CPUs' time"),
    "cpu_throttled": (0.10, "the cgroup's CPU quota ran out in {:.0%} of its periods"),
}


def machine_notes(records: Sequence[CaseRecord], machine: Machine) -> list[str]:
    measured = [record for record in records if any(part.sides["head"].blocks for part in record.parts)]
    return [*machine.notes, *_several_cards(measured, machine), *_contention(measured)]


def _several_cards(records: Sequence[CaseRecord], machine: Machine) -> Iterator[str]:
    for gpus in sorted({record.case.gpus for record in records if record.case.gpus > 1}):
        if cards := machine.cards_for(gpus):
            names = [record.case.benchmark for record in records if record.case.gpus == gpus]
            watts = machine.idle_watts_of(cards)
            idle = f" Idle, they drew {watts:.0f} W." if watts else ""
            testbed = machine.testbed.using(gpus).label
            yield f"{_listed(names)}: measured on {testbed}, and energy and cost are for all {gpus}.{idle}"


def _contention(records: Sequence[CaseRecord]) -> Iterator[str]:
    for kind, (heavy, meaning) in HEAVY_CONTENTION.items():
        shares = {record.case.name: _typical(record, kind) for record in records}
        worst_first = sorted((name for name in shares if shares[name] >= heavy), key=lambda n: -shares[n])
        if worst_first:
            how = meaning.format(shares[worst_first[0]])
            yield f"{_listed(worst_first)}: the CPU was contended, which slows work on the host; {how}."


def _typical(record: CaseRecord, kind: str) -> float:
    """The median trial's, on the side that had it worse."""
    sides = (
        [getattr(trial.telemetry, kind) or 0 for trial in side.trials]
        for part in record.parts
        for side in part.sides.values()
    )
    return float(max((statistics.median(shares) for shares in sides if shares), default=0))


def _listed(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), CASES_NAMED)
