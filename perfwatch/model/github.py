"""A project's link to a GitHub repository, and what the service keeps of its pull requests."""

from datetime import datetime

from pydantic import BaseModel, Field

from perfwatch.model.fields import Name, Request
from perfwatch.model.pull import Acceptance, Standing


class Link(BaseModel):
    repository: Name
    repository_id: int = Field(description="Unlike its name, this never passes to another.")
    default_branch: Name | None = None
    pull_requests: bool = Field(default=True, description="Whether agents measure them, with a check.")
    testbeds: list[Name] = Field(default=[], max_length=20, description="By default, any one.")
    workflow: Name | None = Field(default=None, description="It is dispatched when jobs wait.")


class LinkState(Link):
    linked_at: datetime
    seen_at: datetime | None = Field(description="When GitHub was last asked what had been missed.")
    delivered_at: datetime | None = Field(description="Of the last webhook.")
    errors: list[str] = Field(description="Why something cannot be done now. It is tried again.")


class SignIn(Request):
    token: str = Field(max_length=20_000, description="From GitHub Actions' OIDC provider.")


class Session(BaseModel):
    project: str
    token: str = Field(description="It reads the project, and uploads results of the workflow's commit.")
    expires_at: datetime
    writes_history: bool


class MergeGroup(BaseModel):
    ref: str
    base: str
    head: str


class Hint(BaseModel):
    """That a pull request needs a look, and what the look could not find out by itself."""

    number: int
    group: MergeGroup | None = None
    rerun: str | None = Field(default=None, description="The commit whose check someone asked for again.")
    comment_deleted: bool = False


class Posted(BaseModel):
    """A comment or a check run, as GitHub was last given it."""

    id: int | None = None
    digest: str | None = None
    is_current: bool = Field(default=False, description="False while a newer state awaits being written.")
    doubles: list[int] = Field(default=[], description="Check runs cannot be deleted, so all are kept alike.")


class Round(BaseModel):
    """One run of the check, on one commit."""

    number: int
    head: str
    base: str | None = Field(description="Null if it has no merge base.")
    base_branch: str
    queue_ref: str | None = None
    forks_ahead: dict[int, str] = Field(default={}, description="In the queue, with their heads.")
    rivals: dict[int, Standing] = Field(default={}, description="Other pull requests with this head.")
    jobs: list[int] = Field(default=[], description="Oldest first. A later one's verdicts replace theirs.")
    profiles: list[int] = Field(default=[], description="Jobs too, oldest first. No verdict rests on them.")
    named: list[str] = Field(default=[], description="Pieces of the names of cases to profile, as asked.")
    ended: str | None = Field(default=None, description="Why it is no longer the one that counts.")
    check: Posted = Posted()
    standing: Standing | None = Field(default=None, description="Its check's, as of the last visit.")
    shown: list[str] = Field(default=[], description="The comparisons that the comment is of.")
    shown_at: datetime | None = None


class PullRecord(BaseModel):
    rounds: list[Round] = Field(default=[], description="Oldest first. One that has ended is dropped.")
    round_count: int = 0
    approved: dict[str, str] = Field(default={}, description="A fork's commits, and who let each run.")
    acceptances: list[Acceptance] = []
    explained: bool = False
    notice: str | None = None
    last_read: int = Field(default=0, description="The id of the last comment that was read for commands.")
    read_until: datetime | None = Field(default=None, description="When that was written.")
    comment: Posted = Posted()
    alert_comments: dict[int, Posted] = {}
    doubted_until: datetime | None = Field(default=None, description="A double may appear until then.")
    triaged: list[int] = Field(default=[], description="Alerts, each accepted only once.")

    @property
    def live(self) -> list[Round]:
        return [each for each in self.rounds if not each.ended]

    @property
    def current(self) -> Round | None:
        """That of its own head, as opposed to the merge queue's."""
        return next((each for each in self.live if not each.queue_ref), None)

    def next_round(self) -> int:
        self.round_count += 1
        return self.round_count
