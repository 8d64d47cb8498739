"""What perfwatch asks of one repository."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from perfwatch.github import resources
from perfwatch.github.client import PAGE_SIZE, Client, Connection, GitHubError
from perfwatch.github.credentials import Identity
from perfwatch.github.resources import Comment, Conclusion, Identified, Pull, StatusState
from perfwatch.model.fields import storable

CHECK_NAME = "perfwatch"
LONGEST_TITLE = 140  # of a commit status
LONGEST_SUMMARY_BYTES = 65_535
QUEUE_BRANCHES = "gh-readonly-queue/"
_STATES: dict[Conclusion | None, StatusState] = {
    None: "pending",
    "success": "success",
    "neutral": "success",  # a status has no state between, and this one must not block
    "failure": "failure",
    "cancelled": "error",
    "timed_out": "error",
    "action_required": "error",
}


@dataclass(frozen=True)
class Check:
    head: str
    key: str  # tells this run of the check from earlier ones on the same commit
    conclusion: Conclusion | None
    is_running: bool
    title: str
    summary: str
    url: str | None


class Api:
    def __init__(self, connection: Connection, identity: Identity, repository: str) -> None:
        self.identity, self._client = identity, Client(connection, identity)
        self._path = f"/repos/{repository}"

    @property
    def unsure_creations(self) -> int:
        """How often a new comment or check got no clear answer. GitHub may still carry those out."""
        return self._client.unsure_creations

    def repository(self) -> resources.Repository:
        return self._client.get(self._path, resources.Repository)

    def pull(self, number: int) -> Pull:
        return self._client.get(f"{self._path}/pulls/{number}", Pull)

    def pulls_by_update(self) -> Iterator[Pull]:
        """Closed ones too, and the last changed first."""
        return self._client.pages(f"{self._path}/pulls", Pull, state="all", sort="updated", direction="desc")

    def pulls_with(self, sha: str) -> list[Pull]:
        try:
            return list(self._client.pages(f"{self._path}/commits/{sha}/pulls", Pull))
        except GitHubError as error:
            if error.status not in (404, 409, 422):  # it has no such commit
                raise
            return []

    def merge_base(self, base: str, head: str) -> str:
        path = f"{self._path}/compare/{quote(base)}...{head}"
        # Only the first page carries the diff, which may be huge.
        return self._client.get(path, resources.Compared, per_page=1, page=2).merge_base_commit.sha

    def queue_branches(self) -> dict[str, str]:
        """The merge queue's refs, with their commits."""
        path = f"{self._path}/git/matching-refs/heads/{QUEUE_BRANCHES.rstrip('/')}"
        return {each.ref: each.object.sha for each in self._client.get(path, list[resources.Ref])}

    def may_write(self, login: str) -> bool:
        try:
            path = f"{self._path}/collaborators/{quote(login, safe='')}/permission"
            return self._client.get(path, resources.Permission).permission in ("admin", "write")
        except GitHubError as error:
            if error.status != 404:
                raise
            return False

    def comments(self, number: int, since: datetime | None = None) -> Iterator[Comment]:
        """Oldest first. `since` leaves out those that were last changed before."""
        query = {"since": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"} if since else {}
        return self._client.pages(f"{self._path}/issues/{number}/comments", Comment, **query)

    def own_comments(self, number: int, marker: str) -> list[Comment]:
        """Anyone can paste a marker, so the author counts too."""
        return [c for c in self.comments(number) if c.body.startswith(marker) and self.identity.wrote(c)]

    def create_comment(self, number: int, marker: str, body: str) -> Comment:
        """`body` starts with the marker. If an answer was lost, this may return one with another body."""
        path = f"{self._path}/issues/{number}/comments"
        return self._client.create(
            lambda: self._client.send("POST", path, {"body": body}, Comment, once=True),
            lambda: next(iter(self.own_comments(number, marker)), None),
        )

    def edit_comment(self, comment_id: int, body: str) -> bool:
        """False if it has been deleted."""
        try:
            self._client.send("PATCH", f"{self._path}/issues/comments/{comment_id}", {"body": body}, Comment)
        except GitHubError as error:
            if error.status != 404:
                raise
            return False
        return True

    def delete_comment(self, comment_id: int) -> None:
        try:
            self._client.send("DELETE", f"{self._path}/issues/comments/{comment_id}", None, type(None))
        except GitHubError as error:
            if error.status != 404:
                raise

    def keep_comment(self, number: int, marker: str, body: str, known_id: int | None) -> int:
        """Edits the one that starts with this marker, or else creates it. Returns its id."""
        if known_id is not None and self.edit_comment(known_id, body):
            return known_id
        for comment in self.own_comments(number, marker):
            if comment.body == body or self.edit_comment(comment.id, body):
                return comment.id
        created = self.create_comment(number, marker, body)
        if created.body != body:
            self.edit_comment(created.id, body)
        return created.id

    def acknowledge(self, comment_id: int) -> None:
        """A courtesy, which nothing waits for."""
        with suppress(GitHubError):
            path = f"{self._path}/issues/comments/{comment_id}/reactions"
            self._client.send("POST", path, {"content": "+1"}, Identified, once=True)

    def publish(self, check: Check, known_id: int | None) -> int | None:
        """As a check run, whose id is returned, or with a person's token as a commit status."""
        title = storable(check.title, LONGEST_TITLE)
        if self.identity.app_id is None:
            plain = "".join(each for each in title if each <= "\uffff").strip()  # it refuses most emoji
            status = {"context": CHECK_NAME, "state": _STATES[check.conclusion], "description": plain}
            path = f"{self._path}/statuses/{check.head}"
            self._client.send("POST", path, status | {"target_url": check.url}, Identified)
            return None
        summary = check.summary.encode(errors="replace")[:LONGEST_SUMMARY_BYTES].decode(errors="ignore")
        body: dict[str, Any] = {"output": {"title": title, "summary": summary}}
        body |= {"details_url": check.url} if check.url else {}
        if check.conclusion:
            body |= {"status": "completed", "conclusion": check.conclusion}
        else:
            body["status"] = "in_progress" if check.is_running else "queued"
        if known_id := known_id or self._find_check(check):
            try:
                return self._client.send("PATCH", f"{self._path}/check-runs/{known_id}", body, Identified).id
            except GitHubError as error:
                if error.status != 404:
                    raise
        body |= {"name": CHECK_NAME, "head_sha": check.head, "external_id": check.key}
        return self._client.create(
            lambda: self._client.send("POST", f"{self._path}/check-runs", body, Identified, once=True).id,
            lambda: self._find_check(check),
        )

    def runs_of(self, check: Check) -> list[int]:
        """Their ids. There is one, unless GitHub has carried out a request that it said had failed."""
        query = {"check_name": CHECK_NAME, "app_id": self.identity.app_id, "filter": "all"}
        path = f"{self._path}/commits/{check.head}/check-runs"
        listed = self._client.get(path, resources.CheckRuns, per_page=PAGE_SIZE, **query).check_runs
        return [run.id for run in listed if run.external_id == check.key]

    def _find_check(self, check: Check) -> int | None:
        return next(iter(self.runs_of(check)), None)

    def dispatch(self, workflow: str, branch: str) -> None:
        path = f"{self._path}/actions/workflows/{quote(workflow, safe='')}/dispatches"
        self._client.send("POST", path, {"ref": branch}, object, once=True)
