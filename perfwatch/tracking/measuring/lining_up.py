"""Measures a short history in one session, its commits taking turns.

One after another, each commit would pay for its own start-up, and a busy spell would look like a step.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.sides import Checkout, check_out, with_suite
from perfwatch.measure.cases import Selection, discover
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import Progress, Step, silent
from perfwatch.measure.repository import Revision
from perfwatch.measure.session import open_launcher
from perfwatch.measure.trials.lineup import Lineup, share_of
from perfwatch.measure.trials.records import CaseRecord, SideRecord
from perfwatch.model.run import Run
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.caveats import no_cases_error
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.documents import run_document


class UnmeasuredError(PerfwatchError):
    """A case failed or was skipped. A lineup does not know for which commits, so none gets a run."""


def measure_lined_up(
    revisions: Sequence[Revision],
    choices: Choices,
    selection: Selection,
    settings: Settings,
    machine: Machine,
    processes: int,
    progress: Progress = silent,
) -> list[Run]:
    """A history run for each revision, by the last one's suite, with so many processes of each case.

    Wrapped commands are left out: their processes cannot take turns.
    """
    started_at = datetime.now(UTC)
    with ExitStack() as stack:
        checkouts: list[Checkout] = []
        progress(Step("Checking out"))
        for revision in revisions:
            config, probed = choices.for_revision(revision), checkouts[0].interpreter if checkouts else None
            checkouts.append(
                stack.enter_context(
                    check_out(revision, config, settings.cache_dir, probed, progress=progress)
                )
            )
        sides = [
            stack.enter_context(with_suite("head", each, checkouts[-1], checkouts)) for each in checkouts
        ]
        launcher = stack.enter_context(open_launcher(sides, machine, settings.lock_dir, progress))
        progress(Step("Importing the suite"))
        suite = discover(launcher, sides[-1])
        records = [
            CaseRecord(case, {"head": SideRecord()})
            for case in filter(selection.includes, suite.cases)
            if not case.command
        ]
        if not records:
            raise no_cases_error(suite, selection)
        _measure(Lineup(launcher, sides, machine), records, processes, progress)
    return [
        run_document(
            [share_of(record, number) for record in records],
            "head",
            project=choices.project,
            revision=checkout.revision,
            suite_revision=revisions[-1],
            machine=machine,
            interpreter=checkout.interpreter,
            started_at=started_at,
            purpose="history",
        )
        for number, checkout in enumerate(checkouts)
    ]


def _measure(lineup: Lineup, records: Sequence[CaseRecord], processes: int, progress: Progress) -> None:
    for done in range(processes):
        lineup.next_block()
        for number, record in enumerate(records):
            progress(
                Step(f"Measuring {record.case.name}", done * len(records) + number, processes * len(records))
            )
            lineup.add_block(record)
            if (side := record.sides["head"]).status != "ok":
                raise UnmeasuredError(f"{record.case.name}: {side.status}, {side.reason}")
