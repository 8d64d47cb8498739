"""How far retention has come."""

import sqlalchemy as sa
from alembic import op

revision = "2026_12_29_operating"
down_revision = "2026_12_29_durations"


def upgrade() -> None:
    op.add_column("runs", sa.Column("aged", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.create_index("ix_runs_project_id_aged_id", "runs", ["project_id", "aged", "id"])
    has_log = sa.text("length(log) > 80")
    op.create_index(
        "ix_leases_with_log", "leases", ["started_at"], postgresql_where=has_log, sqlite_where=has_log
    )
