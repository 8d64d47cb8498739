"""Why an alert is believed: its history, the comparison that confirmed it, and the search for its commit."""

from typing import NamedTuple

from perfwatch.model.alert import Alert, Finding
from perfwatch.model.bisection import Stage
from perfwatch.model.comparison import Comparison, Row
from perfwatch.model.investigation import Investigation
from perfwatch.model.job import Job
from perfwatch.report.alerts import culprit_of
from perfwatch.report.comparison import is_noise, worst_cases_first
from perfwatch.store import comparisons, jobs
from perfwatch.tracking.browsing.charts import Charting
from perfwatch.tracking.browsing.metrics import headline_metrics
from perfwatch.tracking.browsing.places import around
from perfwatch.tracking.operations.operation import Visit
from perfwatch.tracking.operations.series import find_series
from perfwatch.tracking.pulls.pricing import priced

COMMITS_AROUND = 40


class Step(NamedTuple):
    job: Job
    stage: Stage | None  # None for measuring the old commit again
    row: Row | None  # on what was suspected


def history_around(visit: Visit, alert: Alert) -> Charting | None:
    """Of its worst change: that metric, and the case's cost."""
    line = visit.timeline.line(alert.branch)
    if not alert.changes or alert.commit not in line.positions:
        return None
    case, metric = find_series(visit.timeline, alert.changes[0].series)
    last = line.positions[alert.commit]
    span = around(line, line.positions.get(alert.last_before or "", last), last, COMMITS_AROUND)
    others = [name for name in headline_metrics(case) if name not in case.members and name != metric]
    return Charting(visit, line, span, [case], [metric, *others])


def side_by_side(visit: Visit, alert: Alert) -> Comparison | None:
    """The one that proved it; or else any that compared its commit with the one before."""
    project = {visit.project.name}
    if alert.proof and alert.proof.comparison:
        return comparisons.load(visit.connection, alert.proof.comparison, project)
    if not (alert.last_before and alert.changes):
        return None
    stored = comparisons.newest(visit.connection, project, 20, base=alert.last_before, head=culprit_of(alert))
    alike = (each.id for each in stored if each.testbed.label == alert.changes[0].testbed)
    return next((comparisons.load(visit.connection, each, project) for each in alike), None)


def steps_of(visit: Visit, investigation: Investigation) -> list[Step]:
    """Oldest first."""
    suspected = [*investigation.findings, *investigation.suspicions]
    steps = []
    for job in jobs.of_investigation(visit.connection, investigation.id):
        probe = job.work.probe
        rows = comparisons.load(visit.connection, job.result).results if probe and job.result else []
        steps.append(Step(job.shown(), probe.stage if probe else None, _row_on(suspected, rows)))
    return steps


def _row_on(suspected: list[Finding], rows: list[Row]) -> Row | None:
    by_name = {(row.case, row.metric): row for row in rows}
    return next(filter(None, (by_name.get((each.case, each.metric)) for each in suspected)), None)


def worst_of(visit: Visit, comparison: Comparison, count: int) -> Comparison:
    """Its worst cases that changed, or else its first; at the project's price."""
    ranked = worst_cases_first(comparison)
    cases = [rows for rows in ranked if not is_noise(rows)] or ranked
    price = priced(visit.pricing, comparison).gpu_hour_price
    rows = [row for rows in cases[:count] for row in rows]
    return comparison.model_copy(update={"results": rows, "gpu_hour_price": price})
