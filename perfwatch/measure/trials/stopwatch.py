"""Stands between the scheduler and a rig, and notes how long each case takes."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

from perfwatch.measure.cases import Case
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.measure.trials.schedule import BlockSource
from perfwatch.model.run import Duration


@dataclass
class _Spent:
    planning: float = 0
    trials: float = 0
    server_starts: float = 0


class Stopwatch:
    def __init__(self, source: BlockSource, machine: Machine) -> None:
        self._source, self._machine = source, machine
        self._spent: dict[CaseRecord, _Spent] = defaultdict(_Spent)

    def shares_processes(self, case: Case) -> bool:
        return self._source.shares_processes(case)

    def next_block(self) -> None:
        self._source.next_block()

    def add_block(self, record: CaseRecord) -> None:
        with self._timing([record]):
            self._source.add_block(record)

    def add_shared_block(self, records: Sequence[CaseRecord]) -> None:
        with self._timing(records):
            self._source.add_shared_block(records)

    def durations(self) -> list[Duration]:
        """Of the cases that ran or were skipped. How soon one failed says nothing of the next time."""
        return [
            self._duration(record, spent)
            for record, spent in self._spent.items()
            if {side.status for side in record.sides.values()} in ({"ok"}, {"skipped"})
        ]

    @contextmanager
    def _timing(self, records: Sequence[CaseRecord]) -> Iterator[None]:
        """Cases that share a server get equal parts of the time in which it served."""
        started, earlier = time.monotonic(), list(map(_server_starts, records))
        yield
        starts = max(
            0, *(_server_starts(each) - before for each, before in zip(records, earlier, strict=True))
        )
        share = max(0, time.monotonic() - started - starts) / len(records)
        for record in records:
            spent = self._spent[record]
            spent.planning += record.planning_seconds
            spent.trials += max(0, share - record.planning_seconds)
            spent.server_starts += starts

    def _duration(self, record: CaseRecord, spent: _Spent) -> Duration:
        processes = sum(len(side.trials) for side in record.sides.values())
        once = spent.planning if processes else spent.planning + spent.trials
        return Duration(
            benchmark=record.case.benchmark,
            params=record.case.params,
            gpus=self._machine.count_for(record.case.gpus),
            once=round(once / len(record.sides), 3),
            each=round(processes and spent.trials / processes, 3),
            server_start=round(processes and spent.server_starts / processes, 3),
        )


def _server_starts(record: CaseRecord) -> float:
    trials = (trial for side in record.sides.values() for trial in side.trials if record.case.server)
    readings = (each for trial in trials for each in trial.readings.items())
    return sum(fmean(samples.ravel()) for metric, samples in readings if metric.name == "startup_time")
