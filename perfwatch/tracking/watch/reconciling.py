"""Fits a new analysis to the stored one, so that no alert is doubled and no triage lost."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from perfwatch.model.alert import Finding
from perfwatch.store import alerts
from perfwatch.store.alerts import StoredAlert
from perfwatch.store.database import Connection
from perfwatch.store.findings import StoredFinding
from perfwatch.tracking.timeline import Timeline
from perfwatch.tracking.watch.grouping import Group, span_of

FURTHEST_MOVE = 5  # commits between the ranges of what is taken for one finding


def succeeding(
    old: Sequence[StoredFinding], new: Sequence[StoredFinding], timeline: Timeline
) -> Iterator[StoredFinding]:
    """The new findings, each in the row and the alert of the old one that it is, and the withdrawn rest."""
    alike = defaultdict(list)
    for each in old:
        alike[_identity(each)].append(each)
    pairs = [
        (distance, number, earlier)
        for number, each in enumerate(new)
        for earlier in alike[_identity(each)]
        if (distance := _distance(earlier.finding, each.finding, timeline)) is not None
    ]
    unclaimed = {each.id: each for each in old}
    predecessors: dict[int, StoredFinding] = {}
    for _, number, earlier in sorted(pairs, key=lambda pair: (pair[0], pair[2].withdrawn)):
        if number not in predecessors and earlier.id in unclaimed:
            predecessors[number] = unclaimed.pop(earlier.id)
    for number, each in enumerate(new):
        earlier = predecessors.get(number, each)
        yield replace(each, id=earlier.id, alert_id=earlier.alert_id)
    yield from (replace(each, withdrawn=True) for each in unclaimed.values() if each.alert_id)


def _identity(stored: StoredFinding) -> tuple[object, ...]:
    finding = stored.finding
    return stored.series_id, finding.metric, finding.kind, finding.verdict, finding.limit


def _distance(old: Finding, new: Finding, timeline: Timeline) -> int | None:
    line = timeline.line(new.branch)
    was, now = span_of(old, line), span_of(new, line)
    if (
        not (was and now and old.commit in line.positions)
        or max(was[0] - now[1], now[0] - was[1]) > FURTHEST_MOVE
    ):
        return None
    return abs(line.positions[old.commit] - line.positions[new.commit])


def file_groups(
    connection: Connection, project_id: int, groups: Sequence[Group]
) -> list[tuple[StoredAlert, bool]]:
    """Gives each group its alert, and withdraws the others. With each, whether it has just been fixed."""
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
        filed.append(
            _file(connection, project_id, group, alert, None if alert and alert.id in origins else origin)
        )
        heirs |= dict.fromkeys(origins, filed[-1][0])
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
) -> tuple[StoredAlert, bool]:
    """`donor` is the alert that its findings came from, if that is another one."""
    evidence = group.evidence()
    was_over = alert is not None and alert.evidence.recovered_at is not None
    if alert is None:
        alert = alerts.add(connection, project_id, group.sha, group.position, evidence)
        alerts.record(connection, alert, "raised", summary=evidence.summary)
    elif alert.withdrawn:
        alerts.record(connection, alert, "restored")
    alert = alerts.change(connection, alert, evidence=evidence, position=group.position, withdrawn=False)
    if donor:
        alerts.record(connection, alert, "split", origin=str(donor.number))
        alert = alerts.change(connection, alert, announced=max(alert.announced, donor.announced))
        alert = alerts.triage(
            connection, alert, None, {name: said for name, said in donor.triage.items() if said}
        )
        was_over = donor.evidence.recovered_at is not None

    # Only at the moment that it turns, so that someone who sets it otherwise afterwards has the last word.
    is_over = evidence.recovered_at is not None
    if is_over and not was_over and alert.state in ("open", "acknowledged"):
        return alerts.triage(connection, alert, None, {"state": "fixed"}), True
    if was_over and not is_over and alert.state == "fixed":
        alert = alerts.triage(connection, alert, None, {"state": "open"})
    return alert, False


def _take_notes(connection: Connection, heir: StoredAlert, merged: StoredAlert) -> None:
    """Not its verdict: to accept one series' change is not to accept those that the heir has besides."""
    heir = alerts.find(connection, heir.project_id, heir.number)
    notes = {name: heir.triage[name] or merged.triage[name] for name in ("owner", "note", "link")}
    alerts.triage(connection, heir, None, notes)
