"""Hands an agent its next job. It takes no lock on the project, so agents do not wait for each other."""

from dataclasses import replace
from datetime import datetime, timedelta

from perfwatch.errors import ConflictError
from perfwatch.model.job import Assignment, Claim, Offer
from perfwatch.model.run import Testbed
from perfwatch.store import agents, history, investigations, jobs, leases, remotes
from perfwatch.store.agents import StoredAgent
from perfwatch.store.jobs import Appetite, StoredJob
from perfwatch.store.leases import Lease
from perfwatch.store.projects import find_project
from perfwatch.tracking.fleet.roster import appetite_of, parts_of, testbed_of
from perfwatch.tracking.fleet.spending import gpu_hours_today
from perfwatch.tracking.operations.operation import Visit

HEARTBEATS_PER_LEASE = 6
LONGEST_HEARTBEAT_SECONDS = 10  # which is how soon a cancelled job frees its GPU
# So long at most, a profile leaves the cards to work that is about to be queued, which may raise an alert.
PROFILES_GIVE_WAY = timedelta(minutes=5)
BUSY = "it stands aside while its devices are busy"


def expiry(visit: Visit) -> datetime:
    return visit.now + timedelta(seconds=visit.settings.lease_seconds)


def offer(visit: Visit, agent: StoredAgent, claim: Claim) -> Offer:
    connection, project = visit.connection, visit.project
    # This also makes a repeated claim wait for the first.
    agents.change(connection, agent.id, seen_at=visit.now)
    if project.settings.repository is None:
        return Offer(reason="the project has no repository; `perfwatch project set --repository` names one")
    if earlier := leases.with_key(connection, claim.lease):  # its answer was lost on the way
        if earlier.agent_id != agent.id or earlier.outcome:
            raise ConflictError("lease: this key has been used")
        return Offer(
            assignment=_assignment(visit, jobs.find(connection, project.id, earlier.job_id), earlier)
        )

    testbed, appetite = testbed_of(agent, project), appetite_of(agent, project)
    records = agents.records_of(connection, project.id, agent.registration.devices).values()
    usable = [record.id for record in records if record.health != "quarantined"]
    unusable = "".join(f"; {r.id} is quarantined: {r.reason}" for r in records if r.id not in usable)
    too_few = f"a job needs {testbed.count} of its devices, and {len(usable)} can be used{unusable}"
    if not usable:
        return Offer(reason=too_few)
    appetite = _with_cards(appetite, testbed, len(usable))
    remote = remotes.find(connection, project.id)
    reason = (
        f"the service cannot read the repository: {remote.error}"
        if remote and remote.error
        else "the queue is empty"
    )
    if appetite.only_parts:
        reason = f"{too_few}; it takes only experiments on smaller cases"
    if appetite.branches and gpu_hours_today(visit) >= project.settings.daily_gpu_hours:
        appetite = replace(appetite, branches=False)
        reason = f"today's {project.settings.daily_gpu_hours:g} GPU hours are spent"

    # Before the claim: work that is on its way now is in the queue by then, or still on its way.
    on_its_way = appetite.branches and _is_work_on_its_way(visit)
    free = [device for device in usable if device in claim.free]
    if not free:
        return _later(visit, appetite, on_its_way, BUSY)
    if agent.resting_until and agent.resting_until > visit.now:
        why = f"it rests until {agent.resting_until:%T} UTC, since its last job failed on this machine"
        return _later(visit, appetite, on_its_way, why)
    profiles_ready_by = visit.now - PROFILES_GIVE_WAY if on_its_way else None
    for_now = _with_cards(appetite, testbed, len(free))
    job = jobs.claim(connection, project.id, for_now, visit.now, profiles_ready_by)
    if job is None and for_now != appetite:
        return _later(visit, appetite, on_its_way, BUSY)
    if job is None:
        unrestricted = replace(appetite, pull_requests=True, forks=True)
        if on_its_way and jobs.count(connection, project.id, appetite, "queued", visit.now):
            reason = "a profile gives way to work that may be about to be queued"
        elif unrestricted != appetite and jobs.count(
            connection, project.id, unrestricted, "queued", visit.now
        ):
            reason = "only pull requests are waiting, and it takes those only with --isolate"
        if held := leases.jobs_by_agent(connection, project.id).get(agent.id):
            return Offer(
                reason=f"job {held}, from before it was started, has yet to time out", more_soon=True
            )
        return _later(visit, appetite, on_its_way, reason)
    testbed = parts_of(testbed, len(free)).get(job.testbed or "", testbed)
    if len(free) > testbed.count:  # a job that is building has let go of its cards, and will want them back
        free.sort(key=leases.devices_out(connection).__contains__)
    devices = free[: testbed.count]
    lease = leases.add(connection, claim.lease, job.id, agent.id, testbed, devices, visit.now, expiry(visit))
    return Offer(assignment=_assignment(visit, job, lease))


def _with_cards(appetite: Appetite, testbed: Testbed, cards: int) -> Appetite:
    return replace(appetite, parts=tuple(parts_of(testbed, cards)), only_parts=cards < testbed.count)


def _later(visit: Visit, appetite: Appetite, on_its_way: bool, reason: str) -> Offer:
    waiting = jobs.count(visit.connection, visit.project.id, appetite, "queued", visit.now)
    return Offer(reason=reason, more_soon=on_its_way or waiting > 0)


def _is_work_on_its_way(visit: Visit) -> bool:
    """Asked in the order that work moves, since each query sees what has happened by then."""
    connection, project = visit.connection, visit.project
    remote = remotes.find(connection, project.id)
    return (
        (remote is not None and remote.awaits_look)
        or project.analysed_revision < project.revision
        or bool(investigations.awaiting_next_step(connection, project.id))
        or find_project(connection, project.name).revision > project.revision
    )


def _assignment(visit: Visit, job: StoredJob, lease: Lease) -> Assignment:
    project, chosen = visit.project, visit.project.settings
    assert chosen.repository is not None
    is_history = job.work.purpose == "history"
    return Assignment(
        job=job.id,
        project=project.name,
        repository=chosen.repository,
        work=job.work,
        devices=lease.devices,
        bench=chosen.bench,
        tags=chosen.tags,
        threshold=chosen.threshold,
        control=history.last_success(visit.connection, project.id, lease.testbed.label)
        if is_history
        else None,
        heartbeat_seconds=min(visit.settings.lease_seconds / HEARTBEATS_PER_LEASE, LONGEST_HEARTBEAT_SECONDS),
        limit_seconds=chosen.job_hours * 3600,
    )
