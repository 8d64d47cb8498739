"""Alembic migrations, installed as perfwatch.migrations."""
