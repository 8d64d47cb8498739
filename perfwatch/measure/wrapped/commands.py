"""A wrapped command is scheduled as one case, and reported as the cases that it writes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from perfwatch.analysis.verdicts import Limits
from perfwatch.measure.cases import Case
from perfwatch.measure.trials.records import HEAD_CANNOT_RUN, CaseRecord, SideRecord, Trial
from perfwatch.measure.wrapped.execution import CommandTrial
from perfwatch.measure.wrapped.searching import Search
from perfwatch.measure.wrapped.written import MOST_RESULTS, Written
from perfwatch.model.fields import CaseKey, storable
from perfwatch.model.run import Role

NOT_WRITTEN = "the command did not write it"
PARTLY_STORED = "some of its cases"


@dataclass(eq=False, kw_only=True)
class CommandRecord(CaseRecord):
    search: Search
    stored: Collection[tuple[CaseKey, str | None]] = ()  # keys and versions that need no measuring
    limits_of: Callable[[Case], Limits] = lambda _: Limits()
    _cases: dict[CaseKey, CaseRecord] = field(default_factory=dict)

    @property
    def parts(self) -> list[CaseRecord]:
        return list(self._cases.values())

    @property
    def is_searched(self) -> bool:
        """It is not selected itself, but may write a case that is."""
        return not self.search.selection.includes(self.case)

    @property
    def is_worth_repeating(self) -> bool:
        return "head" in self.running and bool(self._cases)

    def take_note_of(self, trial: CommandTrial, role: Role) -> None:
        notes = (f"the {role}'s output holds {mishap}, which are in no value" for mishap in trial.mishaps)
        self.notes += [note for note in notes if note not in self.notes]
        for key, written in trial.written.items():
            case = written.case
            if key in self._cases or not self.search.selection.includes(case):
                continue
            self.search.note_found(case)
            # Names that differ in every execution must not pile up.
            if (key, case.version) not in self.stored and len(self._cases) <= MOST_RESULTS:
                sides = {role: SideRecord() for role in self.sides}
                self._cases[key] = CaseRecord(case, sides, self.limits_of(case))

    def add_trials(self, block: Mapping[Role, list[Trial]]) -> None:
        if self.is_worth_repeating:
            for role in self.running:
                self.sides[role].blocks.append(block[role])
        elif "head" in self.running:
            self.exhausted = True
        else:
            self.end_unmeasured(HEAD_CANNOT_RUN)
        self.share_out()

    def share_out(self) -> None:
        """Brings each case's record up to date with the command's trials."""
        for part in self.parts:
            part.is_left_out, part.passing_failure = self.is_left_out, self.passing_failure
            part.sides = {role: self._side_of(part, role) for role in self.sides}
            on_base = part.sides["base"].metrics if "base" in part.sides else []
            on_head = {metric.name for metric in part.sides["head"].metrics}
            lost = (metric for metric in on_base if metric.gating and metric.name not in on_head)
            part.unavailable = dict.fromkeys(lost, "the head's command did not write it") | part.unavailable

    def stand_in(self) -> None:
        """Reports the command under its own name, where its cases would not tell all."""
        case, head = self.case, self.sides["head"]
        may_hide_a_case = not self.search.is_answered or (
            self.search.is_by_pattern and head.status == "failed"
        )
        if self.is_searched and self.parts and "base" not in self.sides:
            # A later failure is news only after a success. By another version, the rest is still to be run.
            case = case.model_copy(update={"version": PARTLY_STORED})
        elif self.is_searched and (self.parts or head.status == "ok" or not may_hide_a_case):
            return
        self._cases.setdefault(case.key, CaseRecord(case, {}, self.limits))

    def _side_of(self, part: CaseRecord, role: Role) -> SideRecord:
        whole, key = self.sides[role], part.case.key
        if whole.status != "ok":
            return SideRecord(whole.status, whole.reason)
        every = [_written_in(trial, key) for trial in whole.trials]
        written = [each for each in every if each]
        measured = [each for each in written if each.status == "ok"]
        ended = sorted((each for each in written if each.status != "ok"), key=lambda e: e.status != "failed")
        side = SideRecord()
        if not written:
            side.end("skipped", NOT_WRITTEN)
        elif ended and (ended[0].status == "failed" or not measured):
            side.end(ended[0].status, ended[0].reason)
        elif len(measured) < len(every):
            part.fails_only_among_others = True
            side.end("failed", f"only {len(measured)} of the command's {len(every)} executions measured it")
        else:
            side.blocks = [[_share_of(trial, key) for trial in block] for block in whole.blocks]
            part.unavailable |= {metric: why for each in measured for metric, why in each.unavailable.items()}
        return side


def record_for(
    case: Case, roles: Sequence[Role], search: Search, stored: Collection[tuple[CaseKey, str | None]] = ()
) -> CaseRecord:
    sides = {role: SideRecord() for role in roles}
    return (
        CommandRecord(case, sides, search=search, stored=stored) if case.command else CaseRecord(case, sides)
    )


def unwrapped(records: Sequence[CaseRecord]) -> tuple[list[CaseRecord], list[CaseRecord]]:
    """With each command replaced by its cases; and those of them that the head no longer writes."""
    kept = {record.case.key: record for record in records if not isinstance(record, CommandRecord)}
    in_order: list[CaseRecord] = []
    gone: dict[CaseKey, CaseRecord] = {}
    for record in records:
        if not isinstance(record, CommandRecord):
            in_order.append(record)
            continue
        record.stand_in()
        record.share_out()
        gone |= {part.case.key: part for part in record.parts if _is_gone(part)}
        written = [part for part in record.parts if not _is_gone(part)]
        own = {part.case.key: part for part in written if part.case.key not in kept}
        if (taken := [part for part in written if part.case.key in kept]) and "head" in record.running:
            own[record.case.key] = _clash(record, taken[0], kept[taken[0].case.key])
        kept |= own
        in_order += own.values()
    # A case that has moved to another command is not gone.
    return in_order, [part for key, part in gone.items() if key not in kept]


def _clash(command: CommandRecord, its: CaseRecord, other: CaseRecord) -> CaseRecord:
    """The command's failure, on each side where both have the case."""
    owner = other.case.declared.name
    reason = f"it writes {its.case.name}, which is a case of {owner}; give it a parameter of its own"
    sides = {
        role: SideRecord("skipped", "no two have that case")
        if NOT_WRITTEN in (its.sides[role].reason, other.sides[role].reason)
        else SideRecord("failed", storable(reason))
        for role in command.sides
    }
    return CaseRecord(command.case, sides, fails_only_among_others=True)


def _is_gone(record: CaseRecord) -> bool:
    return record.case.written_by is not None and record.sides["head"].reason == NOT_WRITTEN


def _written_in(trial: Trial, key: CaseKey) -> Written | None:
    assert isinstance(trial, CommandTrial)
    return trial.written.get(key)


def _share_of(trial: Trial, key: CaseKey) -> Trial:
    written = _written_in(trial, key)
    assert written is not None
    return Trial(written.readings, trial.telemetry)
