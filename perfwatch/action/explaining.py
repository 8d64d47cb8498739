"""Profiles a comparison's worst cases, once its verdict is out."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from perfwatch.action.job import Job, Sides
from perfwatch.errors import PerfwatchError
from perfwatch.measure.cases import Selection
from perfwatch.model.comparison import Comparison
from perfwatch.model.explanation import ExplanationWithTraces
from perfwatch.model.pull import Profile
from perfwatch.report import explanation as words
from perfwatch.report import numbers
from perfwatch.report.pull.cases import Outcome, cases_of, slowed
from perfwatch.tracking.archive import Archive
from perfwatch.tracking.explanations.revisions import explain_revisions


class _OutOfTime(BaseException):
    """Not an Exception, which would pass for the failure of one case."""


def profile_worst(job: Job, sides: Sides, comparison: Comparison) -> list[Profile]:
    worst = [
        case.key for case in slowed(cases_of(comparison.results), Outcome.REGRESSED)[: job.inputs.explain]
    ]
    if not worst:
        return []
    limit, selection = job.inputs.explain_time_limit, Selection(keys=worst)
    try:
        with _stopped_after(limit):
            explained = explain_revisions(
                sides.base, sides.head, sides.choices, selection, job.settings, job.runner.progress
            )
    except _OutOfTime:
        raise PerfwatchError(f"it took longer than explain-time-limit, {numbers.duration(limit)}") from None
    for case in explained.explanation.cases:
        job.runner.say(f"{case.case}: {words.conclusion(case)}")
    if all(case.unavailable for case in explained.explanation.cases):
        return []
    is_stored = _store(job, explained)
    job.runner.set_outputs({"traces": str(job.workflow.write_files(_files(explained)))})
    return Profile.all_of(explained.explanation, job.settings.server if is_stored else None)


@contextmanager
def _stopped_after(seconds: float) -> Iterator[None]:
    """It unwinds as on Ctrl-C, which ends the measured processes. An earlier alarm is put back."""

    def stop(*_: object) -> None:
        raise _OutOfTime

    started, handler = time.monotonic(), signal.signal(signal.SIGALRM, stop)
    earlier, _ = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, earlier and max(earlier - (time.monotonic() - started), 1))
        signal.signal(signal.SIGALRM, handler)


def _store(job: Job, explained: ExplanationWithTraces) -> bool:
    explanation = explained.explanation

    def save(archive: Archive) -> None:
        explanation.project = job.project_or(explanation.project)
        archive.save_explanation(explained)

    try:
        job.keeper.store(save)
    except PerfwatchError as error:
        job.runner.annotate("warning", f"The profile was not stored: {error}")
        return False
    return True


def _files(explained: ExplanationWithTraces) -> dict[str, bytes]:
    """Numbered, since a case's name is measured code's to choose."""
    traces = {f"{trace.case + 1}-{trace.side}.json.gz": trace.gzip for trace in explained.traces}
    return traces | {"explanation.json": explained.explanation.model_dump_json().encode()}
