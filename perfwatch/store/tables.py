"""The schema. docs/storage.md says why it has this shape; a change here needs a migration."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    text,
)

from perfwatch.model.run import Status

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite drops time zones, so only UTC goes in."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


def _id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _refers(name: str, table: str, *, nullable: bool = False) -> Column[int]:
    return Column(name, Integer, ForeignKey(f"{table}.id"), nullable=nullable)


def _interned(name: str, *columns: Column[Any]) -> Table:
    """Holds each of a project's values once, found by a digest: a value may be too long to index."""
    return Table(
        name,
        metadata,
        _id(),
        _refers("project_id", "projects"),
        _required("digest", LargeBinary),
        *columns,
        UniqueConstraint("project_id", "digest"),
    )


def _beside_results(name: str, payload: Column[Any]) -> Table:
    """Bulk that history never reads, and that retention can delete without touching a result."""
    return Table(
        name,
        metadata,
        Column("run_id", Integer, primary_key=True),
        Column("series_id", Integer, primary_key=True),
        payload,
        ForeignKeyConstraint(
            ["run_id", "series_id"], ["results.run_id", "results.series_id"], ondelete="CASCADE"
        ),
    )


projects = Table(
    "projects",
    metadata,
    _id(),
    Column("name", Text, nullable=False, unique=True),
    Column("default_branch", Text),  # as runs tell it; `settings` may overrule it
    _required("created_at", UtcDateTime),
    Column("public", Boolean, nullable=False, server_default=false()),
    Column("settings", JSON),
    Column("traffic", JSON),
    # Counts history runs and edits. An edit, unlike a run, may concern any series.
    Column("revision", Integer, nullable=False, server_default="1"),
    Column("edited_at_revision", Integer, nullable=False, server_default="1"),
)

tokens = Table(
    "tokens",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    Column("digest", LargeBinary, nullable=False, unique=True),
    _required("scope", Text),
    _required("created_at", UtcDateTime),
    Column("revoked_at", UtcDateTime),
    Column("name", Text),
    # Of one that a workflow signed in for: all that it may upload, and the branch if that is history.
    Column("expires_at", UtcDateTime),
    Column("commit_sha", Text),
    Column("branch", Text),
)

# A browser's sign-in to the dashboard. It has a row for each project.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("token_id", Integer, ForeignKey("tokens.id"), primary_key=True),
    _required("expires_at", UtcDateTime),
)

commits = Table(
    "commits",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("sha", Text),
    Column("parent_sha", Text),  # the first parent, where known
    Column("time", UtcDateTime),
    Column("subject", Text),
    UniqueConstraint("project_id", "sha"),
)

testbeds = _interned("testbeds", _required("label", Text))
environments = _interned("environments", _required("facts", JSON))
cases = _interned("cases", _required("benchmark", Text), _required("params", JSON))

# How a result was measured. Where it differs between neighbours, a series has a break.
definitions = _interned(
    "definitions",
    Column("unit", Text),
    Column("better", Text),
    Column("gating", Boolean),
    Column("method", Text),
    Column("version", Text),
)

series = Table(
    "series",
    metadata,
    _id(),
    _refers("testbed_id", "testbeds"),
    _refers("case_id", "cases"),
    _required("metric", Text),
    Column("unit", Text),  # fixed, with `better`, by its first measured result in history
    Column("better", Text),
    UniqueConstraint("case_id", "testbed_id", "metric"),
)

runs = Table(
    "runs",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("public_id", Text),
    _required("digest", LargeBinary),
    _refers("commit_id", "commits"),
    # What this run said of its commit, which may be less than is known, so that export can repeat it.
    _required("ancestor_count", Integer),
    Column("commit_time", UtcDateTime),
    Column("commit_subject", Text),
    Column("branch", Text),
    _refers("testbed_id", "testbeds"),
    _required("hardware", JSON),
    _refers("environment_id", "environments"),
    _required("purpose", Text),
    _required("dirty", Boolean),
    _required("in_history", Boolean),
    Column("comparison", Text),
    Column("side", Text),
    Column("suite_revision", Text),
    Column("idle_watts", Double),
    Column("started_at", UtcDateTime),
    _required("received_at", UtcDateTime),
    Column("default_branch", Text),
    Column("ancestors", JSON),  # of a run outside history, whose word on commits is not taken
    Column("gpus", JSON(none_as_null=True)),  # each count that its results state, to spare reading them
    Column("durations", JSON(none_as_null=True)),
    # Retention has dealt with it: it is thinned, or kept whole for an alert.
    Column("aged", Boolean, nullable=False, server_default=false()),
    UniqueConstraint("project_id", "public_id"),
    Index(None, "project_id", "aged", "id"),
    Index(None, "commit_id", "testbed_id"),
    Index(None, "project_id", "id"),
)

# The widest columns come first, so that Postgres pads none.
results = Table(
    "results",
    metadata,
    Column("value", Double),  # the median of the trials' medians
    Column("spread", Double),  # their standard deviation; null with one trial
    Column("run_id", Integer, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("series_id", Integer, ForeignKey("series.id"), primary_key=True),
    _refers("definition_id", "definitions"),
    _required("trial_count", Integer),
    Column("rounds", Integer),
    _required("status", SmallInteger),
    Column("reason", Text),
    Column("gpus", Integer),  # where the result states them
    Index(None, "series_id", "run_id"),
)
# Stored by position: only ever add to the end.
STATUSES: tuple[Status, ...] = ("ok", "failed", "skipped", "unavailable")

samples = _beside_results("samples", _required("packed", LargeBinary))
telemetry = _beside_results("telemetry", _required("trials", JSON))

comparisons = Table(
    "comparisons",
    metadata,
    _id(),
    Column("public_id", Text, nullable=False, unique=True),
    _refers("project_id", "projects"),
    _required("digest", LargeBinary),
    _refers("base_run_id", "runs"),
    _refers("head_run_id", "runs"),
    _required("created_at", UtcDateTime),
    _required("outcome", Text),
    _required("counts", JSON),
    _required("header", JSON),
    Index(None, "project_id", "id"),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("comparison_id", Integer, ForeignKey("comparisons.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    _refers("case_id", "cases"),
    _required("metric", Text),
    _required("verdict", Text),
    *(Column(name, Double) for name in ("change", "low", "high", "detectable", "base", "head")),
    *(Column(name, Double) for name in ("threshold", "tolerance")),
    _required("gating", Boolean),
    _required("newly_failed", Boolean),
    _required("processes", Integer),
    *(Column(name, Text) for name in ("unit", "better", "method", "reason")),
    Column("gpus", Integer),
)

# A renamed case, and the one that continues it.
aliases = Table(
    "aliases",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    Column("old_case_id", Integer, ForeignKey("cases.id"), nullable=False, unique=True),
    _refers("new_case_id", "cases"),
)

budgets = Table("budgets", metadata, _id(), _refers("project_id", "projects"), _required("terms", JSON))

prices = Table(
    "prices",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("testbed", Text),  # its label, since a price may come before the first run
    _required("since", Date),
    _required("terms", JSON),
    UniqueConstraint("project_id", "testbed", "since"),
)

# How far each project's analysis has come. It is written with the findings, in one transaction.
analyses = Table(
    "analyses",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    _required("revision", Integer),
    _required("last_run_id", Integer),
    _required("order_digest", LargeBinary),
    _required("finished_at", UtcDateTime),
)

standings = Table(
    "standings",
    metadata,
    Column("series_id", Integer, ForeignKey("series.id"), primary_key=True),
    _refers("project_id", "projects"),
    _required("standing", JSON),
    Index(None, "project_id"),
)

alerts = Table(
    "alerts",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("number", Integer),
    _required("sha", Text),
    _required("position", Integer),  # of the commit on its branch
    _required("evidence", JSON),
    _required("withdrawn", Boolean),
    _required("state", Text),
    *(Column(name, Text) for name in ("owner", "note", "link")),
    Column("known", JSON(none_as_null=True)),  # the worst that people were told of, or triaged
    _required("created_at", UtcDateTime),
    UniqueConstraint("project_id", "number"),
    UniqueConstraint("project_id", "sha"),
)

findings = Table(
    "findings",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _refers("series_id", "series"),
    _refers("alert_id", "alerts", nullable=True),
    _required("settled", Boolean),
    _required("withdrawn", Boolean),  # kept, so that one that comes back finds its alert again
    _required("urgency", Double),
    _required("detail", JSON),
    Index(None, "project_id"),
    Index(None, "series_id"),
    Index(None, "alert_id"),
)

alert_events = Table(
    "alert_events",
    metadata,
    _id(),
    _refers("alert_id", "alerts"),
    _required("at", UtcDateTime),
    Column("actor", Text),
    _required("action", Text),
    _required("detail", JSON),
    Index(None, "alert_id"),
)

targets = Table(
    "targets",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("url", Text),
    _required("shown", Text),  # without its secrets
)

outbox = Table(
    "outbox",
    metadata,
    _id(),
    Column("target_id", Integer, ForeignKey("targets.id", ondelete="CASCADE"), nullable=False),
    _required("title", Text),
    _required("body", Text),
    _required("created_at", UtcDateTime),
    Column("due_at", UtcDateTime),  # null once it is sent, or given up
    _required("attempts", Integer),
    Column("sent_at", UtcDateTime),
    Column("error", Text),
    Index(None, "due_at"),
    Index(None, "target_id"),
)

# How far the watching of each project's git remote has come.
remotes = Table(
    "remotes",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    _required("asked_at", UtcDateTime),  # for a look out of turn
    Column("started_at", UtcDateTime),
    Column("looked_at", UtcDateTime),  # when the last look that ended began
    Column("digest", LargeBinary),  # of all that the queued jobs follow from
    Column("head", Text),
    Column("error", Text),
    Column("failing_since", UtcDateTime),
)

agents = Table(
    "agents",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _refers("token_id", "tokens"),
    _required("name", Text),
    _required("registration", JSON),
    _required("trusted", Boolean),  # with history
    _required("seen_at", UtcDateTime),
    _required("faults", Integer),  # in a row
    Column("resting_until", UtcDateTime),
    UniqueConstraint("token_id", "name"),
    Index(None, "project_id", "seen_at"),
)

devices = Table(
    "devices",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    Column("id", Text, primary_key=True),
    _required("record", JSON),
)

investigations = Table(
    "investigations",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("state", Text),
    _required("testbed", Text),
    _required("good", Text),
    _required("bad", Text),
    _refers("follows", "investigations", nullable=True),
    _required("suspicions", JSON),
    _required("findings", JSON),
    _required("undecided", JSON),
    Column("commits", JSON(none_as_null=True)),  # between good and bad, while it is open
    Column("reason", Text),
    _required("created_at", UtcDateTime),
    Column("ended_at", UtcDateTime),
    Column("ended_at_revision", Integer),
    Index(None, "project_id"),
    Index(None, "state"),
)

jobs = Table(
    "jobs",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("state", Text),
    _required("priority", Text),
    _required("ready_at", UtcDateTime),
    _required("turn", UtcDateTime),  # the queue's order: ready_at, and later for a lower priority
    Column("testbed", Text),  # its label; null for any
    _required("head", Text),
    _required("fork", Boolean),
    Column("key", Text),
    _refers("investigation_id", "investigations", nullable=True),
    _required("work", JSON),
    _required("failures", Integer),
    Column("reason", Text),
    Column("result", Text),
    _required("created_at", UtcDateTime),
    Index(None, "state", "project_id", "turn"),
    Index(None, "project_id", "head"),
    Index(None, "investigation_id"),
)

HAS_LOG = text("length(log) > 80")  # a shorter one is not worth deleting

# One for each attempt at a job. It changes only while its job's row is locked.
leases = Table(
    "leases",
    metadata,
    _id(),
    _refers("job_id", "jobs"),
    _refers("agent_id", "agents"),
    Column("digest", LargeBinary, nullable=False, unique=True),
    _required("testbed", JSON),
    _required("devices", JSON),
    _required("started_at", UtcDateTime),
    _required("expires_at", UtcDateTime),
    _required("seconds", Double),
    _required("gpu_seconds", Double),
    Column("joules", Double),
    Column("outcome", Text),
    Column("reason", Text),
    _required("log", Text),
    Index(None, "job_id"),
    Index(None, "started_at"),
    Index("ix_leases_with_log", "started_at", postgresql_where=HAS_LOG, sqlite_where=HAS_LOG),
)

github_links = Table(
    "github_links",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    Column("repository_id", BigInteger, nullable=False, unique=True),
    _required("link", JSON),
    _required("linked_at", UtcDateTime),
    _required("due_at", UtcDateTime),  # for asking what webhooks have missed
    Column("seen_at", UtcDateTime),
    _required("seen_update", UtcDateTime),  # of the last changed pull request, by GitHub's clock
    Column("dispatched_at", UtcDateTime),
    _required("dispatched_job", Integer),  # the newest that was waiting then
    _required("dispatch_count", Integer),  # since that job arrived
    Column("error", Text),
    Column("dispatch_error", Text),
)


def _of_link() -> Column[int]:
    return Column(
        "project_id", Integer, ForeignKey("github_links.project_id", ondelete="CASCADE"), nullable=False
    )


deliveries = Table(
    "deliveries",
    metadata,
    _id(),
    _of_link(),
    _required("guid", Text),
    _required("event", Text),
    _required("received_at", UtcDateTime),
    Column("pending_for", Integer),  # a pull request's number, until the hint has been acted on
    Column("hint", JSON(none_as_null=True)),
    UniqueConstraint("project_id", "guid"),
    Index(None, "project_id", "pending_for"),
    Index(None, "project_id", "received_at"),
)

pulls = Table(
    "pulls",
    metadata,
    _id(),
    _of_link(),
    _required("number", Integer),
    Column("due_at", UtcDateTime),
    _required("wakes", Integer),  # so that a call that comes during a visit is not lost
    Column("holder", Text),
    Column("held_until", UtcDateTime),
    _required("failures", Integer),  # in a row
    Column("error", Text),
    _required("record", JSON),
    # Of an open one, as GitHub was last told.
    Column("head", Text),
    Column("base_branch", Text),
    Column("standing", Text),
    UniqueConstraint("project_id", "number"),
    Index(None, "project_id", "head"),
    Index(None, "due_at"),
)

# The jobs that a check may yet hear from.
pull_jobs = Table(
    "pull_jobs",
    metadata,
    Column("job_id", Integer, ForeignKey("jobs.id"), primary_key=True),
    Column("pull_id", Integer, ForeignKey("pulls.id", ondelete="CASCADE"), nullable=False),
    _required("seen_state", Text),
)

pull_alerts = Table(
    "pull_alerts",
    metadata,
    Column("alert_id", Integer, ForeignKey("alerts.id"), primary_key=True),
    _of_link(),
    Column("pull_number", Integer),  # null if no one pull request brought it
    _required("suspects", Text),  # those that the number was looked up for
    _required("digest", LargeBinary),
    Index(None, "project_id", "pull_number"),
)

explanations = Table(
    "explanations",
    metadata,
    _id(),
    Column("public_id", Text, nullable=False, unique=True),
    _refers("project_id", "projects"),
    _required("digest", LargeBinary),
    Column("base", Text),  # null for a tree with uncommitted changes, which is no commit's
    Column("head", Text),
    _required("testbed", Text),  # its label
    _required("trusted", Boolean),  # no pull request could have written it, so an alert may show it
    _refers("job_id", "jobs", nullable=True),
    _required("received_at", UtcDateTime),
    _required("size", Integer),  # of the document, in bytes
    _required("document", JSON),
    Index(None, "project_id", "head"),
    Index(None, "job_id"),
)

traces = Table(
    "traces",
    metadata,
    Column("explanation_id", Integer, ForeignKey("explanations.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),  # of its case
    Column("side", Text, primary_key=True),
    _required("size", Integer),
    _required("gzip", LargeBinary),
)
