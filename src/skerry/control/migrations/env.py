"""Alembic's entry point. `Database` hands it a connection."""

from alembic import context

from skerry.control.schema import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
