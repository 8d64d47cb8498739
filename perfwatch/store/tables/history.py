"""Runs and their results, with the commits, cases and testbeds that they are of."""

from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from perfwatch.model.run import Status
from perfwatch.store.tables.columns import UtcDateTime, id_column, metadata, refers, required


def _interned(name: str, *columns: Column[Any]) -> Table:
    """Holds each of a project's values once, found by a digest: a value may be too long to index."""
    return Table(
        name,
        metadata,
        id_column(),
        refers("project_id", "projects"),
        required("digest", LargeBinary),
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


commits = Table(
    "commits",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    required("sha", Text),
    Column("parent_sha", Text),  # the first parent, where known
    Column("time", UtcDateTime),
    Column("subject", Text),
    UniqueConstraint("project_id", "sha"),
)

testbeds = _interned("testbeds", required("label", Text))
environments = _interned("environments", required("facts", JSON))
cases = _interned("cases", required("benchmark", Text), required("params", JSON))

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
    id_column(),
    refers("testbed_id", "testbeds"),
    refers("case_id", "cases"),
    required("metric", Text),
    Column("unit", Text),  # fixed, with `better`, by its first measured result in history
    Column("better", Text),
    UniqueConstraint("case_id", "testbed_id", "metric"),
)

runs = Table(
    "runs",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    required("public_id", Text),
    required("digest", LargeBinary),
    refers("commit_id", "commits"),
    # What this run said of its commit, which may be less than is known, so that export can repeat it.
    required("ancestor_count", Integer),
    Column("commit_time", UtcDateTime),
    Column("commit_subject", Text),
    Column("branch", Text),
    refers("testbed_id", "testbeds"),
    required("hardware", JSON),
    refers("environment_id", "environments"),
    required("purpose", Text),
    required("dirty", Boolean),
    required("in_history", Boolean),
    Column("comparison", Text),
    Column("side", Text),
    Column("suite_revision", Text),
    Column("idle_watts", Double),
    Column("started_at", UtcDateTime),
    required("received_at", UtcDateTime),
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
    refers("definition_id", "definitions"),
    required("trial_count", Integer),
    Column("rounds", Integer),
    required("status", SmallInteger),
    Column("reason", Text),
    Column("gpus", Integer),  # where the result states them
    Index(None, "series_id", "run_id"),
)
# Stored by position: only ever add to the end.
STATUSES: tuple[Status, ...] = ("ok", "failed", "skipped", "unavailable")

samples = _beside_results("samples", required("packed", LargeBinary))
telemetry = _beside_results("telemetry", required("trials", JSON))
