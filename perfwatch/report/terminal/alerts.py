"""Alerts as terminal text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfwatch.model.alert import Alert, AlertDetail, Event
from perfwatch.report.alerts import (
    CHANGE_COLUMNS,
    change_cells,
    describe_impact,
    describe_place,
    describe_proof,
    headline,
)
from perfwatch.report.terminal.profiles import profile_lines
from perfwatch.report.text import one_line, table_lines


def listing_lines(alerts: Sequence[Alert]) -> Iterator[Text]:
    for alert in alerts:
        state = alert.state.replace("_", " ") + (", withdrawn" if alert.withdrawn else "")
        needs_someone = alert.state == "open" and not alert.withdrawn
        style = ("bold red" if alert.bad else "bold green") if needs_someone else "bold"
        yield one_line(f"{alert.number}  {headline(alert)}, {state}", style) + one_line(
            f"  {describe_place(alert)}"
        )
        triage = "; ".join(filter(None, [alert.owner and f"owner: {alert.owner}", alert.note, alert.link]))
        for line in filter(
            None, [alert.summary, describe_proof(alert), describe_impact(alert.impact), triage]
        ):
            yield one_line(f"   {line}")


def detail_lines(alert: AlertDetail, events: Sequence[Event]) -> Iterator[Text]:
    yield from listing_lines([alert])
    if alert.impact.reason:
        yield one_line(f"   Monthly cost: {alert.impact.reason}", "dim")
    if alert.proof:
        comparison = f", comparison {alert.proof.comparison}" if alert.proof.comparison else ""
        yield one_line(f"   Investigation {alert.proof.investigation}{comparison}.", "dim")
    if alert.recovered_at:
        yield one_line(f"   It was over at {alert.recovered_at[:8]}.")
    if alert.suspect_count > 1:
        yield one_line(f"   Suspects: {' '.join(sha[:8] for sha in alert.suspects)}")
    if alert.changes:
        yield Text()
        yield from table_lines(CHANGE_COLUMNS, map(change_cells, alert.changes))
    yield from profile_lines(alert.explanations)
    if (job := alert.profile) and job.state == "done":
        yield one_line(f"`perfwatch jobs show {job.id}` has the whole profile.", "dim")
    elif job:
        yield Text()
        yield one_line(
            f"Its profile, job {job.id}: {'; '.join(filter(None, [job.state, job.reason]))}", "dim"
        )
    yield Text()
    yield from table_lines(("UTC", "who", "what"), map(_event_cells, events))


def _event_cells(event: Event) -> tuple[str, ...]:
    detail = ", ".join(
        f"{name}: {value or 'none'}" for name, value in event.detail.items() if name != "summary"
    )
    return f"{event.at:%F %H:%M}", event.actor or "perfwatch", f"{event.action}{detail and f' ({detail})'}"
