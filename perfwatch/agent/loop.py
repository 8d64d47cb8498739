"""An agent's life: claim, measure, report, until it is told to stop."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from perfwatch.agent.attempt import Station
from perfwatch.agent.devices import Held
from perfwatch.agent.disk import make_room
from perfwatch.agent.lease import Lease
from perfwatch.agent.order import ended
from perfwatch.agent.service import AwayError, Service
from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.cache import trim
from perfwatch.model.job import Assignment, Claim, Offer, Report
from perfwatch.report.numbers import duration
from perfwatch.tracking.client import RefusedError
from perfwatch.tracking.operations.agents import claim_job, report_job

SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 5.0
PATIENCE_SECONDS = 600  # with a service that is away, where a scheduler is waiting for the machine

Until = Literal["stopped", "idle", "one job"]


def _new_key() -> str:
    return secrets.token_hex(16)


@dataclass
class Loop:
    service: Service
    agent_id: int
    station: Station
    cache_bytes: float
    tell: Callable[[str], None]
    # Kept until a claim is answered, so that asking again finds a lease whose answer was lost.
    _key: str = field(default_factory=_new_key)
    _said: str | None = None

    def run(self, until: Until) -> None:
        """Raises AwayError if it has to end with a report undelivered, which its next start sends."""
        pause, has_worked, away_since = SHORTEST_PAUSE, False, math.inf
        while True:
            try:
                self._deliver()
                if self.station.is_draining() or (has_worked and until == "one job"):
                    return None
                offer, away_since = self._take_turn(until), math.inf
            except AwayError as error:
                self.station.workspace.make_safe()
                away_since = min(away_since, time.monotonic())
                is_overdue = until != "stopped" and time.monotonic() - away_since > PATIENCE_SECONDS
                if is_overdue or self.station.is_draining():
                    return self._end_without(error, is_overdue)
                offer = Offer(reason=str(error), more_soon=True)
            if offer.assignment:
                pause, has_worked = SHORTEST_PAUSE, True
                continue
            if until != "stopped" and not offer.more_soon:
                return self.tell(f"Nothing to do: {offer.reason}.")
            # The service takes a moment to queue an investigation's next job, which is no news.
            is_between_jobs = has_worked and pause < LONGEST_PAUSE and away_since == math.inf
            if not is_between_jobs:
                self._say_once(f"Waiting: {str(offer.reason).rstrip('.')}.")
            self._sleep(pause)
            pause = min(1.5 * pause, LONGEST_PAUSE)

    def _end_without(self, error: AwayError, is_overdue: bool) -> None:
        if not self.station.workspace.make_safe():
            raise AwayError(f"{error}. A result is lost, since {self.station.workspace.folder} takes no file")
        if self.station.workspace.spooled():
            raise AwayError(
                f"{error}. A result is kept in {self.station.workspace.folder} for the next start"
            )
        if is_overdue:
            raise error

    def _take_turn(self, until: Until) -> Offer:
        """The devices are held before the claim, so that a job has all of them or is not taken."""
        if (no_room := make_room(self.station.workspace)) and until != "stopped":
            raise PerfwatchError(no_room)
        with self.station.rack.hold_free() as held:
            if no_room:  # it still calls, to be known as alive
                held.keep([])
            try:
                offer = self.service.call(claim_job, self.agent_id, Claim(lease=self._key, free=held.ids))
            except RefusedError as error:
                if error.status != 409:
                    raise
                offer = Offer(reason="its last claim has expired", more_soon=True)
            key, self._key = self._key, _new_key()
            if offer.assignment is None:
                if no_room:
                    offer.reason = no_room
                elif held.busy and not held.ids:
                    offer.reason = f"{offer.reason} ({next(iter(held.busy.values()))})"
                return offer
            held.keep(offer.assignment.devices)
            if set(held.ids) == set(offer.assignment.devices):
                report = self._attempt(offer.assignment, key, held)
            else:  # since the claim whose answer was lost
                report = Report(
                    **dict(ended("given_back", no_room or "its devices were taken")), lease=key, seconds=0
                )
            self.station.workspace.spool(report)
        return offer

    def _attempt(self, assignment: Assignment, key: str, held: Held) -> Report:
        work = assignment.work
        doing = f"comparing {work.base[:8]} with" if work.base else "measuring"
        if work.base and work.explain:
            doing = f"profiling {work.base[:8]} and"
        self._say_once(f"Job {assignment.job}: {doing} {work.head.sha[:8]}")
        lease = Lease(key, lambda line: self.tell(f"  {line}"))
        with lease.kept(self.service, assignment.heartbeat_seconds):
            return self.station.attempt(assignment, lease, held)

    def _deliver(self) -> None:
        self.station.inspector.send()
        workspace = self.station.workspace
        while report := workspace.spooled():
            try:
                job = self.service.call(report_job, report)
            except RefusedError as error:
                if error.status in (401, 403):
                    raise
                self.tell(f"The report was refused: {error.detail}")
                if report.ending == "done":  # the job must not be left to wait for its lease to expire
                    refused = ended("commit_fault", f"the service refused its result: {error.detail}")
                    workspace.spool(report.model_copy(update=dict(refused)))
                    continue
            else:
                why = f" ({job.reason})" if job.reason else ""
                self.tell(f"Job {job.id}: {job.state} after {duration(report.seconds)}{why}")
            workspace.unspool()
            with suppress(OSError):
                trim(workspace.builds, self.cache_bytes)

    def _say_once(self, message: str) -> None:
        if message != self._said:
            self.tell(message)
        self._said = message

    def _sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not self.station.is_draining():
            time.sleep(min(SHORTEST_PAUSE, seconds))
