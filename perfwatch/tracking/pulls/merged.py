"""Alerts and the pull requests that brought them."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from perfwatch.github.api import Api
from perfwatch.model.pull import Acceptance, Coverage, Profile
from perfwatch.report.pull.merged import render_alert, render_retraction
from perfwatch.store import alerts, explanations, pulls
from perfwatch.store.alerts import StoredAlert
from perfwatch.store.database import Database
from perfwatch.store.findings import worst_first
from perfwatch.store.interning import digest_of
from perfwatch.store.links import StoredLink
from perfwatch.store.pulls import Trace
from perfwatch.tracking.alert_views import AlertViews
from perfwatch.tracking.pulls.rounds import Rounds

OLDEST_COMMIT = timedelta(days=30)  # before the link; an imported history must not use up the rate limit
_UNRESOLVED = ("open", "acknowledged")


def trace_alerts(database: Database, api: Api, stored: StoredLink, now: datetime) -> None:
    """Calls for a visit to each pull request whose alert is new or has changed."""
    with database.reading() as connection:
        traces = pulls.traces_of(connection, stored.project_id)
        found = alerts.alerts_of(connection, stored.project_id)
        explained = {
            alert.id: [each.id for each in explanations.of_alert(connection, alert)]
            for alert in found
            if alert.state in _UNRESOLVED and (trace := traces.get(alert.id)) and trace.pull_number
        }
    for alert in found:
        before = traces.get(alert.id)
        evidence = alert.evidence.model_dump(mode="json")
        digest = digest_of([evidence, alert.triage, alert.withdrawn, *explained.get(alert.id, ())])
        if before.digest == digest if before else not _blames_commits(alert, stored):
            continue
        suspects = f"{alert.evidence.last_before}..{alert.evidence.first_after}"
        if before and (before.suspects == suspects or alert.withdrawn):
            number, suspects = before.pull_number, before.suspects
        else:
            number = _brought_by(api, alert, stored) if _blames_commits(alert, stored) else None
        with database.writing() as connection:
            pulls.save_trace(connection, stored.project_id, alert.id, Trace(number, suspects, digest))
            for each in sorted(filter(None, {number, before and before.pull_number})):
                pulls.wake(connection, stored.project_id, each, now)


def _blames_commits(alert: StoredAlert, stored: StoredLink) -> bool:
    evidence = alert.evidence
    is_recent = evidence.time is None or evidence.time > stored.linked_at - OLDEST_COMMIT
    is_of_code = evidence.kind in ("step", "failure", "budget") and evidence.suspects_complete
    return evidence.bad and is_of_code and bool(evidence.suspects) and is_recent and not alert.withdrawn


def _brought_by(api: Api, alert: StoredAlert, stored: StoredLink) -> int | None:
    """A range counts too if one pull request brought all of it, as when it is merged by rebasing."""
    evidence = alert.evidence
    ends = [
        {
            pull.number
            for pull in api.pulls_with(sha)
            if pull.merged_at
            and pull.merged_at >= stored.linked_at
            and evidence.branch in (None, pull.base.ref)
        }
        for sha in {evidence.suspects[0], evidence.first_after}
    ]
    return min(set.intersection(*ends), default=None)


def alert_comments(rounds: Rounds, public_url: str | None) -> Iterator[tuple[int, str]]:
    """By the alert's number. One that was accepted before the merge is triaged instead, and needs none."""
    connection, project, record = rounds.connection, rounds.project, rounds.record
    numbers = pulls.alerts_brought_by(connection, project.id, rounds.held.number)
    views = AlertViews(connection, project)
    for number in numbers:
        alert = alerts.find(connection, project.id, number)
        accepted = _acceptance(rounds, alert)
        if accepted and alert.state == "open" and number not in record.triaged:
            told = {"state": "accepted", "note": alert.note or accepted.reason}
            told["link"] = alert.link or rounds.sight.pull.html_url
            alert = alerts.triage(connection, alert, f"{accepted.by} (GitHub)", told)
            alert = alerts.change(connection, alert, known=alert.known_now())
            record.triaged.append(number)
        is_news = alert.state in _UNRESOLVED and alert.evidence.bad and not alert.withdrawn
        if is_news or number in record.alert_comments:
            by = accepted.by if accepted and alert.state == "accepted" else None
            oldest_first = reversed(explanations.of_alert(connection, alert))
            profiles = [each for found in oldest_first for each in Profile.all_of(found, public_url)]
            yield number, render_alert(project.name, views.of(alert), by, profiles)
    for number in record.alert_comments.keys() - numbers:
        yield number, render_retraction(number)


def _acceptance(rounds: Rounds, alert: StoredAlert) -> Acceptance | None:
    """Only if all its bad news is covered. A broken budget never is."""
    findings, _ = worst_first(rounds.connection, alert.project_id, alert_id=alert.id, settled=True)
    coverage = Coverage(rounds.record.acceptances)
    covering = [
        coverage.of(each) if each.kind in ("step", "failure") else None
        for each in findings
        if each.is_bad and each.kind != "environment"
    ]
    return covering[0] if covering and all(covering) else None
