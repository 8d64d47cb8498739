"""When an alert changes its own state, and what people are told. It is all stored with the pass."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from perfwatch.report.alerts import MOST_LINES, digest, notification
from perfwatch.store import alerts, outbox
from perfwatch.store.alerts import StoredAlert
from perfwatch.store.database import Connection
from perfwatch.store.projects import StoredProject
from perfwatch.tracking.showing import AlertViews
from perfwatch.tracking.watch.grouping import Group
from perfwatch.tracking.watch.reconciling import Filed

MOST_SEPARATE_MESSAGES = 3  # an imported history must not flood a channel
MUCH_WORSE = 2  # times the known size, which is more than its estimate wanders
UNHEARD_FOR = timedelta(hours=1)


def follow_up(connection: Connection, project: StoredProject, filed: Iterable[Filed], now: datetime) -> None:
    news = [
        changed
        for alert, group, was_over in filed
        if not _may_be_catching_up(group, now) and (changed := _advanced(connection, alert, was_over))
    ]
    if not (news and outbox.targets_of(connection, project.id)):
        return
    views = AlertViews(connection, project)
    if len(news) <= MOST_SEPARATE_MESSAGES:
        for alert in news:
            outbox.post(connection, project.id, *notification(project.name, views.of(alert)))
        return
    news.sort(key=lambda alert: (alert.state == "fixed", not alert.evidence.bad, -alert.position))
    first = [views.of(alert) for alert in news[:MOST_LINES]]
    outbox.post(connection, project.id, *digest(project.name, first, len(news)))


def _may_be_catching_up(group: Group, now: datetime) -> bool:
    """A testbed that works through old commits looks silent until it arrives. A later pass tells."""
    findings = [each.finding for each in group.members]
    return all(
        each.last_received_at and not each.recovered_at and now - each.last_received_at < UNHEARD_FOR
        for each in findings
    )


def _advanced(connection: Connection, alert: StoredAlert, was_over: bool) -> StoredAlert | None:
    """The alert, if there is news of it: it is new, it is fixed, or it is worse than people know."""
    known, worst = alert.known, alert.evidence.worst
    if alert.evidence.recovered_at:
        # Once only, so that someone who reopens it has the last word.
        if was_over or alert.state not in ("open", "acknowledged"):
            return None
        alert = alerts.change(connection, alert, known={})  # so that a relapse is news
        alert = alerts.triage(connection, alert, None, {"state": "fixed"})
        return alert if known else None
    if known is not None:
        if all(kind in known and size <= MUCH_WORSE * known[kind] for kind, size in worst.items()):
            return None
        alerts.record(connection, alert, "worsened", summary=alert.evidence.summary)
        if alert.state != "acknowledged":  # whoever closed it did not see this
            alert = alerts.triage(connection, alert, None, {"state": "open"})
    return alerts.change(connection, alert, known=alert.known_now())
