"""Fits a pass's groups to the stored alerts, so that none is doubled and no triage lost."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from perfwatch.store import alerts
from perfwatch.store.alerts import StoredAlert
from perfwatch.store.database import Connection
from perfwatch.tracking.watch.grouping import Group

UNTRIAGED = {"state": "open", "owner": None, "note": None, "link": None}


class Filed(NamedTuple):
    alert: StoredAlert
    group: Group
    was_over: bool  # before this pass


def file_groups(connection: Connection, project_id: int, groups: Sequence[Group]) -> list[Filed]:
    """Gives each group its alert, and withdraws the others."""
    stored = {alert.id: alert for alert in alerts.alerts_of(connection, project_id)}
    at_commit = {alert.sha: alert for alert in stored.values()}
    kept = {at_commit[group.sha].id for group in groups if group.sha in at_commit}
    filed = []
    heirs: dict[int, StoredAlert] = {}
    for group in groups:
        origins = Counter(each.alert_id for each in group.members if each.alert_id)
        origin = stored[origins.most_common(1)[0][0]] if origins else None
        alert = at_commit.get(group.sha)
        if alert is None and origin and origin.id not in kept:
            kept.add(origin.id)
            alerts.record(connection, origin, "moved", before=origin.sha, after=group.sha)
            alert = alerts.change(connection, origin, sha=group.sha)
        was_over = alert is not None and alert.evidence.recovered_at is not None
        alert = _file(connection, project_id, group, alert, None if alert and alert.id in origins else origin)
        filed.append(Filed(alert, group, was_over))
        heirs |= dict.fromkeys(origins, alert)
    for alert in stored.values():
        if alert.id not in kept and not alert.withdrawn:
            alerts.change(connection, alert, withdrawn=True)
            if heir := heirs.get(alert.id):
                alerts.record(connection, alert, "merged", into=str(heir.number))
                _take_notes(connection, heir, alert)
            else:
                alerts.record(connection, alert, "withdrawn")
    return filed


def _file(
    connection: Connection,
    project_id: int,
    group: Group,
    alert: StoredAlert | None,
    donor: StoredAlert | None,
) -> StoredAlert:
    """`donor` is the alert that its findings came from, if that is another one."""
    evidence = group.evidence()
    if alert is None:
        alert = alerts.add(connection, project_id, group.sha, group.position, evidence)
        alerts.record(connection, alert, "raised", summary=evidence.summary)
    elif alert.withdrawn:
        alerts.record(connection, alert, "restored")
    alert = alerts.change(connection, alert, evidence=evidence, position=group.position, withdrawn=False)
    if donor:
        alerts.record(connection, alert, "split", origin=str(donor.number))
        if alert.triage == UNTRIAGED:
            alert = alerts.change(connection, alert, known=donor.known)
            alert = alerts.triage(connection, alert, None, donor.triage)
    return alert


def _take_notes(connection: Connection, heir: StoredAlert, merged: StoredAlert) -> None:
    """Not its verdict: to accept one series' change is not to accept those that the heir has besides."""
    heir = alerts.find(connection, heir.project_id, heir.number)
    notes = {name: heir.triage[name] or merged.triage[name] for name in ("owner", "note", "link")}
    alerts.triage(connection, heir, None, notes)
