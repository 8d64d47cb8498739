"""Jobs and agents in words, for listings and an operator's notifications."""

import shlex

from perfwatch.model.agent import Device
from perfwatch.model.job import Job
from perfwatch.report.alerts import short


def _command(words: str, project: str) -> str:
    return f"perfwatch {words} --project {shlex.quote(short(project))}"


def quarantine_notice(project: str, agent: str, device: Device) -> tuple[str, str]:
    """Like the other notices, a title and a body."""
    release = _command(f"agents release {shlex.quote(short(device.id))}", project)
    body = (
        f"{short(device.id)} gets no more jobs: {short(device.reason or '')}.\nOnce it is mended: {release}"
    )
    return f"{short(project)}: a GPU of {short(agent)} is quarantined", body


def job_notice(project: str, job: Job) -> tuple[str, str]:
    body = f"{short(job.reason or '')}\nDetails: {_command(f'jobs show {job.id}', project)}"
    return f"{short(project)}: {job.head[:8]} was not measured on {short(job.testbed or '')}", body


def remote_notice(project: str, error: str) -> tuple[str, str]:
    body = f"No new commit has been seen for an hour: {short(error)}\nDetails: {_command('jobs', project)}"
    return f"{short(project)}: its repository cannot be read", body


def job_kind(job: Job) -> str:
    if job.explain:
        return "profile"
    if job.purpose == "history":
        return "rerun" if job.priority == "confirmation" else job.priority
    return "fork" if job.fork else job.purpose.replace("_", " ")
