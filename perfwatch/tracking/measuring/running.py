"""`perfwatch run`: measures commits for their history, leaving out what is stored."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.build import BuildError
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.measure.builds.sides import Checkout, check_out
from perfwatch.measure.cases import Case, Selection, Suite
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import Progress, Step, seconds_left, silent
from perfwatch.measure.repository import Revision
from perfwatch.measure.session import open_session
from perfwatch.measure.trials.plan import PROCESSES_PER_BLOCK
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.measure.trials.schedule import INTERRUPTED, Scheduler
from perfwatch.measure.trials.stopwatch import Stopwatch
from perfwatch.measure.wrapped.commands import record_for, unwrapped
from perfwatch.measure.wrapped.searching import Search
from perfwatch.model.fields import CaseKey, case_key
from perfwatch.model.run import Purpose, Run, StoredCase
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.caveats import caveats, no_cases_error, no_suite_error
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.documents import broken_modules, run_document

if TYPE_CHECKING:  # an agent's measuring process starts sooner without the store
    from perfwatch.tracking.archive import Archive

Stored = dict[tuple[CaseKey, str | None], StoredCase]  # by key and version


@dataclass(frozen=True)
class Measured:
    revision: Revision
    run: Run | None  # None if nothing was left to measure
    already_stored: int
    notes: Sequence[str] = ()
    interrupted: bool = False


@dataclass(frozen=True)
class Survey:
    machine: Machine
    suite: Suite
    seconds: float  # that importing it took
    missing: list[list[Case]]  # of each revision
    already_stored: list[int]


@dataclass
class HistoryJob:
    choices: Choices
    selection: Selection
    settings: Settings
    archive: "Archive | None"  # without one, nothing counts as stored
    processes: int = PROCESSES_PER_BLOCK
    force: bool = False
    progress: Progress = silent
    purpose: Purpose = "history"
    suites: Sequence[Revision] = ()  # the first that builds gives the suite; by default the newest revision

    def measure(self, revisions: Sequence[Revision]) -> Iterator[Measured]:
        """Yields each commit's run, for the caller to store, before it starts on the next.

        One suite serves them all, that of the last revision, so that an edit to a benchmark is
        not mistaken for a change in the code.
        """
        with ExitStack() as stack:
            source = self._suite_source(revisions, stack)
            survey = self._survey(revisions, source)
            suite, missing, already_stored = survey.suite, survey.missing, survey.already_stored
            started, done, found_any = time.monotonic(), 0, any(already_stored)
            for number, (revision, wanted) in enumerate(zip(revisions, missing, strict=True)):
                if not wanted and not suite.broken:
                    yield Measured(revision, None, already_stored[number])
                    continue
                prefix = revision.short + (
                    f" ({number + 1} of {len(revisions)})" if len(revisions) > 1 else ""
                )
                progress = self._overall(prefix, started, done, sum(map(len, missing)))
                measured = self._measure_one(revision, suite, source, progress)
                yield measured
                if measured.interrupted:
                    return
                done += len(wanted)
                found_any |= bool(measured.run or measured.already_stored)
            if not found_any:  # in the commands that were searched
                raise no_cases_error(suite, self.selection)

    def survey(self, revisions: Sequence[Revision]) -> Survey:
        """What `measure` would do. It builds and imports the suite, and runs no case."""
        with ExitStack() as stack:
            return self._survey(revisions, self._suite_source(revisions, stack))

    def _survey(self, revisions: Sequence[Revision], source: Checkout) -> Survey:
        self._machine = Machine.detect(inherited_variables() | self.choices.for_revision(revisions[-1]).env)
        self.progress(Step("Importing the suite"))
        with open_session(
            {"head": source}, source, self._machine, self.settings.lock_dir, self.progress
        ) as s:
            started = time.monotonic()
            suite = s.suite()
            seconds = time.monotonic() - started
        if not (cases := self._selected(suite)):
            raise no_cases_error(suite, self.selection)
        missing, already_stored = [], []
        for revision in revisions:
            stored = self._stored(revision, suite)
            missing.append(_missing(cases, stored))
            already_stored.append(self._count_stored(suite, stored))
        return Survey(self._machine, suite, seconds, missing, already_stored)

    def _suite_source(self, revisions: Sequence[Revision], stack: ExitStack) -> Checkout:
        failure: PerfwatchError | None = None
        for revision in self.suites or reversed(revisions):
            config = self.choices.for_revision(revision)
            if not config.suite_folder(revision):
                failure = failure or no_suite_error(revision, config)
                continue
            self.progress(Step(f"Checking out {revision.short}"))
            try:
                return stack.enter_context(
                    check_out(revision, config, self.settings.cache_dir, progress=self.progress)
                )
            except BuildError as error:
                failure = failure or BuildError(f"at {revision.short}, {error}")
        assert failure is not None
        raise failure

    def _selected(self, suite: Suite) -> list[Case]:
        cases = filter(Search(self.selection, suite.cases).calls_for, suite.cases)
        return [*cases, *broken_modules(suite, self.selection).values()]

    def _stored(self, revision: Revision, suite: Suite) -> Stored:
        """A case counts only on the testbed that it would be measured on here."""
        if self.archive is None or self.force or revision.dirty:
            return {}
        machine, stored = self._machine, Stored()
        counts = {case.key: machine.count_for(case.gpus) for case in suite.cases}
        for count in {machine.count_for(1), *counts.values()}:
            testbed = machine.testbed.using(count).label
            for case in self.archive.stored_cases(self.choices.project, revision.sha, testbed):
                key = case_key(case.benchmark, case.params)
                if counts.get(key, count) == count:  # the suite does not list what its commands write
                    stored[key, case.version] = case
        return stored

    def _count_stored(self, suite: Suite, stored: Stored) -> int:
        """A command counts as one case, unless it is only searched for some of those that it writes."""
        selected = self._selected(suite)
        searched = [case for case in selected if case.command and not self.selection.includes(case)]
        whole = [case for case in selected if case not in searched]
        declared = {case.key for case in [*suite.cases, *selected]}
        written = [
            Case(**dict(case)) for (key, _), case in stored.items() if searched and key not in declared
        ]
        by_name = replace(self.selection, tags=())
        return len(whole) - len(_missing(whole, stored)) + sum(map(by_name.includes, written))

    def _overall(self, prefix: str, started: float, done_before: int, total: int) -> Progress:
        """Progress within one commit, restated as progress through all of them."""

        def report(step: Step) -> None:
            done = done_before + step.done
            left = seconds_left(time.monotonic() - started, done, total)
            self.progress(Step(f"{prefix}: {step.doing}", done, total, left))

        return report

    def _records(self, suite: Suite, stored: Stored) -> list[CaseRecord]:
        search = Search(self.selection, suite.cases)
        cases = _missing(self._selected(suite), stored)
        records = [record_for(case, ["head"], search, stored) for case in cases]
        for record in records:
            if record.case.module in suite.broken:
                record.sides["head"].end("failed", suite.broken[record.case.module])
        return records

    def _measure_one(
        self, revision: Revision, suite: Suite, source: Checkout, progress: Progress
    ) -> Measured:
        started_at = datetime.now(UTC)
        config = self.choices.for_revision(revision)
        interpreter, notes, durations, interrupted = None, [], [], False
        progress(Step("Checking out"))
        try:
            with (
                check_out(revision, config, self.settings.cache_dir, progress=progress) as checkout,
                open_session(
                    {"head": checkout}, source, self._machine, self.settings.lock_dir, progress
                ) as session,
            ):
                if suite.broken:  # perhaps by the last commit's code, which this one does not have
                    suite = session.suite()
                stored = self._stored(revision, suite)
                records = self._records(suite, stored)
                interpreter, rig = checkout.interpreter, session.rig()
                stopwatch = Stopwatch(rig, self._machine)
                scheduler = Scheduler(stopwatch, progress)
                scheduler.measure(records, blocks=math.ceil(self.processes / PROCESSES_PER_BLOCK))
                notes, interrupted = caveats(records, suite, rig, scheduler), scheduler.interrupted
                durations = stopwatch.durations()
        except BuildError as error:
            stored = self._stored(revision, suite)
            records = self._records(suite, stored)
            for record in records:
                record.sides["head"].end("failed", str(error))
        finished = [record for record in unwrapped(records)[0] if record.sides["head"].reason != INTERRUPTED]
        run = run_document(
            finished,
            "head",
            project=self.choices.project,
            revision=revision,
            suite_revision=source.revision,
            machine=self._machine,
            interpreter=interpreter,
            started_at=started_at,
            purpose=self.purpose,
            durations=durations,
        )
        already_stored = self._count_stored(suite, stored)
        return Measured(revision, run if finished else None, already_stored, notes, interrupted)


def _missing(cases: Sequence[Case], stored: Stored) -> list[Case]:
    return [case for case in cases if (case.key, case.version) not in stored]
