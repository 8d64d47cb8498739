"""`perfwatch compare`: the head's benchmarks on both sides' code, interleaved, with verdicts."""

import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from perfwatch.errors import PerfwatchError
from perfwatch.measure.build import BuildError
from perfwatch.measure.cases import Selection, Suite
from perfwatch.measure.git import Revision
from perfwatch.measure.interpreter import inherited_variables
from perfwatch.measure.machine import Machine
from perfwatch.measure.metrics import main_metric
from perfwatch.measure.progress import Progress, Step, silent
from perfwatch.measure.records import HEAD_CANNOT_RUN, CaseRecord, SideRecord
from perfwatch.measure.schedule import Scheduler
from perfwatch.measure.session import Session, open_session
from perfwatch.measure.sides import Checkout, check_out
from perfwatch.model.comparison import ComparedRevision, Comparison, ComparisonWithRuns, Row
from perfwatch.model.fields import LONGEST_NAME, storable
from perfwatch.model.run import Role
from perfwatch.model.verdict import Verdict
from perfwatch.settings import Settings
from perfwatch.tracking.caveats import caveats, no_cases_error, no_suite_error
from perfwatch.tracking.choices import Choices
from perfwatch.tracking.documents import broken_modules, failed_record, run_document
from perfwatch.tracking.rows import row, rows_of

WHOLE_SUITE = "suite"  # as a module's name, it stands for the package that holds every other


def compare_revisions(
    base: Revision,
    head: Revision,
    choices: Choices,
    selection: Selection,
    settings: Settings,
    progress: Progress = silent,
    machine: Machine | None = None,
) -> ComparisonWithRuns:
    started_at, started = datetime.now(UTC), time.monotonic()
    revisions: dict[Role, Revision] = {"base": base, "head": head}
    configs = {role: choices.for_revision(revision) for role, revision in revisions.items()}
    config = configs["head"]
    if not any(configs[role].suite_folder(revision) for role, revision in revisions.items()):
        raise no_suite_error(head, config)
    machine = machine or Machine.detect(inherited_variables() | config.env)

    with ExitStack() as stack:
        checkouts: dict[Role, Checkout] = {}
        unbuilt: dict[Role, str] = {}
        for role, revision in revisions.items():
            progress(
                Step(f"{'Building' if configs[role].build else 'Checking out'} the {role}, {revision.short}")
            )
            try:
                checkouts[role] = stack.enter_context(check_out(revision, configs[role], settings.cache_dir))
            except BuildError as error:
                unbuilt[role] = str(error)
        if not checkouts:
            raise PerfwatchError(f"neither side builds. On the head, {unbuilt['head']}")

        session = stack.enter_context(
            open_session(checkouts, checkouts.get("head"), machine, settings.lock_dir, progress)
        )
        progress(Step("Importing the suite"))
        suite = Suite([], {WHOLE_SUITE: unbuilt["head"]}) if "head" in unbuilt else session.suite()
        base_suite = session.base_suite()
        records, gone = _records(suite, base_suite, selection, unbuilt)
        if not records and not gone:
            raise no_cases_error(suite, selection)
        _set_limits(records, base_suite, choices, base)

        notes = choices.notes
        interrupted = False
        if session.sides:
            rig = session.rig()
            scheduler = Scheduler(rig, progress)
            scheduler.compare(records, config.budget)
            interrupted = scheduler.interrupted
            notes += caveats(records, suite, rig, scheduler)
        rows = _rows(records, base_suite, session, interrupted)
        rows += [row(record, main_metric(record.case), Verdict.GONE) for record in gone]

    identifier = uuid.uuid4().hex[:12]
    runs = {
        role: run_document(
            records,
            role,
            project=choices.project,
            revision=revision,
            suite_revision=head,
            machine=machine,
            interpreter=checkouts[role].interpreter if role in checkouts else None,
            started_at=started_at,
            purpose="pull_request",
            comparison=identifier,
        )
        for role, revision in revisions.items()
    }
    described = {
        role: ComparedRevision(
            label=storable(revision.label, LONGEST_NAME),
            sha=revision.sha,
            subject=runs[role].commit.subject or "",
            dirty=revision.dirty,
        )
        for role, revision in revisions.items()
    }
    comparison = Comparison(
        id=identifier,
        project=choices.project,
        created_at=started_at,
        base=described["base"],
        head=described["head"],
        testbed=machine.testbed,
        seconds=time.monotonic() - started,
        interrupted=interrupted,
        gpu_hour_price=config.gpu_hour_price,
        idle_watts=machine.idle_watts,
        notes=[storable(note) for note in dict.fromkeys(notes)][:100],
        results=rows,
    )
    return ComparisonWithRuns(comparison=comparison, base=runs["base"], head=runs["head"])


def _records(
    suite: Suite, base_suite: Suite, selection: Selection, unbuilt: dict[Role, str]
) -> tuple[list[CaseRecord], list[CaseRecord]]:
    """The head's cases, and those that it no longer has."""
    records = [
        CaseRecord(case, {"base": SideRecord(), "head": SideRecord()})
        for case in suite.cases
        if selection.includes(case)
    ]
    gone = []
    present = {case.key for case in suite.cases}
    for case in base_suite.cases:
        if case.key in present or not selection.includes(case):
            continue
        if reason := suite.why_broken(case.module):
            records.append(failed_record(case, "head", reason))
        else:
            gone.append(CaseRecord(case, {}))
    for module, stand_in in broken_modules(suite, selection, known=base_suite.cases).items():
        records.append(failed_record(stand_in, "head", suite.broken[module]))
    for record in records:
        if "base" in unbuilt:
            record.sides["base"].end("failed", unbuilt["base"])
        elif record.sides["head"].status == "failed":
            record.end_unmeasured(HEAD_CANNOT_RUN)
    return records, gone


def _set_limits(records: Sequence[CaseRecord], base_suite: Suite, choices: Choices, base: Revision) -> None:
    settings = choices.limit_settings(base)
    as_base_declares = {case.key: case for case in base_suite.cases}
    for record in records:
        record.limits = choices.limits(as_base_declares.get(record.case.key, record.case), settings)
        if record.limits != choices.limits(record.case, settings):
            choices.notes.append(f"{record.case.benchmark}: judged by the limits that the base declares.")


def _rows(records: Sequence[CaseRecord], base_suite: Suite, session: Session, interrupted: bool) -> list[Row]:
    on_base = {case.key for case in base_suite.cases}
    same_suite = session.own_base is not None and session.own_base.has_suite_of(session.sides.get("head"))

    def failed_before(record: CaseRecord) -> bool:
        if record.sides["head"].status != "failed":
            return False
        if record.case.key not in on_base:
            return base_suite.why_broken(record.case.module) is not None
        if record.sides["base"].status != "failed":
            return False
        return same_suite or interrupted or session.fails_in_base_suite(record)

    return [each for record in records for each in rows_of(record, failed_before(record))]
