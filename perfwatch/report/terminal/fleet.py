"""The queue, its agents and investigations as terminal text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfwatch.model.agent import Agent
from perfwatch.model.investigation import Investigation
from perfwatch.model.job import Job, JobWithAttempts, Queue, Usage
from perfwatch.report import numbers
from perfwatch.report.alerts import short, trade_off
from perfwatch.report.cost import money
from perfwatch.report.fleet import job_kind
from perfwatch.report.text import one_line, plain, table_lines


def queue_lines(queue: Queue) -> Iterator[Text]:
    held = f", {queue.held:,} held" if queue.held else ""
    spent = f"{queue.gpu_hours_today:.2f} of today's {queue.daily_gpu_hours:g} GPU hours are spent"
    yield one_line(f"{queue.waiting:,} waiting, {queue.running:,} running{held}. {spent}.", "bold")
    if queue.repository is None:
        yield one_line(
            "No repository is watched; `perfwatch project set --repository URL` names one.", "yellow"
        )
    elif queue.remote_error:
        yield one_line(f"The repository cannot be read: {queue.remote_error}", "red")
    elif queue.remote_seen_at is None:
        yield one_line("The repository has not been looked at yet; `perfwatch serve` does that.", "yellow")
    elif not queue.testbeds:
        yield one_line("Pushes are queued once `perfwatch agent` has registered a testbed.", "yellow")


JOB_COLUMNS = ("id", "state", "for", "commits", "testbed", "note")


def job_cells(job: Job) -> tuple[str, ...]:
    return (
        str(job.id),
        job.state,
        job_kind(job),
        f"{job.base[:8]}..{job.head[:8]}" if job.base else job.head[:8],
        job.testbed or "any",
        short(job.reason or ", ".join(map(str, job.explain)) or job.key or job.branch or ""),
    )


def attempt_lines(job: JobWithAttempts) -> Iterator[Text]:
    yield from table_lines(JOB_COLUMNS, [job_cells(job)])
    for attempt in job.attempts:
        yield Text()
        outcome = (attempt.outcome or "running").replace("_", " ")
        began = f"{attempt.started_at:%F %T} UTC, {attempt.agent}, {numbers.duration(attempt.seconds)}"
        yield one_line(f"{began}: {outcome}", "bold")
        yield from (
            plain(text.strip(), style) for text, style in ((attempt.log, "dim"), (attempt.reason, "")) if text
        )


def agent_lines(agents: Sequence[Agent]) -> Iterator[Text]:
    rows = [
        (a.name, f"{a.seen_at:%F %T}", _doing(a), ", ".join(a.takes).replace("_", " "), a.testbed)
        for a in agents
    ]
    yield from table_lines(("agent", "last heard (UTC)", "doing", "takes", "testbed"), rows)
    for device in {device.id: device for agent in agents for device in agent.devices}.values():
        if device.health != "healthy":
            yield one_line(f"{device.id} is {device.health}: {device.reason}", "red")


def _doing(agent: Agent) -> str:
    if agent.job:
        return f"job {agent.job}"
    if all(device.health == "quarantined" for device in agent.devices):
        return "quarantined"
    return f"resting until {agent.resting_until:%T}" if agent.resting_until else "nothing"


def usage_lines(usage: Sequence[Usage]) -> Iterator[Text]:
    def figures(some: Sequence[Usage]) -> tuple[str, ...]:
        energies = [each.kwh for each in some if each.kwh is not None]
        priced = all(each.dollars is not None for each in some)
        return (
            f"{sum(each.attempts for each in some):,}",
            f"{sum(each.gpu_hours for each in some):,.3f}",
            f"{sum(energies):,.3f}" if energies else numbers.NOTHING,
            money(sum(each.dollars or 0 for each in some) if priced else None),
        )

    rows = [(str(each.day), each.purpose.replace("_", " "), *figures([each]), each.testbed) for each in usage]
    header = ("day", "for", "attempts", "GPU hours", "kWh", "cost", "testbed")
    yield from table_lines(header, [*rows, ("in all", "", *figures(usage), "")])
    for reason in dict.fromkeys(each.reason for each in usage if each.reason):
        yield one_line(f"{reason}; `perfwatch price set` gives one.", "dim")


def investigation_lines(investigations: Sequence[Investigation]) -> Iterator[Text]:
    for each in investigations:
        first, count = each.suspicions[0], len({suspicion.case for suspicion in each.suspicions})
        yield one_line(f"{each.id}  {each.state}", "bold") + one_line(
            f"  {each.good[:8]}..{each.bad[:8]} on {each.testbed}"
            + (f", after {each.follows}" if each.follows else "")
        )
        more = f"; and {numbers.counted(count - 1, 'more case')}" if count > 1 else ""
        suspected = trade_off([suspicion for suspicion in each.suspicions if suspicion.case == first.case])
        yield one_line(f"   Suspected of {first.case}: {suspected}{more}.")
        proof = each.findings[0].proof if each.findings else None
        culprit = f"{proof.culprit[:8]} {proof.subject}: " if proof and proof.culprit else ""
        if each.reason:
            yield one_line(f"   Outcome: {culprit}{each.reason}.")
