"""What must hold once the faults are over. Each check yields what is wrong."""

import re
from collections import Counter

from perfwatch.report.pull.sections import MARKER
from perfwatch.store import runs, tables
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations import jobs
from tests.benchmarks.soak.deployment import UPLOADS
from tests.fixtures.documents import run, sha
from tests.fixtures.github import APP_BOT


def uploads_are_stored_once(system, traffic):
    def samples(one):
        return sorted((str(each.params), each.trials) for each in one.results)

    stored = list(DatabaseArchive(system.site.database).load_runs(UPLOADS))
    for sent in traffic.acknowledged:
        copies = [each for each in stored if each.commit.sha == sent.commit.sha]
        if len(copies) != 1:
            yield f"the upload of {sent.commit.sha[:8]} is stored {len(copies)} times"
        elif samples(copies[0]) != samples(sent):
            yield f"the upload of {sent.commit.sha[:8]} has other samples"


def reports_are_stored_once(system, traffic):
    every_job, stored = system.site.jobs(), system.site.runs()
    done = [job for job in every_job if job.state == "done" and not job.explain]
    copies = Counter(each.comparison or each.id for each in stored)
    for job in done:
        if (count := copies.pop(job.result, 0)) != (2 if job.base else 1):
            yield f"job {job.id} has {count} runs"
    yield from (f"the run {name} is of no finished job" for name in copies)
    told = {int(n) for log in system.logs().values() for n in re.findall(r"Job (\d+): done", log)}
    for number in told - {job.id for job in every_job if job.state == "done"}:
        yield f"an agent was told that job {number} is done, and it is not"
    for each in stored:
        if failed := [result.reason for result in each.results if result.status == "failed"]:
            yield f"{each.commit.sha[:8]} is sound, and stored as failed: {failed[0]}"


def jobs_end(system, traffic):
    """No commit is broken, so none may fail. A newer push may cancel one."""
    every_job = system.site.jobs()
    for job in every_job:
        if job.state not in ("done", "cancelled"):
            yield f"job {job.id} is {job.state}: {job.reason}"
    if not any((job.head, job.state) == (traffic.tip, "done") for job in every_job):
        yield "the last push is not measured"
    for each in system.site.call(jobs.list_investigations).items:
        if each.state == "open":
            yield f"investigation {each.id} is open"


def alerts_name_the_slow_commits(system, traffic):
    named = Counter(tuple(alert.suspects) for alert in system.site.alerts())
    for commit in traffic.slow_commits:
        if (count := named.pop((commit,), 0)) != 1:
            yield f"{count} alerts name the slow commit {commit[:8]}"
    yield from (f"an alert names {[each[:8] for each in suspects]}" for suspects in named)


def each_pull_has_one_comment_and_its_verdict(system, traffic):
    github = system.github
    for number, conclusion in traffic.pulls.items():
        comments = github.comments(number)
        if len(comments) != 1:
            yield f"pull request {number} has {len(comments)} comments"
        elif ("1 case regressed" in comments[0].body) != (conclusion == "failure"):
            yield f"the comment on pull request {number} does not say {conclusion}"
        found = [check.conclusion or check.status for check in github.checks(github.pull(number).head)]
        if set(found) != {conclusion}:
            yield f"the checks of pull request {number} are {found}, not {conclusion}"


def log_problems(system, traffic):
    yield from system.crashes
    yield from system.github.violations
    yield from (f"an upload got {status}" for status in set(traffic.answers) - {200, 201, 503, "none"})
    for name, log in system.logs().items():
        if found := re.search("Traceback|this is a bug", log):
            yield f"{name} logged: {log[found.start() :][:2000]}"


CHECKS = [
    uploads_are_stored_once,
    reports_are_stored_once,
    jobs_end,
    alerts_name_the_slow_commits,
    each_pull_has_one_comment_and_its_verdict,
]


def _store_again(system, stored):
    with system.site.database.writing() as connection:
        runs.save(connection, stored.model_copy(update={"id": "again"}))


def an_upload_is_acknowledged_and_not_stored(system, traffic):
    traffic.acknowledged.append(run(project=UPLOADS, commit={"sha": sha("lost")}))


def an_upload_is_stored_again(system, traffic):
    _store_again(system, traffic.acknowledged[0])


def a_report_is_stored_again(system, traffic):
    _store_again(system, next(each for each in system.site.runs() if not each.comparison))


def a_job_is_left_running(system, traffic):
    with system.site.database.writing() as connection:
        connection.execute(
            tables.jobs.update().filter_by(id=system.site.jobs()[0].id).values(state="running")
        )


def a_slow_commit_goes_unmeasured(system, traffic):
    traffic.push()


def a_comment_is_doubled(system, traffic):
    system.github.say(min(traffic.pulls), APP_BOT, MARKER)


SABOTAGE = [
    (an_upload_is_acknowledged_and_not_stored, uploads_are_stored_once),
    (an_upload_is_stored_again, uploads_are_stored_once),
    (a_report_is_stored_again, reports_are_stored_once),
    (a_job_is_left_running, jobs_end),
    (a_slow_commit_goes_unmeasured, alerts_name_the_slow_commits),
    (a_comment_is_doubled, each_pull_has_one_comment_and_its_verdict),
]
