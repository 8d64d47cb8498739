"""The agents, and the queue of their work."""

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
    text,
)

from perfwatch.store.tables.columns import UtcDateTime, id_column, metadata, refers, required

# How far the watching of each project's git remote has come.
remotes = Table(
    "remotes",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    required("asked_at", UtcDateTime),  # for a look out of turn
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
    id_column(),
    refers("project_id", "projects"),
    refers("token_id", "tokens"),
    required("name", Text),
    required("registration", JSON),
    required("trusted", Boolean),  # with history
    required("seen_at", UtcDateTime),
    required("faults", Integer),  # in a row
    Column("resting_until", UtcDateTime),
    UniqueConstraint("token_id", "name"),
    Index(None, "project_id", "seen_at"),
)

devices = Table(
    "devices",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True),
    Column("id", Text, primary_key=True),
    required("record", JSON),
)

investigations = Table(
    "investigations",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    required("state", Text),
    required("testbed", Text),
    required("good", Text),
    required("bad", Text),
    refers("follows", "investigations", nullable=True),
    required("suspicions", JSON),
    required("findings", JSON),
    required("undecided", JSON),
    Column("commits", JSON(none_as_null=True)),  # between good and bad, while it is open
    Column("reason", Text),
    required("created_at", UtcDateTime),
    Column("ended_at", UtcDateTime),
    Column("ended_at_revision", Integer),
    Index(None, "project_id"),
    Index(None, "state"),
)

jobs = Table(
    "jobs",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    required("state", Text),
    required("priority", Text),
    required("ready_at", UtcDateTime),
    required("turn", UtcDateTime),  # the queue's order: ready_at, and later for a lower priority
    Column("testbed", Text),  # its label; null for any
    required("head", Text),
    required("fork", Boolean),
    Column("key", Text),
    refers("investigation_id", "investigations", nullable=True),
    required("work", JSON),
    required("failures", Integer),
    Column("reason", Text),
    Column("result", Text),
    required("created_at", UtcDateTime),
    Index(None, "state", "project_id", "turn"),
    Index(None, "project_id", "head"),
    Index(None, "investigation_id"),
)

HAS_LOG = text("length(log) > 80")  # a shorter one is not worth deleting

# One for each attempt at a job. It changes only while its job's row is locked.
leases = Table(
    "leases",
    metadata,
    id_column(),
    refers("job_id", "jobs"),
    refers("agent_id", "agents"),
    Column("digest", LargeBinary, nullable=False, unique=True),
    required("testbed", JSON),
    required("devices", JSON),
    required("started_at", UtcDateTime),
    required("expires_at", UtcDateTime),
    required("seconds", Double),
    required("gpu_seconds", Double),
    Column("joules", Double),
    Column("outcome", Text),
    Column("reason", Text),
    required("log", Text),
    Index(None, "job_id"),
    Index(None, "started_at"),
    Index("ix_leases_with_log", "started_at", postgresql_where=HAS_LOG, sqlite_where=HAS_LOG),
)
