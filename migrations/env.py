"""Alembic's entry point. `app.db.migrate` hands over a connection inside a transaction."""

from alembic import context

from app.db.namespace import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
