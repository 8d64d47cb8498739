"""A project's settings, tokens, budgets and notification targets."""

import re
from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema

from perfwatch.model.agent import MOST_DEVICES
from perfwatch.model.fields import LONGEST_NAME, Name, Request, Sha, Text, Whole, checked_pattern

Scope = Literal["read", "agent", "pull_request", "write", "admin"]
# Each may use the routes of those before it. But a pull_request token is given no job that writes history.
SCOPES: tuple[Scope, ...] = get_args(Scope)

# A password in a URL would be shown to every reader, and git's other transports run commands.
_HOST_AND_PATH = r"[0-9A-Za-z\[][0-9A-Za-z.:\[\]_-]*/[!-~]+"
_USER = r"([0-9A-Za-z][0-9A-Za-z._-]*@)"
_REPOSITORY = (
    rf"^((https?|git)://{_HOST_AND_PATH}|ssh://{_USER}?{_HOST_AND_PATH}"
    rf"|{_USER}[0-9A-Za-z][0-9A-Za-z._-]*:[0-9A-Za-z_/~.][!-~]*|(file://)?/[^\x00-\x1f]+)$"
)


def _repository(url: str) -> str:
    if not re.fullmatch(_REPOSITORY, url):
        raise ValueError(
            "give https://host/path, git@host:path or an absolute path, with no user or password in an "
            "https URL: those go in PERFWATCH_GIT_CREDENTIALS"
        )
    return url


Share = Annotated[float, Field(gt=0, lt=1)]
RepositoryUrl = Annotated[
    Name,
    AfterValidator(_repository),
    WithJsonSchema({"type": "string", "maxLength": LONGEST_NAME, "pattern": _REPOSITORY}),
]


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
    repository: RepositoryUrl | None = Field(default=None, description="The git remote that agents measure.")
    bench: list[Annotated[Name, AfterValidator(checked_pattern)]] = Field(
        default=[], max_length=100, description="Agents measure only cases that match one of these."
    )
    tags: list[Name] = Field(default=[], max_length=100, description="And only those with one of these.")
    gpus: Annotated[int, Field(ge=1, le=MOST_DEVICES), Whole] = Field(
        default=1, description="How many each job is given."
    )
    backfill: Annotated[int, Field(ge=0, le=1000), Whole] = Field(
        default=8, description="How many commits behind a branch's tip are measured when nothing else waits."
    )
    daily_gpu_hours: float = Field(default=12, ge=0, le=10**6, description="For all but pull requests.")
    job_hours: float = Field(default=2, gt=0, le=1000, description="A job is stopped after this long.")
    explain: bool = Field(default=True, description="Whether agents profile each confirmed regression.")
    sample_days: float | None = Field(
        default=None,
        gt=0,
        le=36_500,
        description="After so long here, a run keeps only each trial's median. Null keeps every sample.",
    )
    trace_days: float = Field(
        default=30, ge=0, le=3650, description="For how long a profile's traces are kept."
    )
    trace_megabytes: float = Field(
        default=1000, ge=0, le=10**6, description="Of all the project's traces. The oldest go first."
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


class Holder(BaseModel):
    project: str
    scope: Scope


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
