"""Measures a branch's commit for its history."""

from perfwatch.action.job import Job, Outcome
from perfwatch.errors import PerfwatchError
from perfwatch.git import GitError
from perfwatch.model.run import ANCESTORS_RECORDED, Run
from perfwatch.report.numbers import counted
from perfwatch.report.pull import markdown
from perfwatch.report.terminal.run import run_lines
from perfwatch.tracking.measuring.running import HistoryJob

BRANCHES = "refs/heads/"
SUMMARY_BYTES = 500_000  # GitHub drops a summary of more than 1 MiB


def measure_commit(job: Job) -> Outcome:
    workflow, runner = job.workflow, job.runner
    archive = job.keeper.archive()  # now, since a run is of no use unless it can be stored
    revision = job.checkout.revision(workflow.sha, workflow.sha)
    branch = workflow.ref.removeprefix(BRANCHES) if workflow.ref.startswith(BRANCHES) else None
    # Before any measured code has run, which could watch git for the token.
    ancestors = _ancestors(job)
    choices = job.choices(revision)
    history = HistoryJob(choices, job.inputs.selection(), job.settings, archive, progress=runner.progress)
    history.purpose = "history" if branch and job.keeper.writes_history else "pull_request"
    (measured,) = history.measure([revision])
    runner.say("\n".join(dict.fromkeys([*measured.notes, *choices.notes])))
    outcome = Outcome("measured", outputs={"measured": revision.sha})
    if run := measured.run:
        run.commit.branch, run.commit.ancestors = branch, ancestors or run.commit.ancestors
        # A schedule runs on the default branch alone, and its event may not name it.
        scheduled = branch if workflow.event_name == "schedule" else None
        run.default_branch = job.event.repository.default_branch or scheduled or run.default_branch
        outcome.outputs["json"] = str(workflow.write_result(run.model_dump_json()))
        try:
            job.keeper.store(lambda archive: archive.save_run(run))
        except PerfwatchError as error:
            outcome.error = f"The run was not stored: {error}"
        _show(job, run, choices.for_revision(revision).gpu_hour_price, outcome)
    elif not measured.interrupted:
        said = f"{revision.short} has {counted(measured.already_stored, 'case')} stored, and none to measure."
        runner.say(said)
        runner.summarise(said)
    if measured.interrupted:
        raise KeyboardInterrupt
    return outcome


def _ancestors(job: Job) -> list[str]:
    """Far enough to reach the branch's last tip, however many commits came with this push."""
    count = ANCESTORS_RECORDED + len(job.event.commits)
    try:
        return job.checkout.ancestors(job.workflow.sha, count, job.workflow.temp)
    except GitError as error:
        job.runner.annotate("warning", f"Only the ancestors that the clone has are recorded: {error}")
        return []


def _show(job: Job, run: Run, price: float | None, outcome: Outcome) -> None:
    failed = sum(result.status == "failed" for result in run.results)
    if not any(result.status == "ok" for result in run.results):
        is_skipped = all(result.status == "skipped" for result in run.results)
        outcome.standing = "not_measured" if is_skipped else "failed"
    if failed:
        job.runner.annotate("warning", f"{counted(failed, 'case')} failed.")
    fate = "Not stored" if outcome.error else "Stored" if run.enters_history else "Stored apart from history"
    lines = list(run_lines(run, price))
    job.runner.show(lines)
    shown = markdown.within(SUMMARY_BYTES, (markdown.UNSAFE.sub(" ", line.plain) for line in lines))
    job.runner.summarise(
        markdown.blocks(
            f"**Measured {markdown.commit(run.commit.sha)}** on {markdown.code(run.testbed.label)}. {fate}.",
            markdown.fenced(shown),
            "The log has the rest." if len(shown) < len(lines) else "",
        )
    )
