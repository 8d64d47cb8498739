"""What an agent says of the job that it holds. What a result is of comes from the job, not from the agent."""

import uuid

from perfwatch.errors import ConflictError, InvalidError, NotFoundError
from perfwatch.model.comparison import ComparisonWithRuns
from perfwatch.model.explanation import Explanation
from perfwatch.model.fields import case_key
from perfwatch.model.job import Heartbeat, Report
from perfwatch.model.run import Commit, Run
from perfwatch.store import agents, comparisons, explanations, jobs, leases, remotes, runs
from perfwatch.store.jobs import UNFINISHED, StoredJob
from perfwatch.store.leases import Lease
from perfwatch.tracking.fleet.claiming import expiry
from perfwatch.tracking.fleet.ending import fail, rest_agent, retry_or_fail, take_back
from perfwatch.tracking.operations.operation import Visit


def _locked(visit: Visit, key: str, has_result: bool = False) -> tuple[StoredJob, Lease, bool]:
    """And whether the lease holds the job. An expired one does until another agent gets it.

    With a result it does even then, and the other agent is spared the rest of the work.
    """
    connection, lease = visit.connection, leases.with_key(visit.connection, key)
    if lease is None or visit.grant is None:
        raise NotFoundError("there is no such lease")
    agents.find(connection, visit.project.id, lease.agent_id, visit.grant.token_id)
    # An agent's row is always locked before a job's.
    agents.change(connection, lease.agent_id, seen_at=visit.now)
    job = jobs.find(connection, visit.project.id, lease.job_id, lock=True)
    lease = leases.with_key(connection, key) or lease  # as whoever had the job before left it
    # An investigation goes on without a job that has failed.
    is_wanted = job.state in UNFINISHED or (job.state == "failed" and not job.investigation_id)
    latest = leases.latest(connection, job.id)
    holds = is_wanted and lease.outcome in (None, "lost") and (has_result or lease == latest)
    if holds and latest and latest != lease and latest.outcome is None:
        leases.change(connection, latest, outcome="cancelled", reason="an earlier attempt's result arrived")
    if holds and lease.outcome == "lost":
        job = jobs.change(connection, job.id, state="running", reason=None)
    return job, lease, holds


def take_heartbeat(visit: Visit, beat: Heartbeat) -> bool:
    """False if the agent should stop."""
    _, lease, holds = _locked(visit, beat.lease)
    if holds:
        seconds = max((visit.now - lease.started_at).total_seconds(), 0)
        told = {"seconds": seconds, "expires_at": expiry(visit), "outcome": None, "reason": None}
        leases.change(visit.connection, lease, **told, **beat.model_dump(include={"log"}, exclude_none=True))
    return holds


def take_report(visit: Visit, report: Report) -> StoredJob:
    """One that no longer holds the job counts towards the time spent, and for nothing else."""
    connection, project = visit.connection, visit.project
    job, lease, holds = _locked(visit, report.lease, has_result=report.ending == "done")
    if lease.outcome in (None, "lost", "cancelled"):
        seconds = max(min(report.seconds, (visit.now - lease.started_at).total_seconds()), 0)
        told = report.model_dump(include={"log", "joules"}, exclude_none=True)
        leases.change(connection, lease, seconds=seconds, **told)
    if not holds:
        return job
    leases.change(connection, lease, outcome=report.ending, reason=report.reason)
    reason = report.reason or "the agent gave no reason"
    if report.ending == "given_back":
        return take_back(connection, project, job, reason)
    if report.ending == "machine_fault":
        if not job.work.explain:  # a profiler can fail on a machine that measures well
            rest_agent(connection, project, lease, visit.now)
        return retry_or_fail(connection, project, job, reason)
    if report.ending == "commit_fault":
        return fail(connection, project, job, reason)
    if job.work.explain:
        return _end_profile(visit, job, lease, report)
    agents.change(connection, lease.agent_id, faults=0, resting_until=None)
    result = (
        _store_comparison(visit, job, lease, report)
        if job.work.base
        else _store_run(visit, job, lease, report)
    )
    return jobs.change(connection, job.id, state="done", result=result, reason=report.reason)


def _store_run(visit: Visit, job: StoredJob, lease: Lease, report: Report) -> str:
    if report.run is None:
        raise ConflictError(f"run: job {job.id} is done only with one")
    remote = remotes.find(visit.connection, visit.project.id)
    run = _as_leased(visit, job, lease, report.run, job.work.head)
    return runs.save(
        visit.connection, run.model_copy(update={"default_branch": remote and remote.head})
    ).public_id


def _store_comparison(visit: Visit, job: StoredJob, lease: Lease, report: Report) -> str:
    measured, identifier = report.comparison, uuid.uuid4().hex[:12]
    if measured is None or job.work.base is None:
        raise ConflictError(f"comparison: job {job.id} is done only with one")
    sides = {
        role: _as_leased(
            visit, job, lease, run, run.commit.model_copy(update={"sha": sha, "ancestors": []})
        ).model_copy(update={"comparison": identifier, "side": role})
        for role, run, sha in (("base", measured.base, job.work.base), ("head", measured.head, job.head))
    }
    # A row states its GPUs only if they are several, and the lease's testbed may have more than one.
    stated = {case_key(each.benchmark, each.params): each.gpus for each in measured.head.results}
    rows = [
        row.model_copy(update={"gpus": stated.get(case_key(row.benchmark, row.params), row.gpus)})
        for row in measured.comparison.results
    ]
    told = {"id": identifier, "project": visit.project.name, "testbed": lease.testbed, "results": rows}
    comparisons.save(
        visit.connection, ComparisonWithRuns(comparison=measured.comparison.model_copy(update=told), **sides)
    )
    return identifier


def _end_profile(visit: Visit, job: StoredJob, lease: Lease, report: Report) -> StoredJob:
    """What cannot be stored fails the job at once: another attempt would bring the same."""
    connection, explained = visit.connection, report.explanation
    if explained is None:  # it took the job for a comparison
        return fail(
            connection, visit.project, job, "its agent is from an older perfwatch, which cannot profile"
        )
    try:
        explanation = _explanation_as_leased(visit, job, lease, explained.explanation)
        explanations.save(
            connection,
            explained.model_copy(update={"explanation": explanation}),
            trusted=job.work.purpose != "pull_request",
            job_id=job.id,
        )
    except InvalidError as error:
        return fail(connection, visit.project, job, f"its results are not valid: {error}")
    return jobs.change(connection, job.id, state="done", result=explanation.id, reason=report.reason)


def _explanation_as_leased(visit: Visit, job: StoredJob, lease: Lease, told: Explanation) -> Explanation:
    if (told.base.sha, told.head.sha) != (job.work.base, job.head):
        raise InvalidError(f"they are of {told.base.sha[:8]}..{told.head.sha[:8]}")
    leased = {
        "id": uuid.uuid4().hex[:12],
        "project": visit.project.name,
        "testbed": lease.testbed,
        "base": told.base.model_copy(update={"dirty": False}),
        "head": told.head.model_copy(update={"dirty": False}),
    }
    return told.model_copy(update=leased)


def _as_leased(visit: Visit, job: StoredJob, lease: Lease, run: Run, commit: Commit) -> Run:
    if run.commit.sha != commit.sha:
        raise ConflictError(f"job {job.id} is of {commit.sha}, not {run.commit.sha}")
    if (most := max((each.gpus or 1 for each in run.results), default=1)) > len(lease.devices):
        raise ConflictError(
            f"job {job.id} was given {len(lease.devices)} of the {most} GPUs that a result states"
        )
    leased = {
        "project": visit.project.name,
        "purpose": job.work.purpose,
        "commit": commit,
        "testbed": lease.testbed,
    }
    return run.model_copy(
        update=leased | {"id": uuid.uuid4().hex, "dirty": False, "comparison": None, "side": None}
    )
