"""Linked repositories, and their pull requests."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from perfwatch.store.tables.columns import UtcDateTime, id_column, metadata, required

github_links = Table(
    "github_links",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    Column("repository_id", BigInteger, nullable=False, unique=True),
    required("link", JSON),
    required("linked_at", UtcDateTime),
    required("due_at", UtcDateTime),  # for asking what webhooks have missed
    Column("seen_at", UtcDateTime),
    required("seen_update", UtcDateTime),  # of the last changed pull request, by GitHub's clock
    Column("dispatched_at", UtcDateTime),
    required("dispatched_job", Integer),  # the newest that was waiting then
    required("dispatch_count", Integer),  # since that job arrived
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
    id_column(),
    _of_link(),
    required("guid", Text),
    required("event", Text),
    required("received_at", UtcDateTime),
    Column("pending_for", Integer),  # a pull request's number, until the hint has been acted on
    Column("hint", JSON(none_as_null=True)),
    UniqueConstraint("project_id", "guid"),
    Index(None, "project_id", "pending_for"),
    Index(None, "project_id", "received_at"),
)

pulls = Table(
    "pulls",
    metadata,
    id_column(),
    _of_link(),
    required("number", Integer),
    Column("due_at", UtcDateTime),
    required("wakes", Integer),  # so that a call that comes during a visit is not lost
    Column("holder", Text),
    Column("held_until", UtcDateTime),
    required("failures", Integer),  # in a row
    Column("error", Text),
    required("record", JSON),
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
    required("seen_state", Text),
)

pull_alerts = Table(
    "pull_alerts",
    metadata,
    Column("alert_id", Integer, ForeignKey("alerts.id"), primary_key=True),
    _of_link(),
    Column("pull_number", Integer),  # null if no one pull request brought it
    required("suspects", Text),  # those that the number was looked up for
    required("digest", LargeBinary),
    Index(None, "project_id", "pull_number"),
)
