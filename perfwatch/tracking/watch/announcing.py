"""What people are told. It enters the outbox in the transaction that stores the alerts."""

from collections.abc import Sequence

from perfwatch.report.alerts import digest, notification
from perfwatch.store import alerts, outbox
from perfwatch.store.alerts import StoredAlert
from perfwatch.store.database import Connection
from perfwatch.store.projects import StoredProject
from perfwatch.tracking.showing import AlertViews

MOST_SEPARATE_MESSAGES = 3  # an imported history must not flood a channel
GOOD_NEWS_TOLD, BAD_NEWS_TOLD = 1, 2


def announce(
    connection: Connection, project: StoredProject, filed: Sequence[tuple[StoredAlert, bool]]
) -> None:
    """An alert is told of once, again if good news turns bad, and when it is fixed."""
    news = []
    for alert, just_fixed in filed:
        gravity = BAD_NEWS_TOLD if alert.evidence.bad else GOOD_NEWS_TOLD
        if (just_fixed and alert.announced) or (gravity > alert.announced and alert.state != "fixed"):
            news.append(alert)
        alerts.change(connection, alert, announced=max(gravity, alert.announced))
    if not (news and outbox.targets_of(connection, project.id)):
        return
    views = AlertViews(connection, project)
    shown = [views.of(alert) for alert in reversed(news)]
    if len(shown) > MOST_SEPARATE_MESSAGES:
        outbox.post(connection, project.id, *digest(project.name, shown))
        return
    for view in reversed(shown):
        outbox.post(connection, project.id, *notification(project.name, view))
