"""Alembic's entry point. perfwatch.store.database opens the connection and holds the transaction."""

from alembic import context

from perfwatch.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,  # SQLite cannot alter a table in place
)
with context.begin_transaction():
    context.run_migrations()
