"""A stored alert as people see it: with its changes, and what they cost at today's prices."""

from perfwatch.caching import cached_property
from perfwatch.model.alert import Alert
from perfwatch.store.alerts import StoredAlert
from perfwatch.store.database import Connection
from perfwatch.store.findings import worst_first
from perfwatch.store.projects import StoredProject
from perfwatch.tracking.cost.pricing import Pricing
from perfwatch.tracking.timeline import Timeline

MOST_CHANGES_SHOWN = 100


class AlertViews:
    def __init__(
        self, connection: Connection, project: StoredProject, pricing: Pricing | None = None
    ) -> None:
        self._connection, self._project_id = connection, project.id
        self._pricing = pricing or Pricing(connection, Timeline(connection, project))

    @cached_property
    def _priced_series(self) -> list[int]:
        return self._pricing.series_in_traffic()

    def of(self, alert: StoredAlert, most_changes: int = MOST_CHANGES_SHOWN) -> Alert:
        where = self._connection, self._project_id
        changes, _ = worst_first(*where, alert_id=alert.id, settled=True, limit=most_changes)
        priced, _ = worst_first(*where, alert_id=alert.id, settled=True, series_ids=self._priced_series)
        return Alert(
            **dict(alert.evidence),
            **alert.triage,
            number=alert.number,
            commit=alert.sha,
            withdrawn=alert.withdrawn,
            created_at=alert.created_at,
            changes=changes,
            impact=self._pricing.impact(priced),
        )
