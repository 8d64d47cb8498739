"""How long a run's cases took to measure."""

import sqlalchemy as sa
from alembic import op

revision = "2026_12_29_durations"
down_revision = "2026_12_29_gpus"


def upgrade() -> None:
    op.add_column("runs", sa.Column("durations", sa.JSON(none_as_null=True), nullable=True))
