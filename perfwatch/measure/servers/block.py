"""Gathers a block for the cases that share a server, and checks that both sides did the same work."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from perfwatch.measure.servers.calls import ServedTrial, ServerCall, Tally
from perfwatch.measure.trials.plan import Slot
from perfwatch.measure.trials.records import HEAD_CANNOT_RUN, CaseRecord, SideRecord, Trial
from perfwatch.model.run import Role

WORK_DONE = ("success_rate", "output_length")
BUSY_CLIENT = 0.5  # of a call's time; beyond it, replies begin to wait for one another
CLIENT_WAS_BUSY = "the client was busy reading for over half of a call, so times may be partly its own"
PROMPTS_DIFFER = "the sides counted the same prompts differently, so their work differs: see prompt_length"


class ServerBlock:
    def __init__(self, records: Sequence[CaseRecord]) -> None:
        self.records = records
        self.voided = 0
        self.retried: set[tuple[CaseRecord, Slot]] = set()
        self._trials: dict[tuple[CaseRecord, Role], list[Trial]] = defaultdict(list)

    def has_run(self, record: CaseRecord, role: Role) -> bool:
        return bool(self._trials[record, role] or record.sides[role].blocks)

    def wants(self, record: CaseRecord, role: Role) -> bool:
        """If the head cannot run it, one trial tells whether the base can."""
        return role in record.running and ("head" in record.running or not self.has_run(record, role))

    def add(self, record: CaseRecord, role: Role, trial: ServedTrial) -> None:
        self._trials[record, role].append(trial)
        record.unavailable |= trial.unavailable

    def finish(self) -> None:
        for record in self.records:
            if "head" not in record.running:
                record.end_unmeasured(HEAD_CANNOT_RUN)
                continue
            is_compared = "base" in record.running
            if is_compared and record.sides["head"].blocks and record.passing_failure == _shortfall(record):
                record.passing_failure = None  # it is counted anew, over all blocks
            for role in record.running:
                record.sides[role].blocks.append(self._trials[record, role])
            _note_mishaps(record)
            if is_compared:
                shortfall = _shortfall(record)
                record.passing_failure = record.passing_failure or shortfall
                _let_work_gate(record, bool(shortfall))


def _calls(side: SideRecord) -> list[ServerCall]:
    return [call for trial in side.trials if isinstance(trial, ServedTrial) for call in trial.calls]


def _note_mishaps(record: CaseRecord) -> None:
    notes, prompts = [], []
    for role in record.running:
        calls, who = _calls(record.sides[role]), role if len(record.sides) > 1 else "server"
        prompts += [each.prompt_tokens for each in calls[:1] if each.prompt_tokens and not each.failures]
        if (tally := Tally.of(calls)).failed:
            notes.append(f"the {who} failed requests, which are in no latency: {tally.commonest_failure}")
        if any(call.reading_share > BUSY_CLIENT for call in calls):
            notes.append(CLIENT_WAS_BUSY)
    if prompts and max(prompts) > min(prompts) * (1 + record.limits.threshold):
        notes.append(PROMPTS_DIFFER)
    record.notes += [note for note in dict.fromkeys(notes) if note not in record.notes]


def _let_work_gate(record: CaseRecord, gating: bool) -> None:
    """Where both sides did the same, that must not count as a verdict beside an inconclusive throughput."""
    for trial in (trial for side in record.sides.values() for trial in side.trials):
        readings = dict(trial.readings)
        trial.readings.clear()
        for metric, samples in readings.items():
            trial.readings[replace(metric, gating=gating) if metric.name in WORK_DONE else metric] = samples


def _shortfall(record: CaseRecord) -> str | None:
    """However small or irregular, so that doing less is never called unchanged, let alone faster."""
    base, head = (Tally.of(_calls(record.sides[role])) for role in ("base", "head"))
    if head.success_rate < base.success_rate:
        return f"{head.failed:,} of {head.sent:,} requests went unserved, against {base.failed:,} on the base"
    if head.tokens_per_request < base.tokens_per_request * (1 - record.limits.threshold):
        return (
            f"it stopped at {head.tokens_per_request:,.1f} tokens a request, "
            f"against {base.tokens_per_request:,.1f} on the base"
        )
    return None
