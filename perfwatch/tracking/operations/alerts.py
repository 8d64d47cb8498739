"""Alerts, their triage, and the changes behind them."""

from perfwatch.model.alert import Alert, AlertDetail, BulkTriage, Event, Finding, State, Triage
from perfwatch.model.fields import Id, Limit, Offset, Page, page_of
from perfwatch.store import alerts, explanations, jobs
from perfwatch.store.findings import worst_first
from perfwatch.tracking.alert_views import AlertViews
from perfwatch.tracking.operations.operation import Visit, operation


@operation("GET", "alerts", "read")
def list_alerts(
    visit: Visit, limit: Limit = 50, offset: Offset = 0, state: State | None = None, withdrawn: bool = False
) -> Page[Alert]:
    """The newest commit first. `withdrawn` adds those that history no longer shows."""
    chosen = alerts.AlertFilter([state] if state else None, withdrawn)
    page, total = alerts.newest(visit.connection, visit.project.id, chosen, limit, offset)
    views = AlertViews(visit.connection, visit.project, visit.pricing)
    return Page(items=[views.of(alert) for alert in page], total=total)


@operation("GET", "alerts/{number}", "read")
def get_alert(visit: Visit, number: Id) -> AlertDetail:
    """With what profiles say of it."""
    connection, project = visit.connection, visit.project
    alert = alerts.find(connection, project.id, number)
    ranges = alerts.ranges_of(connection, alert)
    at_heads = jobs.profiles_of(connection, project.id, {head for _, head in ranges})
    return AlertDetail(
        **dict(AlertViews(connection, project, visit.pricing).of(alert)),
        explanations=explanations.of_alert(connection, alert),
        profile=next(
            (job.shown() for job in reversed(at_heads) if (job.work.base, job.head) in ranges), None
        ),
    )


@operation("PATCH", "alerts/{number}", "write")
def triage_alert(visit: Visit, number: Id, body: Triage) -> Alert:
    """Set its state, owner, note or link. The audit trail records who did."""
    return AlertViews(visit.connection, visit.project).of(_triaged(visit, number, body))


@operation("PATCH", "alerts", "write")
def triage_alerts(visit: Visit, body: BulkTriage) -> list[int]:
    """The same for several: all of them, or none. Returns their numbers."""
    return [_triaged(visit, number, body).number for number in dict.fromkeys(body.numbers)]


def _triaged(visit: Visit, number: int, triage: Triage) -> alerts.StoredAlert:
    alert = alerts.find(visit.connection, visit.project.id, number)
    given = triage.model_dump(include=set(alerts.TRIAGE), exclude_unset=True)
    alert = alerts.triage(visit.connection, alert, visit.actor, given)
    return alerts.change(visit.connection, alert, known=alert.known_now()) if "state" in given else alert


@operation("GET", "alerts/{number}/changes", "read")
def list_alert_changes(visit: Visit, number: Id, limit: Limit = 100, offset: Offset = 0) -> Page[Finding]:
    """Every series that moved, worst first."""
    alert = alerts.find(visit.connection, visit.project.id, number)
    page, total = worst_first(
        visit.connection, visit.project.id, alert_id=alert.id, settled=True, limit=limit, offset=offset
    )
    return Page(items=page, total=total)


@operation("GET", "alerts/{number}/events", "read")
def list_alert_events(visit: Visit, number: Id, limit: Limit = 100, offset: Offset = 0) -> Page[Event]:
    """Its audit trail, oldest first."""
    alert = alerts.find(visit.connection, visit.project.id, number)
    return page_of(alerts.events_of(visit.connection, alert), limit, offset)


@operation("GET", "suspicions", "read")
def list_suspicions(visit: Visit, limit: Limit = 100, offset: Offset = 0) -> Page[Finding]:
    """Changes that history is not yet conclusive about, worst first. Most are noise."""
    page, total = worst_first(visit.connection, visit.project.id, settled=False, limit=limit, offset=offset)
    return Page(items=page, total=total)
