"""Decides which cases get more processes, and when verdicts are looked at."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import Protocol

from perfwatch.analysis.verdicts import FALSE_ALARM_BOUND, Evidence, Judgement, judge
from perfwatch.measure.cases import Case
from perfwatch.measure.progress import Progress, Step, seconds_left, silent
from perfwatch.measure.trials.plan import PROCESSES_PER_BLOCK
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.model.verdict import Verdict

# Verdicts are looked at after these numbers of blocks and at no other time. The false alarms allowed are
# divided among the looks in advance, so looking again cannot add to them.
LOOKS = (1, 2, 4, 8)
FALSE_ALARMS_PER_LOOK = FALSE_ALARM_BOUND / len(LOOKS)
# Where a process lands in one of two modes, four against four separate cleanly once in 128 times,
# and no t test can tell. So a change is not settled until a second block has seen it.
BLOCKS_TO_CONFIRM = 2
INTERRUPTED = "interrupted before it was measured"
PAST_TIME_LIMIT = "the time limit was reached"


class BlockSource(Protocol):
    def shares_processes(self, case: Case) -> bool: ...

    def next_block(self) -> None: ...

    def add_block(self, record: CaseRecord) -> None: ...

    def add_shared_block(self, records: Sequence[CaseRecord]) -> None: ...


class Scheduler:
    """On Ctrl-C a method returns with `interrupted` set, and the records keep every finished block."""

    def __init__(
        self, source: BlockSource, progress: Progress = silent, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._source, self._progress, self._clock = source, progress, clock
        self._chance = random.Random()
        self._block_seconds: dict[CaseRecord, float] = {}
        self._limit_ends_at = math.inf
        self.interrupted = False
        self.out_of_time = False
        self.is_limit_sooner = False  # than the end of the budget

    def measure(self, records: Sequence[CaseRecord], blocks: int) -> None:
        """A fixed number of blocks for each case, with no verdicts."""
        try:
            self._first_block(records)
            for _ in range(1, blocks):
                self._further_block(records, deadline=None)
        except KeyboardInterrupt:
            self._interrupt(records)

    def compare_once(self, records: Sequence[CaseRecord], blocks: int) -> None:
        """A fixed number of blocks for each case, judged at the end."""
        self.measure(records, blocks)
        _look(records, records)

    def compare(self, records: Sequence[CaseRecord], budget: float, time_limit: float | None = None) -> None:
        """Every case gets one block. Undecided ones then get more, for up to `budget` seconds.

        After `time_limit` seconds nothing is begun but the block that confirms a change.
        """
        undecided, blocks = list(records), 1
        self._limit_ends_at = self._clock() + (time_limit or math.inf)
        try:
            self._first_block(records)
            deadline = self._clock() + budget
            self.is_limit_sooner = self._limit_ends_at < deadline
            for look in LOOKS:
                while blocks < look and not self.out_of_time:
                    self._further_block(undecided, deadline)
                    blocks += 1
                _look(records, undecided)
                undecided = [record for record in undecided if _is_undecided(record)]
                if not undecided or self.out_of_time:
                    break
        except KeyboardInterrupt:
            self._interrupt(records)
            _look(records, undecided)

    def _interrupt(self, records: Sequence[CaseRecord]) -> None:
        self.interrupted = True
        for record in records:
            record.end_unmeasured(INTERRUPTED)

    def _first_block(self, records: Sequence[CaseRecord]) -> None:
        started, order = self._clock(), self._in_order(records)
        if self._limit_ends_at < math.inf:
            order.sort(key=lambda record: record.rank)
        for done, batch in _batches(order):
            if done and self._clock() >= self._limit_ends_at:
                for record in batch:
                    record.leave_out(PAST_TIME_LIMIT)
                continue
            left = seconds_left(self._clock() - started, done, len(order))
            self._progress(Step(f"Measuring {_named(batch)}", done, len(order), left))
            self._add_block(batch)

    def _further_block(self, records: Sequence[CaseRecord], deadline: float | None) -> None:
        # A suspected change has first call on the time that is left.
        order = sorted(self._in_order(records), key=lambda record: not _is_flagged(record))
        added, batches = False, _batches(order)
        for position, (done, batch) in enumerate(batches):
            record = batch[0]  # a flagged one, if any is
            left = sum(self._block_seconds[waiting[0]] for _, waiting in batches[position:])
            if deadline is not None:
                left = min(deadline, self._limit_ends_at) - self._clock()
                may_overrun = any(map(awaits_confirmation, batch)) and self._clock() < deadline
                if self._block_seconds[record] > left and not may_overrun:
                    continue
            processes = (len(record.sides["head"].blocks) + 1) * PROCESSES_PER_BLOCK
            doing = f"Measuring {_named(batch)} again, to {processes} processes"
            self._progress(Step(doing, done, len(order), max(left, 0), at_most=deadline is not None))
            if not added:
                self._source.next_block()
            self._add_block(batch)
            added = True
        self.out_of_time = bool(order) and not added

    def _add_block(self, batch: Sequence[CaseRecord]) -> None:
        started = self._clock()
        if len(batch) > 1:
            self._source.add_shared_block(batch)
        else:
            self._source.add_block(batch[0])
        for record in batch:
            self._block_seconds[record] = self._clock() - started - record.planning_seconds
            record.planning_seconds = 0

    def _in_order(self, records: Sequence[CaseRecord]) -> list[CaseRecord]:
        """Cases that share processes can affect each other, so their order is shuffled."""
        ready = [record for record in records if "head" in record.running and not record.exhausted]
        sharing = [record for record in ready if self._source.shares_processes(record.case)]
        self._chance.shuffle(sharing)
        return [*sharing, *(record for record in ready if not self._source.shares_processes(record.case))]


def _batches(order: Sequence[CaseRecord]) -> list[tuple[int, list[CaseRecord]]]:
    """Cases that share a server join the first of them. With each batch, the number of cases before it."""
    batches: dict[Hashable, list[CaseRecord]] = defaultdict(list)
    for record in order:
        batches[record.case.server_key or record].append(record)
    return list(zip(accumulate(map(len, batches.values()), initial=0), batches.values(), strict=False))


def _named(batch: Sequence[CaseRecord]) -> str:
    return batch[0].case.name + (f" and {len(batch) - 1} more on its server" if len(batch) > 1 else "")


def _parts(records: Sequence[CaseRecord]) -> list[CaseRecord]:
    return [part for record in records for part in record.parts]


def _look(records: Sequence[CaseRecord], undecided: Sequence[CaseRecord]) -> None:
    """Decided cases keep their verdicts, but still count towards the correction."""
    records, undecided = _parts(records), _parts(undecided)
    evidence = {
        (record, metric): Evidence(blocks, record.limits, metric.better, metric.gating)
        for record in records
        for metric in record.sides["head"].metrics
        if (blocks := record.paired_blocks(metric))
    }
    for record in undecided:
        record.judgements.clear()
    reopened = set(undecided)
    for (record, metric), judgement in judge(evidence, FALSE_ALARMS_PER_LOOK).items():
        if record in reopened:
            record.judgements[metric] = judgement


def _gating(record: CaseRecord) -> list[Judgement]:
    return [judgement for metric, judgement in record.judgements.items() if metric.gating]


def _is_flagged(record: CaseRecord) -> bool:
    return any(judgement.verdict.is_change for part in record.parts for judgement in _gating(part))


def awaits_confirmation(record: CaseRecord) -> bool:
    return _is_flagged(record) and len(record.sides["head"].blocks) < BLOCKS_TO_CONFIRM


def _is_undecided(record: CaseRecord) -> bool:
    if record.exhausted:
        return False
    return awaits_confirmation(record) or any(
        judgement.verdict is Verdict.INCONCLUSIVE
        # Within the tolerance, but it may yet prove to be a small real change.
        or (judgement.verdict is Verdict.UNCHANGED and abs(judgement.change or 0) > part.limits.threshold)
        for part in record.parts
        for judgement in _gating(part)
    )
