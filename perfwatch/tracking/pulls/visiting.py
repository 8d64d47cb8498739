"""A visit brings one pull request up to date: it reads GitHub, decides in one transaction, and then writes.

It may be cut short anywhere, and repeated. The record holds a digest of what GitHub was last given.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from perfwatch.errors import PerfwatchError
from perfwatch.github.api import Api, Check
from perfwatch.github.client import GitHubError
from perfwatch.github.resources import Conclusion
from perfwatch.model.github import Posted, Round
from perfwatch.model.pull import PullReport, Standing
from perfwatch.report.pull.comment import render, title
from perfwatch.report.pull.merged import alert_marker
from perfwatch.report.pull.sections import MARKER
from perfwatch.store import links, pulls
from perfwatch.store.database import Connection, Database
from perfwatch.store.links import StoredLink
from perfwatch.store.projects import find_project, lock_project
from perfwatch.store.pulls import HeldPull, Position
from perfwatch.tracking.pulls import rivals
from perfwatch.tracking.pulls.merged import alert_comments
from perfwatch.tracking.pulls.obeying import follow_and_obey
from perfwatch.tracking.pulls.profiles import Profiles
from perfwatch.tracking.pulls.reading import look
from perfwatch.tracking.pulls.reports import Reports
from perfwatch.tracking.pulls.rounds import Rounds

HOLD = timedelta(minutes=5)
# GitHub can answer 502, and carry the request out after perfwatch has looked for it and sent it again.
DOUBT, DOUBTING_VISITS_EVERY = timedelta(minutes=5), timedelta(seconds=30)
CONCLUSIONS: dict[Standing, Conclusion | None] = {
    "regressed": "failure",
    "unapproved": "action_required",
    "failed": "failure",
    "lost": "timed_out",
    "no_baseline": "failure",  # a neutral check would let a required one pass
    "pending": None,
    "cancelled": "cancelled",
    "waived": "neutral",
    "accepted": "success",
    "passed": "success",
    "inconclusive": "neutral",
    "not_measured": "neutral",
}


class LostHoldError(PerfwatchError):
    def __init__(self) -> None:
        super().__init__("the visit took so long that another replica has taken it on")


@dataclass
class _Writes:
    checks: list[tuple[Round, Check]] = field(default_factory=list)
    comment: tuple[Round, str, list[str]] | None = None  # with the results that it shows
    alert_comments: list[tuple[int, str]] = field(default_factory=list)
    obeyed: list[int] = field(default_factory=list)
    position: Position = field(default_factory=Position)
    next_visit: datetime | None = None


@dataclass
class PullVisit:
    database: Database
    api: Api
    stored: StoredLink
    held: HeldPull
    public_url: str | None
    clock: Callable[[], datetime]

    def perform(self) -> datetime | None:
        """Returns when the next is due, if nothing calls for one before."""
        held, record, started = self.held, self.held.record, self.clock()
        with self.database.reading() as connection:
            hints = links.hints_for(connection, held.project_id, held.number)
        sight = look(self.api, self.stored, held.number, record, list(hints.values()))
        with self.database.writing() as connection:
            lock_project(connection, self.stored.project)
            project = find_project(connection, self.stored.project)
            writes = self._decide(Rounds(connection, project, self.stored.link, held, sight, self.clock()))
            links.mark_heeded(connection, list(hints))
            self._save(connection)
        for comment_id in writes.obeyed:
            self.api.acknowledge(comment_id)
        try:
            self._write_checks(writes)
        finally:  # a missing permission for the one must not hold up the other
            self._write_comments(writes)
        if record.doubted_until and record.doubted_until < started:
            record.doubted_until = None
        with self.database.writing() as connection:
            lock_project(connection, self.stored.project)
            record.rounds = record.live
            self._save(connection)
            rivals.tell(connection, held, writes.position, self.clock())
        doubting_visit = record.doubted_until and self.clock() + DOUBTING_VISITS_EVERY
        return min(filter(None, [writes.next_visit, doubting_visit]), default=None)

    def _decide(self, rounds: Rounds) -> _Writes:
        record, sight = rounds.record, rounds.sight
        reports, writes = Reports(rounds, self.public_url), _Writes()
        writes.obeyed = follow_and_obey(rounds, reports)
        if sight.last_comment:
            record.last_read, record.read_until = sight.last_comment.id, sight.last_comment.created_at
        if sight.is_measured and any(hint.comment_deleted for hint in sight.hints):
            record.comment.digest = None  # it may have been this one
        rounds.follow_up()
        rivals.take_note(rounds.connection, self.held)

        for round_ in record.rounds:
            report = reports.of(round_)
            profiles = Profiles(rounds, round_, report, self.public_url)
            if round_ is record.current:
                profiles.queue_missing()
            stands = round_.ended and round_.standing not in (None, "pending") and round_.check.is_current
            may_promise_a_profile = record.explained and round_.profiles
            if not round_.queue_ref and (not stands or may_promise_a_profile):
                writes.comment = round_, render(profiles.report()), reports.results_of(round_)
            if stands:
                continue
            standing = rivals.shared_standing(report.standing, {} if round_.ended else round_.rivals)
            if standing == "pending" and round_.standing not in (None, "pending"):
                # GitHub does not reopen a check run that has ended.
                round_.number, round_.check = record.next_round(), Posted()
            round_.standing = standing
            check = self._check(round_, report, standing)
            round_.check.is_current = round_.check.digest == _digest(check)
            writes.checks.append((round_, check))
            if round_ is record.current:
                writes.position = Position(round_.head, round_.base_branch, report.standing)
        writes.alert_comments = list(alert_comments(rounds, self.public_url))
        for number, _ in writes.alert_comments:
            record.alert_comments.setdefault(number, Posted())
        awaited = [job.id for job in rounds.live_jobs() if not job.result]
        pulls.follow_only(rounds.connection, self.held.id, awaited)
        writes.next_visit = rounds.next_deadline()
        return writes

    def _check(self, round_: Round, report: PullReport, standing: Standing) -> Check:
        rival = next((number for number, its in round_.rivals.items() if its == standing), None)
        borrowed = f"See pull request {rival}, which has the same commit"
        return Check(
            head=round_.head,
            key=f"{self.held.number}:{self.held.id}:{round_.number}",
            conclusion=CONCLUSIONS[standing],
            is_running=any(part.stage == "running" for part in report.parts),
            title=title(report) if standing == report.standing else borrowed,
            summary=render(report),
            url=next((part.url for part in report.parts if part.url), self.public_url),
        )

    def _write_checks(self, writes: _Writes) -> None:
        """Oldest first, and none after one that fails, so that the newest on a commit is written last."""
        for round_, check in writes.checks:
            try:
                self._write_check(round_.check, check)
            except GitHubError as error:
                if not (round_.ended and error.status in (404, 422)):  # its commit is gone
                    raise

    def _write_check(self, posted: Posted, check: Check) -> None:
        def publish(known_id: int | None) -> int | None:
            for double in posted.doubles:
                self.api.publish(check, double)
            return self.api.publish(check, known_id)

        if self.held.record.doubted_until and posted.id:
            doubles = sorted(set(self.api.runs_of(check)) - {posted.id})
            if doubles != posted.doubles:
                posted.doubles, posted.digest = doubles, None
        self._write(posted, check, publish)

    def _write_comments(self, writes: _Writes) -> None:
        record, keep = self.held.record, partial(self.api.keep_comment, self.held.number)
        if writes.comment:
            round_, body, results = writes.comment
            started = self.clock()
            self._write(record.comment, body, partial(keep, MARKER, body))
            if round_.shown != results:
                round_.shown, round_.shown_at = results, started
                self._save()
        for number, body in writes.alert_comments:
            self._write(record.alert_comments[number], body, partial(keep, alert_marker(number), body))
        if record.doubted_until:
            self._delete_doubles(MARKER, record.comment)
            for number, posted in record.alert_comments.items():
                self._delete_doubles(alert_marker(number), posted)

    def _delete_doubles(self, marker: str, posted: Posted) -> None:
        ids = {each.id for each in self.api.own_comments(self.held.number, marker)}
        if posted.id in ids:
            for double in ids - {posted.id}:
                self.api.delete_comment(double)

    def _write(self, posted: Posted, content: object, send: Callable[[int | None], int | None]) -> None:
        if posted.digest != (digest := _digest(content)):
            record, unsure_before = self.held.record, self.api.unsure_creations
            posted.digest = None  # what GitHub has is unknown, until it answers
            doubted_before, doubt = record.doubted_until, self.clock() + DOUBT
            if posted.id is None:
                record.doubted_until = doubt
            self._save()
            posted.id, posted.digest, posted.is_current = send(posted.id), digest, True
            record.doubted_until = doubt if self.api.unsure_creations > unsure_before else doubted_before
            self._save()

    def _save(self, connection: Connection | None = None) -> None:
        if connection is None:
            with self.database.writing() as opened:
                return self._save(opened)
        if not pulls.save(connection, self.held, self.clock() + HOLD):
            raise LostHoldError
        return None


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:32]
