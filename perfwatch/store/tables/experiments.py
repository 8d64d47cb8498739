"""What two revisions were found to differ in, and why."""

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
)

from perfwatch.store.tables.columns import UtcDateTime, id_column, metadata, refers, required

comparisons = Table(
    "comparisons",
    metadata,
    id_column(),
    Column("public_id", Text, nullable=False, unique=True),
    refers("project_id", "projects"),
    required("digest", LargeBinary),
    refers("base_run_id", "runs"),
    refers("head_run_id", "runs"),
    required("created_at", UtcDateTime),
    required("outcome", Text),
    required("counts", JSON),
    required("header", JSON),
    Index(None, "project_id", "id"),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("comparison_id", Integer, ForeignKey("comparisons.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    refers("case_id", "cases"),
    required("metric", Text),
    required("verdict", Text),
    *(Column(name, Double) for name in ("change", "low", "high", "detectable", "base", "head")),
    *(Column(name, Double) for name in ("threshold", "tolerance")),
    required("gating", Boolean),
    required("newly_failed", Boolean),
    required("processes", Integer),
    *(Column(name, Text) for name in ("unit", "better", "method", "reason")),
    Column("gpus", Integer),
)

explanations = Table(
    "explanations",
    metadata,
    id_column(),
    Column("public_id", Text, nullable=False, unique=True),
    refers("project_id", "projects"),
    required("digest", LargeBinary),
    Column("base", Text),  # null for a tree with uncommitted changes, which is no commit's
    Column("head", Text),
    required("testbed", Text),  # its label
    required("trusted", Boolean),  # no pull request could have written it, so an alert may show it
    refers("job_id", "jobs", nullable=True),
    required("received_at", UtcDateTime),
    required("size", Integer),  # of the document, in bytes
    required("document", JSON),
    Index(None, "project_id", "head"),
    Index(None, "job_id"),
)

traces = Table(
    "traces",
    metadata,
    Column("explanation_id", Integer, ForeignKey("explanations.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),  # of its case
    Column("side", Text, primary_key=True),
    required("size", Integer),
    required("gzip", LargeBinary),
)
