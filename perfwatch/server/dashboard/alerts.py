"""The inbox, one alert with its evidence, and their triage."""

from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from perfwatch.errors import InvalidError
from perfwatch.model.alert import STATES, Alert, BulkTriage, State, Triage
from perfwatch.model.fields import Id, Name
from perfwatch.report.alerts import notification
from perfwatch.report.comparison import view_of
from perfwatch.report.pull.markdown import fenced
from perfwatch.server.dashboard.addresses import repository_page
from perfwatch.server.dashboard.desk import AtDesk, Desk, Submitted
from perfwatch.server.dashboard.inputs import Paged, Typed, parsed
from perfwatch.store import alerts, investigations
from perfwatch.store.alerts import AlertFilter
from perfwatch.tracking.alert_views import AlertViews
from perfwatch.tracking.browsing import causes, evidence
from perfwatch.tracking.browsing.overview import UNRESOLVED, alerts_page
from perfwatch.tracking.operations import alerts as operations

PAGE_SIZE = 25
CASES_OF_A_COMPARISON = 3

router = APIRouter()


class Inbox(Paged):
    state: State | Literal["unresolved", "all"] = "unresolved"
    news: Literal["bad", "good", "all"] = "bad"
    owner: Name | None = None
    unowned: bool = False
    withdrawn: bool = False
    search: Typed | None = None

    def as_filter(self) -> AlertFilter:
        states = (
            UNRESOLVED.states if self.state == "unresolved" else None if self.state == "all" else [self.state]
        )
        bad = None if self.news == "all" else self.news == "bad"
        return AlertFilter(states, self.withdrawn, bad, self.owner, self.unowned, self.search)


@router.get("/alerts")
def inbox(desk: AtDesk) -> Response:
    asked = desk.query(Inbox)
    with desk.reading() as visit:
        page, total = alerts_page(visit, asked.as_filter(), PAGE_SIZE, asked.offset(PAGE_SIZE))
        return desk.render(
            visit,
            "alerts.html",
            asked=asked,
            alerts=page,
            paging=(asked.page, PAGE_SIZE, total),
            every=alerts.newest(visit.connection, visit.project.id, AlertFilter(), 0)[1],
            owners=alerts.owners_of(visit.connection, visit.project.id),
            states=STATES,
        )


@router.get("/alerts/{number}")
def alert_page(desk: AtDesk, number: Id) -> Response:
    asked = desk.query(Paged)
    with desk.reading() as visit:
        stored = alerts.find(visit.connection, visit.project.id, number)
        alert = AlertViews(visit.connection, visit.project, visit.pricing).of(stored, most_changes=1)
        changes = operations.list_alert_changes.function(visit, number, PAGE_SIZE, asked.offset(PAGE_SIZE))
        charting, compared = evidence.history_around(visit, alert), evidence.side_by_side(visit, alert)
        investigation = alert.proof and investigations.find(
            visit.connection, visit.project.id, alert.proof.investigation
        )
        return desk.render(
            visit,
            "alert.html",
            alert=alert,
            changes=changes.items,
            paging=(asked.page, PAGE_SIZE, changes.total),
            chart=charting and charting.chart(),
            compared=compared and view_of(evidence.worst_of(visit, compared, CASES_OF_A_COMPARISON)),
            causes=causes.of_alert(visit, alert),
            investigation=investigation,
            steps=evidence.steps_of(visit, investigation) if investigation else [],
            issue_url=_new_issue(desk, repository_page(visit), alert),
            events=alerts.events_of(visit.connection, stored),
            owners=alerts.owners_of(visit.connection, visit.project.id),
            states=STATES,
        )


def _new_issue(desk: Desk, repository: str | None, alert: Alert) -> str | None:
    if repository is None:
        return None
    title, body = notification(desk.project, alert)
    # In a code block, no name can mention or link anything.
    text = f"{fenced(body.splitlines())}\n\n{desk.site}{desk.url(f'/alerts/{alert.number}')}"
    return f"{repository}/issues/new?{urlencode({'title': title, 'body': text})}"


@router.post("/alerts")
def triage_several(form: Submitted) -> Response:
    if "numbers" not in dict(form.fields):
        raise InvalidError("no alert is selected")
    triage = form.read(BulkTriage)
    if triage.model_fields_set == {"numbers"}:
        raise InvalidError("choose a state, an owner or a note for them")
    form.perform(operations.triage_alerts, body=triage)
    return form.go_back("triaged")


@router.post("/alerts/{number}")
def triage_one(form: Submitted, number: Id) -> Response:
    """Only what was edited is sent on, so that two people's edits of different fields both last."""
    now, before = (
        form.read(Triage),
        parsed(Triage, ((name[4:], v) for name, v in form.fields if name.startswith("was_"))),
    )
    edited = {name: value for name, value in now if value != getattr(before, name)}
    form.perform(operations.triage_alert, number=number, body=Triage(**edited))
    return form.go_back("triaged")
