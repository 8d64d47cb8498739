"""What analysis has found, and who is told of it."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from perfwatch.store.tables.columns import UtcDateTime, id_column, metadata, refers, required

# How far each project's analysis has come. It is written with the findings, in one transaction.
analyses = Table(
    "analyses",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    required("revision", Integer),
    required("last_run_id", Integer),
    required("order_digest", LargeBinary),
    required("finished_at", UtcDateTime),
)

standings = Table(
    "standings",
    metadata,
    Column("series_id", Integer, ForeignKey("series.id"), primary_key=True),
    refers("project_id", "projects"),
    required("standing", JSON),
    Index(None, "project_id"),
)

alerts = Table(
    "alerts",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    required("number", Integer),
    required("sha", Text),
    required("position", Integer),  # of the commit on its branch
    required("evidence", JSON),
    required("withdrawn", Boolean),
    required("state", Text),
    *(Column(name, Text) for name in ("owner", "note", "link")),
    Column("known", JSON(none_as_null=True)),  # the worst that people were told of, or triaged
    required("created_at", UtcDateTime),
    UniqueConstraint("project_id", "number"),
    UniqueConstraint("project_id", "sha"),
)

findings = Table(
    "findings",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    refers("series_id", "series"),
    refers("alert_id", "alerts", nullable=True),
    required("settled", Boolean),
    required("withdrawn", Boolean),  # kept, so that one that comes back finds its alert again
    required("urgency", Double),
    required("detail", JSON),
    Index(None, "project_id"),
    Index(None, "series_id"),
    Index(None, "alert_id"),
)

alert_events = Table(
    "alert_events",
    metadata,
    id_column(),
    refers("alert_id", "alerts"),
    required("at", UtcDateTime),
    Column("actor", Text),
    required("action", Text),
    required("detail", JSON),
    Index(None, "alert_id"),
)

targets = Table(
    "targets",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    required("url", Text),
    required("shown", Text),  # without its secrets
)

outbox = Table(
    "outbox",
    metadata,
    id_column(),
    Column("target_id", Integer, ForeignKey("targets.id", ondelete="CASCADE"), nullable=False),
    required("title", Text),
    required("body", Text),
    required("created_at", UtcDateTime),
    Column("due_at", UtcDateTime),  # null once it is sent, or given up
    required("attempts", Integer),
    Column("sent_at", UtcDateTime),
    Column("error", Text),
    Index(None, "due_at"),
    Index(None, "target_id"),
)
