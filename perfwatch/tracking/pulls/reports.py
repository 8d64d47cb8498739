"""From a round's jobs to what its pull request is told."""

from collections import defaultdict
from dataclasses import dataclass

from perfwatch.caching import cached_property
from perfwatch.model.comparison import Comparison
from perfwatch.model.github import Round
from perfwatch.model.pull import Part, PullReport, Stage, lacks_baseline
from perfwatch.store import comparisons, leases
from perfwatch.store.jobs import UNFINISHED, StoredJob
from perfwatch.tracking.cost.pricing import Pricing
from perfwatch.tracking.fleet import roster
from perfwatch.tracking.pulls.pricing import priced
from perfwatch.tracking.pulls.rounds import UNTAKEN, Rounds
from perfwatch.tracking.timeline import Timeline


@dataclass
class Reports:
    rounds: Rounds
    public_url: str | None

    @cached_property
    def _pricing(self) -> Pricing:
        return Pricing(self.rounds.connection, Timeline(self.rounds.connection, self.rounds.project))

    def results_of(self, round_: Round) -> list[str]:
        return [job.result for job in self.rounds.jobs_of(round_) if job.result]

    def of(self, round_: Round) -> PullReport:
        record, pull = self.rounds.record, self.rounds.sight.pull
        by_testbed: dict[str | None, list[StoredJob]] = defaultdict(list)
        for job in self.rounds.jobs_of(round_):
            by_testbed[job.testbed].append(job)
        is_current = round_ is record.current
        notices = [record.notice] if record.notice and is_current else []
        notices += [
            f"The run of {job.work.bench[0]} gave no result: {job.reason}"
            for _, *later in by_testbed.values()
            for job in later[-1:]
            if job.state in ("failed", "cancelled") and not round_.ended
        ]
        parts = [
            self._part(round_, *own).model_copy(update={"name": testbed if len(by_testbed) > 1 else ""})
            for testbed, own in by_testbed.items()
        ]
        return PullReport(
            number=pull.number,
            head=pull.head.sha if round_.queue_ref else round_.head,
            parts=parts or [self._without_jobs(round_)],
            takes_commands=is_current,
            acceptances=record.acceptances,
            explained=record.explained,
            notices=notices,
        )

    def _without_jobs(self, round_: Round) -> Part:
        if round_.ended:
            return Part(stage="cancelled", reason=round_.ended)
        if not self.rounds.may_run(round_):
            ahead = "it is queued behind a fork that is not approved" if round_.forks_ahead else None
            return Part(stage="unapproved", reason=ahead)
        if round_.base is None:
            return Part(stage="failed", reason=f"GitHub finds no merge base with {round_.base_branch}")
        return Part(stage="failed", reason="the project has no repository for agents to fetch")

    def _part(self, round_: Round, usual: StoredJob, *asked: StoredJob) -> Part:
        if unfinished := [job for job in (usual, *asked) if job.state in UNFINISHED]:
            if any(job.state == "running" for job in unfinished):
                return Part(stage="running")
            return Part(stage="queued", reason=self._why_waiting(unfinished[0]))
        if usual.result is None:
            return Part(stage=self._ending(usual), reason=usual.reason)
        comparison = comparisons.load(self.rounds.connection, usual.result)
        for result in (job.result for job in asked if job.result):
            comparison = _updated(comparison, comparisons.load(self.rounds.connection, result))
        price = priced(self._pricing, comparison)
        label = round_.base_branch if round_.queue_ref else f"merge base with {round_.base_branch}"
        base = comparison.base.model_copy(update={"label": label})
        return Part(
            stage="done",
            comparison=comparison.model_copy(update={"base": base, "gpu_hour_price": price.gpu_hour_price}),
            impact=price.impact,
            url=self.public_url and f"{self.public_url.rstrip('/')}/comparisons/{comparison.id}",
        )

    def _ending(self, job: StoredJob) -> Stage:
        if job.state == "cancelled":
            return "lost" if job.reason == UNTAKEN else "cancelled"
        lease = leases.latest(self.rounds.connection, job.id)
        return "failed" if lease and lease.outcome == "commit_fault" else "lost"

    def _why_waiting(self, job: StoredJob) -> str | None:
        if job.reason:
            return f"it is tried again, since {job.reason}"
        project = self.rounds.project
        appetites = [
            roster.appetite_of(agent, project)
            for agent in roster.remembered(self.rounds.connection, project, self.rounds.now)
        ]
        if any(
            job.testbed in (None, each.testbed) and (each.forks if job.work.fork else each.pull_requests)
            for each in appetites
        ):
            return None
        kind = "forks (with --isolate)" if job.work.fork else "pull requests"
        return f"no agent{f' on {job.testbed}' if job.testbed else ''} takes {kind} yet"


def _updated(earlier: Comparison, later: Comparison) -> Comparison:
    """A second look undoes an alarm only with a verdict on it, and other cases supply no missing baseline."""
    told = {(row.case, row.metric) for row in later.results if row.verdict.is_judged or row.newly_failed}
    told_cases = {case for case, _ in told}
    standing = [
        row
        for row in earlier.results
        if row.raises_alarm
        and not (row.case in told_cases if row.newly_failed else (row.case, row.metric) in told)
    ]
    if _is_baseline_still_missing(earlier, later):
        rows = earlier.results
    else:
        measured, kept = {row.case for row in later.results}, {(row.case, row.metric) for row in standing}
        rows = [row for row in earlier.results if row.case not in measured or (row.case, row.metric) in kept]
        rows += [row for row in later.results if (row.case, row.metric) not in kept]
    note = f"Some cases were measured again on request, on {later.testbed.label} (comparison {later.id})."
    notes = list(dict.fromkeys([*earlier.notes, *later.notes, note]))
    # A first job that selected nothing has no page worth a link.
    return (earlier if earlier.results else later).model_copy(update={"results": rows, "notes": notes})


def _is_baseline_still_missing(earlier: Comparison, later: Comparison) -> bool:
    if not lacks_baseline(earlier) or any(row.raises_alarm for row in (*earlier.results, *later.results)):
        return False
    uncompared = {row.case for row in earlier.results if not row.is_left_out}
    return not any(row.case in uncompared and row.verdict.is_judged for row in later.results)
