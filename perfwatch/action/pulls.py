"""Compares a pull request's test merge, or a merge queue's commit, with what it builds on."""

from functools import partial

from perfwatch.action.explaining import profile_worst
from perfwatch.action.job import Job, Outcome, Sides
from perfwatch.action.keeping import is_passing
from perfwatch.action.reporting import Reporter
from perfwatch.action.workflow import EventGroup, EventPull
from perfwatch.analysis.cost.tokens import with_cost
from perfwatch.errors import PerfwatchError
from perfwatch.measure.repository import Revision
from perfwatch.model.comparison import ComparisonWithRuns, PullRequest
from perfwatch.model.pull import Part
from perfwatch.report.terminal.comparison import comparison_lines
from perfwatch.tracking.archive import Archive
from perfwatch.tracking.measuring.comparing import compare_revisions
from perfwatch.tracking.measuring.scoping import scope_of
from perfwatch.tracking.operations.pulls import price_comparison


def compare_pull(job: Job, pull: EventPull, reporter: Reporter) -> Outcome:
    merge = job.checkout.revision(job.workflow.sha, f"pull/{pull.number}/merge")
    parents = job.checkout.parents(merge.sha)
    if parents[1:] != [pull.head.sha]:
        raise PerfwatchError(
            f"GITHUB_SHA, {merge.short}, is not a test merge of the head, {pull.head.sha[:8]}"
        )
    # Not the event's base, which may be older: what was merged since would pass for this change.
    base = job.checkout.revision(parents[0], pull.base.ref or "base")
    labels = [label.name for label in pull.labels]
    return _compare(
        job, base, merge, PullRequest(number=pull.number, head=pull.head.sha, labels=labels), reporter
    )


def compare_group(job: Job, group: EventGroup, reporter: Reporter) -> Outcome:
    base = job.checkout.revision(group.base_sha, group.base_ref.removeprefix("refs/heads/"))
    head = job.checkout.revision(group.head_sha, "merge queue")
    return _compare(job, base, head, PullRequest(head=head.sha), reporter)


def _compare(job: Job, base: Revision, head: Revision, pull: PullRequest, reporter: Reporter) -> Outcome:
    try:
        job.keeper.archive()
    except PerfwatchError as error:
        if not is_passing(error):  # an outage may be over by the end, and the verdict needs no server
            raise
    choices, selection = job.choices(base), job.inputs.selection()
    scope = scope_of(base, head, choices, pull, job.inputs.time_limit)
    measured = compare_revisions(
        base, head, choices, selection, job.settings, job.runner.progress, scope=scope
    )
    part = Part(stage="done", comparison=measured.comparison)
    if measured.comparison.interrupted and measured.comparison.outcome() != "regressed":
        raise KeyboardInterrupt
    # A job that is cancelled has seconds left, which go to the comment.
    is_kept = not (scope.is_empty or measured.comparison.interrupted)
    trouble = _store_and_price(job, measured, part) if is_kept else None
    notices = [f"The comparison was not {'priced' if part.url else 'stored'}: {trouble}"] if trouble else []
    for notice in notices:
        job.runner.annotate("warning", notice)

    assert part.comparison is not None
    job.runner.show(comparison_lines(part.comparison))
    outputs = {
        "comparison-id": part.comparison.id,
        "json": str(job.workflow.write_result(with_cost(part.comparison).model_dump_json())),
        "base": base.sha,
        "measured": head.sha,
        "url": part.url or "",
    }
    report = reporter.report_of(part, notices)
    refusal = notices[0] if trouble and not is_passing(trouble) else None
    profile = partial(profile_worst, job, Sides(base, head, choices), part.comparison)
    return Outcome(report.standing, report, outputs, refusal, profile if is_kept else None)


def _store_and_price(job: Job, measured: ComparisonWithRuns, part: Part) -> PerfwatchError | None:
    comparison = measured.comparison

    def save(archive: Archive) -> None:
        project = job.project_or(comparison.project)
        comparison.project = measured.base.project = measured.head.project = project
        archive.save_comparison(measured)

    try:
        job.keeper.store(save)
        part.url = job.keeper.page_of(comparison.id)
        priced = job.keeper.archive().call(comparison.project, price_comparison, comparison.id)
    except PerfwatchError as error:
        return error
    part.comparison = comparison.model_copy(update={"gpu_hour_price": priced.gpu_hour_price})
    part.impact = priced.impact
    return None
