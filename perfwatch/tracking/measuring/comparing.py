"""`perfwatch compare`: the head's benchmarks on both sides' code, interleaved, with verdicts."""

import math
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime

from perfwatch.analysis.verdicts import Limits
from perfwatch.measure.builds.build import BuildError
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.measure.builds.sides import Checkout, check_out, check_out_suite
from perfwatch.measure.builds.variants import Variant
from perfwatch.measure.cases import Case, Selection, Suite
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import Progress, Step, silent
from perfwatch.measure.repository import Revision
from perfwatch.measure.session import Session, open_session
from perfwatch.measure.trials.metrics import COMMAND_TIME, main_metric
from perfwatch.measure.trials.plan import PROCESSES_PER_BLOCK
from perfwatch.measure.trials.records import HEAD_CANNOT_RUN, CaseRecord
from perfwatch.measure.trials.schedule import Scheduler
from perfwatch.measure.trials.stopwatch import Stopwatch
from perfwatch.measure.wrapped.commands import CommandRecord, record_for, unwrapped
from perfwatch.measure.wrapped.searching import Search
from perfwatch.model.comparison import Comparison, ComparisonWithRuns, Row
from perfwatch.model.redacting import Redactor
from perfwatch.model.run import Purpose, Role, Run, Testbed
from perfwatch.model.verdict import Verdict
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.caveats import caveats, no_cases_error, no_suite_error
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.differences import blind_spots, packages_that_differ, scrub, variations
from perfwatch.tracking.measuring.documents import (
    broken_modules,
    described,
    failed_record,
    run_document,
    storable_notes,
)
from perfwatch.tracking.measuring.rows import row, rows_of
from perfwatch.tracking.measuring.scoping import NOTHING_SELECTED, Scope

WHOLE_SUITE = "suite"  # as a module's name, it stands for the package that holds every other
NO_TESTBED = Testbed(name="no hardware")


def compare_revisions(
    base: Revision,
    head: Revision,
    choices: Choices,
    selection: Selection,
    settings: Settings,
    progress: Progress = silent,
    machine: Machine | None = None,
    *,
    suite: Revision | None = None,
    processes: int | None = None,
    purpose: Purpose = "pull_request",
    scope: Scope | None = None,
    variants: Mapping[Role, Variant] | None = None,
) -> ComparisonWithRuns:
    """`suite` pins the benchmarks in place of the head's. `processes` fixes their number on each side.

    A pull request's `scope` narrows the selection, with a row for each case that it leaves out.
    `variants` give a side its own interpreter, variables or arguments.
    """
    started_at, started = datetime.now(UTC), time.monotonic()
    revisions: dict[Role, Revision] = {"base": base, "head": head}
    variants = {role: (variants or {}).get(role, Variant()) for role in revisions}
    configs = {
        role: variants[role].settings.over(choices.for_revision(revisions[role])) for role in revisions
    }
    config = configs["head"]
    terms = choices.pull_request_terms(base) if scope else config
    if scope and scope.is_empty:
        return _unmeasured(revisions, choices, scope)
    if suite:
        suite_config = choices.for_revision(suite)
        if not suite_config.suite_folder(suite):
            raise no_suite_error(suite, suite_config)
    elif not any(configs[role].suite_folder(revision) for role, revision in revisions.items()):
        raise no_suite_error(head, config)
    machine = machine or Machine.detect(inherited_variables() | config.env)

    with ExitStack() as stack:
        checkouts: dict[Role, Checkout] = {}
        unbuilt: dict[Role, str] = {}
        for role, revision in revisions.items():
            progress(Step(f"Checking out the {role}, {revision.short}"))
            try:
                checkouts[role] = stack.enter_context(
                    check_out(
                        revision, configs[role], settings.cache_dir, variant=variants[role], progress=progress
                    )
                )
            except BuildError as error:
                unbuilt[role] = str(error)
        if not checkouts:
            raise BuildError(f"neither side builds. On the head, {unbuilt['head']}")

        source = checkouts.get("head")
        if suite:
            source = stack.enter_context(
                check_out_suite(suite, suite_config, checkouts.values(), settings.cache_dir)
            )
        session = stack.enter_context(open_session(checkouts, source, machine, settings.lock_dir, progress))
        if suite:
            session = replace(session, own_base=session.sides.get("base"))
        progress(Step("Importing the suite"))
        head_suite, base_suite = _suites(session, unbuilt, is_pinned=suite is not None)
        if scope:
            head_suite = head_suite.with_tags_of(base_suite)
        records, gone = _records(head_suite, base_suite, selection, unbuilt)
        if suite:
            gone = []
        if not records and not gone:
            raise no_cases_error(head_suite, selection)
        _set_limits(records, base_suite, choices, base)
        if scope:
            known = [*head_suite.cases, *base_suite.cases]
            scope.apply(records, known)
            choices.notes += scope.unknown_tags(known)

        notes = choices.notes
        notes += blind_spots(checkouts, [record.case for record in records])
        interrupted, durations = False, []
        if session.sides:
            rig = session.rig()
            stopwatch = Stopwatch(rig, machine)
            scheduler = Scheduler(stopwatch, progress)
            if processes is None:
                scheduler.compare(records, terms.budget, scope.time_limit if scope else None)
            else:
                scheduler.compare_once(records, blocks=math.ceil(processes / PROCESSES_PER_BLOCK))
            interrupted, durations = scheduler.interrupted, stopwatch.durations()
            notes += caveats(records, head_suite, rig, scheduler)
        records, unwritten = unwrapped(records)
        gone += unwritten
        if not records and not gone:
            raise no_cases_error(head_suite, selection)
        shown = [record for record in records if record.case.key in selection.keys or not _only_ran(record)]
        rows = _rows(shown, base_suite, session, interrupted)
        rows += [row(record, main_metric(record.case), Verdict.GONE) for record in gone]

    identifier, redactor = uuid.uuid4().hex[:12], Redactor()
    runs = {
        role: run_document(
            [record for record in records if not record.is_left_out],
            role,
            project=choices.project,
            revision=revision,
            suite_revision=suite or head,
            machine=machine,
            interpreter=checkouts[role].interpreter if role in checkouts else None,
            started_at=started_at,
            purpose=purpose,
            comparison=identifier,
            durations=durations if role == "head" else (),
        )
        for role, revision in revisions.items()
    }
    comparison = Comparison(
        id=identifier,
        project=choices.project,
        created_at=started_at,
        base=described(base, runs["base"].commit),
        head=described(head, runs["head"].commit),
        testbed=machine.testbed,
        seconds=time.monotonic() - started,
        interrupted=interrupted,
        gpu_hour_price=terms.gpu_hour_price,
        idle_watts=machine.idle_watts,
        notes=storable_notes(notes),
        pull_request=scope.pull_request if scope else None,
        varied=variations(variants, configs, checkouts, redactor),
        packages=packages_that_differ(checkouts),
        results=rows,
    )
    measured = ComparisonWithRuns(comparison=comparison, base=runs["base"], head=runs["head"])
    if comparison.varied:
        # As with uncommitted edits, these are not the commits' own results: no search by commit finds them.
        measured.base.dirty = measured.head.dirty = True
        scrub(measured, redactor)
    return measured


def _unmeasured(revisions: dict[Role, Revision], choices: Choices, scope: Scope) -> ComparisonWithRuns:
    identifier = uuid.uuid4().hex[:12]
    base, head = (
        Run(
            format="perfwatch.run/1",
            id=uuid.uuid4().hex,
            project=choices.project,
            commit=revision.commit(),
            testbed=NO_TESTBED,
            purpose="pull_request",
            comparison=identifier,
            side=role,
            results=[],
        )
        for role, revision in revisions.items()
    )
    comparison = Comparison(
        id=identifier,
        project=choices.project,
        created_at=datetime.now(UTC),
        base=described(revisions["base"], base.commit),
        head=described(revisions["head"], head.commit),
        testbed=NO_TESTBED,
        seconds=0,
        notes=storable_notes([NOTHING_SELECTED, *choices.notes]),
        pull_request=scope.pull_request,
        results=[],
    )
    return ComparisonWithRuns(comparison=comparison, base=base, head=head)


def _suites(session: Session, unbuilt: dict[Role, str], is_pinned: bool) -> tuple[Suite, Suite]:
    head = Suite([], {WHOLE_SUITE: unbuilt["head"]}) if "head" in unbuilt else session.suite()
    if is_pinned and "base" in unbuilt:  # so that no failure of the head's passes for a new one
        return head, Suite([], {WHOLE_SUITE: unbuilt["base"]})
    # A pinned suite is imported on the base only to name the cases that the head cannot import.
    return head, head if is_pinned and not head.broken else session.base_suite()


def _records(
    suite: Suite, base_suite: Suite, selection: Selection, unbuilt: dict[Role, str]
) -> tuple[list[CaseRecord], list[CaseRecord]]:
    """The head's cases, and those that it no longer has."""
    search = Search(selection, [*suite.cases, *base_suite.cases])
    records = [record_for(case, ("base", "head"), search) for case in suite.cases if search.calls_for(case)]
    gone = []
    present = {case.key for case in suite.cases}
    for case in base_suite.cases:
        if case.key in present or not search.calls_for(case):
            continue
        if reason := suite.why_broken(case.module):
            records.append(failed_record(case, "head", reason))
        elif selection.includes(case):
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

    def of_written(case: Case) -> Limits:
        command = as_base_declares.get(case.declared.key, case.declared)
        declared = {"threshold": command.threshold, "tolerance": command.tolerance}
        return choices.limits(case.model_copy(update=declared), settings)

    for record in records:
        if isinstance(record, CommandRecord):
            record.limits_of = of_written
        record.limits = choices.limits(as_base_declares.get(record.case.key, record.case), settings)
        if record.limits != choices.limits(record.case, settings):
            choices.notes.append(f"{record.case.benchmark}: judged by the limits that the base declares.")


def _only_ran(record: CaseRecord) -> bool:
    """A command's own case, which says no more than the cases that it wrote."""
    return record.sides["head"].metrics == [COMMAND_TIME]


def _rows(records: Sequence[CaseRecord], base_suite: Suite, session: Session, interrupted: bool) -> list[Row]:
    on_base = {case.key for case in base_suite.cases}
    same_suite = session.own_base is not None and session.own_base.has_suite_of(session.sides.get("head"))

    def failed_before(record: CaseRecord) -> bool:
        if record.sides["head"].status != "failed":
            return False
        if record.case.declared.key not in on_base:
            return base_suite.why_broken(record.case.module) is not None
        if record.sides["base"].status != "failed":
            return False
        return same_suite or interrupted or session.fails_in_base_suite(record)

    return [each for record in records for each in rows_of(record, failed_before(record))]
