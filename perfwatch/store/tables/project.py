"""Projects, who may reach them, and what their people have set."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Date,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from perfwatch.store.tables.columns import UtcDateTime, id_column, metadata, refers, required

projects = Table(
    "projects",
    metadata,
    id_column(),
    Column("name", Text, nullable=False, unique=True),
    Column("default_branch", Text),  # as runs tell it; `settings` may overrule it
    required("created_at", UtcDateTime),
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
    id_column(),
    refers("project_id", "projects"),
    Column("digest", LargeBinary, nullable=False, unique=True),
    required("scope", Text),
    required("created_at", UtcDateTime),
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
    required("expires_at", UtcDateTime),
)

# A renamed case, and the one that continues it.
aliases = Table(
    "aliases",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    Column("old_case_id", Integer, ForeignKey("cases.id"), nullable=False, unique=True),
    refers("new_case_id", "cases"),
)

budgets = Table("budgets", metadata, id_column(), refers("project_id", "projects"), required("terms", JSON))

prices = Table(
    "prices",
    metadata,
    id_column(),
    refers("project_id", "projects"),
    required("testbed", Text),  # its label, since a price may come before the first run
    required("since", Date),
    required("terms", JSON),
    UniqueConstraint("project_id", "testbed", "since"),
)
