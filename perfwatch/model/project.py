"""A project's settings, tokens, budgets and notification targets."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from perfwatch.model.fields import Name, Request, Sha, Text

Scope = Literal["read", "agent", "write", "admin"]
SCOPES: tuple[Scope, ...] = ("read", "agent", "write", "admin")  # each may do all that those before it may

Share = Annotated[float, Field(gt=0, lt=1)]


class ProjectSettings(Request):
    """In a change, a field that is left out keeps its value."""

    public: bool = Field(default=False, description="Whether anyone may read the project.")
    default_branch: Name | None = Field(default=None, description="Overrules what the runs say.")
    release_branches: list[Name] = Field(
        default=["release*"], max_length=50, description="Glob patterns of other branches that raise alerts."
    )
    threshold: Share = Field(default=0.01, description="The smallest step that raises an alert.")
    drift_limit: Share = Field(default=0.03, description="The smallest drift that raises an alert.")
    baseline: Sha | None = Field(default=None, description="The commit that drift is measured from.")
    silent_days: float | None = Field(
        default=None,
        gt=0,
        le=3650,
        description="A series is silent after this long without a result, even if no commit is known since.",
    )


class Project(BaseModel):
    name: str
    default_branch: str | None
    settings: ProjectSettings
    revision: int = Field(description="Grows with each history run, and each edit that bears on alerts.")
    analysed_revision: int = Field(description="The revision that alerts and standings are up to date with.")


class TokenRequest(Request):
    scope: Scope = "write"
    name: Name | None = Field(default=None, description="Who holds it, as the audit trail will say.")


class Token(BaseModel):
    id: int
    name: str | None
    scope: Scope
    created_at: datetime
    revoked_at: datetime | None


class NewToken(Token):
    token: str = Field(description="The secret. It is not shown again.")


class BudgetTerms(Request):
    """A limit on a metric: a ceiling, or a floor where higher is better."""

    metric: Name = Field(description="`cost` is dollars per million output tokens.")
    limit: float = Field(ge=-1e50, le=1e50)
    unit: Name
    case: Name = Field(default="*", description="A case, a benchmark, or a glob pattern.")
    testbed: Name = Field(default="*", description="A testbed, or a glob pattern.")


class Budget(BudgetTerms):
    id: int
    series: int = Field(description="How many stored series it applies to.")


class TargetRequest(Request):
    url: Text = Field(description="An Apprise URL for Slack, e-mail or a webhook.")


class Target(BaseModel):
    id: int
    url: str = Field(description="Without its secrets.")
    sent: int
    waiting: int
    given_up: int
    last_error: str | None = Field(description="Why the newest message that is not sent failed.")
