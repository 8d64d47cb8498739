"""When an alert changes its own state, and what people are told. It is all stored with the pass."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from perfwatch.model.alert import Alert, Impact, Kind
from perfwatch.report.alerts import MOST_LINES, digest, notification
from perfwatch.store import alerts, outbox
from perfwatch.store.alerts import StoredAlert
from perfwatch.store.database import Connection
from perfwatch.tracking.alert_views import AlertViews
from perfwatch.tracking.cost.pricing import Pricing
from perfwatch.tracking.timeline import Timeline
from perfwatch.tracking.watch.grouping import Group
from perfwatch.tracking.watch.reconciling import Filed

MOST_SEPARATE_MESSAGES = 3  # an imported history must not flood a channel
MUCH_WORSE = 2  # times the known size, which is more than its estimate wanders
UNHEARD_FOR = timedelta(hours=1)


def follow_up(connection: Connection, timeline: Timeline, filed: Iterable[Filed], now: datetime) -> None:
    project = timeline.project
    news = [
        (changed, _news_of_the_machine(alert, group))
        for alert, group, was_over in filed
        if not _may_be_catching_up(group, now) and (changed := _advanced(connection, alert, was_over))
    ]
    if not (news and outbox.targets_of(connection, project.id)):
        return
    views = AlertViews(connection, project, Pricing(connection, timeline))
    if len(news) <= MOST_SEPARATE_MESSAGES:
        for alert, part in news:
            outbox.post(connection, project.id, *notification(project.name, _told(views.of(alert), part)))
        return
    news.sort(key=lambda each: (each[0].state == "fixed", not each[0].evidence.bad, -each[0].position))
    first = [_told(views.of(alert), part) for alert, part in news[:MOST_LINES]]
    outbox.post(connection, project.id, *digest(project.name, first, len(news)))


def _news_of_the_machine(alert: StoredAlert, group: Group) -> Group | None:
    """Its environment changes, if people know the rest. The whole alert would blame the commit once more."""
    if alert.known is None or alert.evidence.kind == "environment" or _worsened(alert) != {"environment"}:
        return None
    return replace(group, members=[each for each in group.members if each.finding.kind == "environment"])


def _told(alert: Alert, part: Group | None) -> Alert:
    if part is None:
        return alert
    changes = sorted((each.finding for each in part.members), key=lambda each: -each.urgency)
    return alert.model_copy(update=dict(part.evidence()) | {"changes": changes, "impact": Impact()})


def _worsened(alert: StoredAlert) -> set[Kind]:
    """The kinds of bad news that people have not heard, or not at nearly this size."""
    known, worst = alert.known or {}, alert.evidence.worst
    return {kind for kind, size in worst.items() if kind not in known or size > MUCH_WORSE * known[kind]}


def _may_be_catching_up(group: Group, now: datetime) -> bool:
    """A testbed that works through old commits looks silent until it arrives. A later pass tells."""
    findings = [each.finding for each in group.members]
    return all(
        each.last_received_at and not each.recovered_at and now - each.last_received_at < UNHEARD_FOR
        for each in findings
    )


def _advanced(connection: Connection, alert: StoredAlert, was_over: bool) -> StoredAlert | None:
    """The alert, if there is news of it: it is new, it is fixed, or it is worse than people know."""
    known = alert.known
    if alert.evidence.recovered_at:
        # Once only, so that someone who reopens it has the last word.
        if was_over or alert.state not in ("open", "acknowledged"):
            return None
        alert = alerts.change(connection, alert, known={})  # so that a relapse is news
        alert = alerts.triage(connection, alert, None, {"state": "fixed"})
        return alert if known else None
    if known is not None:
        if not _worsened(alert):
            return None
        alerts.record(connection, alert, "worsened", summary=alert.evidence.summary)
        if alert.state != "acknowledged":  # whoever closed it did not see this
            alert = alerts.triage(connection, alert, None, {"state": "open"})
    return alerts.change(connection, alert, known=alert.known_now())
