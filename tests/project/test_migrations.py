import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from skerry.control import schema
from skerry.control.database import upgrade


def test_the_migrations_make_the_tables_that_a_new_database_gets():
    with sa.create_engine("sqlite://").begin() as connection:
        upgrade(connection)
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
