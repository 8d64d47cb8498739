"""What profiles say of an alert or a comparison, or else how to get one."""

from collections.abc import Sequence
from typing import NamedTuple

from perfwatch.model.alert import Alert, Finding
from perfwatch.model.chart import RooflinePlot
from perfwatch.model.comparison import Comparison, Row
from perfwatch.model.explanation import CaseExplanation, Explanation
from perfwatch.model.fields import CaseKey, case_key
from perfwatch.model.job import MOST_PROFILED, Job
from perfwatch.model.verdict import Verdict
from perfwatch.report.comparison import worst_cases_first
from perfwatch.store import explanations, jobs, pulls
from perfwatch.tracking.browsing.roofline import roofline_plot
from perfwatch.tracking.fleet.roster import served_testbeds
from perfwatch.tracking.operations.alerts import get_alert
from perfwatch.tracking.operations.operation import Visit


class Explained(NamedTuple):
    explanation: Explanation
    position: int

    @property
    def case(self) -> CaseExplanation:
        return self.explanation.cases[self.position]


class Offer(NamedTuple):
    """An explanation that could be made."""

    base: str
    head: str | None  # None for a working tree
    testbed: str
    cases: list[str]
    series: list[int]  # empty unless an agent can be asked


class Causes(NamedTuple):
    cases: list[Explained]  # worst first
    with_roofline: Explanation | None
    plot: RooflinePlot | None
    job: Job | None  # one that is unfinished, or that is the reason why there is no profile
    offer: Offer | None


def worst_first(explanation: Explanation) -> list[int]:
    """The positions of its cases."""
    return sorted(range(len(explanation.cases)), key=lambda position: _rank(explanation.cases[position]))


def of_alert(visit: Visit, alert: Alert) -> Causes:
    detail = get_alert.function(visit, alert.number)
    worse = [each for each in detail.changes if each.is_bad and each.verdict is not Verdict.FAILED]
    moves = [each for each in worse if each.is_move]
    offer = None
    if moves and alert.last_before and alert.suspect_count and not alert.withdrawn:
        alike = [each for each in moves if each.testbed == moves[0].testbed]
        offer = _offer(visit, alert.last_before, alert.first_after, alike[0].testbed, alike)
    causes, own = _causes(detail.explanations, detail.profile, offer), set(map(_key, worse))
    # An explanation made by hand may hold cases that the alert is not about.
    return causes._replace(cases=sorted(causes.cases, key=lambda each: _key(each.case) not in own))


def of_comparison(visit: Visit, comparison: Comparison, is_stored: bool) -> Causes:
    base, head = comparison.base, comparison.head
    judged = [row for rows in worst_cases_first(comparison) for row in rows if row.change is not None]
    wanted = [row for row in judged if row.raises_alarm] or judged[:1]
    testbed = comparison.testbed.using(wanted[0].gpus if wanted else None).label
    wanted = [row for row in wanted if comparison.testbed.using(row.gpus).label == testbed]
    offer = _offer(visit, base.sha, None if head.dirty else head.sha, testbed, wanted) if wanted else None
    if head.dirty:
        return _causes([], None, offer)
    found = explanations.of_comparison(visit.connection, comparison) if is_stored else []
    pull = comparison.pull_request.number if comparison.pull_request else None
    job = _newest_job(visit, base.sha, head.sha, testbed, pull)
    return _causes(found or _between(visit, base.sha, head.sha, testbed), job, offer)


def of_commits(visit: Visit, base: str, head: str, testbed: str | None) -> Causes:
    """Of two that have no verdicts, and so no case to offer."""
    return _causes(_between(visit, base, head, testbed), _newest_job(visit, base, head, testbed), None)


def _between(visit: Visit, base: str, head: str, testbed: str | None) -> list[Explanation]:
    """Those that were made on the testbed, if any was; and else the others, such as a laptop's."""
    found = explanations.between(visit.connection, visit.project.name, base, head)
    return [each for each in found if each.testbed.label == testbed] or found


def _rank(case: CaseExplanation) -> tuple[bool, bool, int, float]:
    urgency = list(Verdict).index(case.verdict or Verdict.UNAVAILABLE)
    return bool(case.unavailable), not case.findings, urgency, -abs(case.change or 0)


def _key(named: CaseExplanation | Row | Finding) -> CaseKey:
    return case_key(named.benchmark, named.params)


def _causes(newest_first: Sequence[Explanation], job: Job | None, offer: Offer | None) -> Causes:
    every = [Explained(each, position) for each in newest_first for position in range(len(each.cases))]
    latest: dict[tuple[str, CaseKey], Explained] = {}
    # A later attempt that gave no profile does not hide an earlier one that did.
    for each in sorted(every, key=lambda each: bool(each.case.unavailable)):
        latest.setdefault((each.explanation.testbed.label, _key(each.case)), each)
    cases = sorted(latest.values(), key=lambda each: _rank(each.case))
    profiled = {
        (testbed, each.case.case) for (testbed, _), each in latest.items() if not each.case.unavailable
    }
    is_lacking = (offer.testbed, offer.cases[0]) not in profiled if offer else not profiled
    is_coming = job is not None and job.state in jobs.UNFINISHED
    has_failed = job is not None and job.state in ("failed", "cancelled") and is_lacking
    with_roofline = next((each for each in newest_first if each.roofline), None)
    return Causes(
        cases,
        with_roofline,
        roofline_plot(with_roofline.roofline) if with_roofline and with_roofline.roofline else None,
        job if is_coming or has_failed else None,
        offer if is_lacking and not is_coming else None,
    )


def _newest_job(
    visit: Visit, base: str, head: str, testbed: str | None, pull: int | None = None
) -> Job | None:
    connection, project_id = visit.connection, visit.project.id
    at_head = jobs.profiles_of(connection, project_id, [head])
    rounds = pulls.record_of(connection, project_id, pull).rounds if pull else []
    at_head += [
        jobs.find(connection, project_id, job)
        for each in rounds
        if each.head == head
        for job in each.profiles
    ]
    alike = (job for job in reversed(at_head) if job.work.base == base and testbed in (None, job.testbed))
    return next((job.shown() for job in alike), None)


def _offer(
    visit: Visit, base: str, head: str | None, testbed: str, worst: Sequence[Row] | Sequence[Finding]
) -> Offer:
    wanted = dict(list({_key(each): each.case for each in worst}.items())[:MOST_PROFILED])
    can_ask = (
        head not in (None, base)
        and testbed in served_testbeds(visit.connection, visit.project, visit.now)
        and all(visit.timeline.line_with(sha) for sha in (base, head) if sha)
    )
    series = [
        case.series_ids[0]
        for case in (visit.timeline.cases if can_ask else [])
        if case.testbed == testbed and case_key(case.benchmark, case.params) in wanted
    ]
    return Offer(base, head, testbed, list(wanted.values()), series)
