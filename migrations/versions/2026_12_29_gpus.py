"""How many GPUs each case used."""

import sqlalchemy as sa
from alembic import op

revision = "2026_12_29_gpus"
down_revision = "2026_12_29_explanations"


def upgrade() -> None:
    op.add_column("results", sa.Column("gpus", sa.Integer(), nullable=True))
    op.add_column("verdicts", sa.Column("gpus", sa.Integer(), nullable=True))
    op.add_column("runs", sa.Column("gpus", sa.JSON(none_as_null=True), nullable=True))
