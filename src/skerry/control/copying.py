"""A whole database, copied as it was at one moment, between SQLite and PostgreSQL."""

import time

import sqlalchemy as sa

from skerry.control import schema
from skerry.control.database import listed, version
from skerry.control.records import Phase
from skerry.control.schema.accounts import leader
from skerry.model.errors import InvalidError
from skerry.model.states import FINAL_STATES

ROWS_AT_ONCE = 2000
# Jobs that came after a backup may still be at their clusters, under names made of their ids.
SKIPPED_IDS = 1_000_000


def check_version(connection: sa.Connection, name: str) -> None:
    if not sa.inspect(connection).has_table(version.name):
        raise InvalidError(f"{name} has nothing of Skerry's in it")
    if connection.scalar(sa.select(version.c.version_num)) != schema.REVISION:
        raise InvalidError(f"{name} is of another version of Skerry; use that version")


def copy_tables(source: sa.Connection, target: sa.Connection) -> dict[str, int]:
    """Into empty tables; returns how many rows each has."""
    counts = {}
    for table in (table for table in schema.metadata.sorted_tables if table is not leader):
        # JSON travels as text, since decoding and encoding it would be most of the work.
        cells = (sa.cast(c, sa.Text) if isinstance(c.type, sa.JSON) else c for c in table.columns)
        rows = source.execute(sa.select(*cells).execution_options(yield_per=ROWS_AT_ONCE))
        counts[table.name] = sum(
            _load(target, table, list(map(tuple, some))) for some in rows.partitions()
        )
        if target.dialect.name == "postgresql":
            target.exec_driver_sql(f'ANALYZE "{table.name}"')
            if (serial := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
                target.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial))))
    return counts


def _load(target: sa.Connection, table: sa.Table, rows: list[tuple[object, ...]]) -> int:
    into = f'"{table.name}" ({listed(table.columns.keys())})'
    if target.dialect.name == "postgresql":
        with target.connection.cursor().copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    else:
        target.exec_driver_sql(f"INSERT INTO {into} VALUES ({','.join('?' * len(table.c))})", rows)
    return len(rows)


def hold_unfinished(connection: sa.Connection) -> int:
    """They may have run since the backup, so none starts again until someone says so."""
    instances, submissions, jobs = schema.instances, schema.submissions, schema.jobs
    last_job = schema.installation.c.last_job
    connection.execute(schema.installation.update().values(last_job=last_job + SKIPPED_IDS))
    is_live = instances.c.state.not_in(FINAL_STATES)
    connection.execute(instances.update().where(is_live).values(is_held=True))
    # Watched for, in place of launched: it is adopted if it is there, and lost if it is not.
    intended = submissions.update().filter_by(phase=Phase.INTENDED)
    connection.execute(intended.values(phase=Phase.SUBMITTED, is_inherited=True))
    text = "restored from a backup, and may have run since: it starts anew only on `skerry release`"
    note = {"at": time.time(), "kind": "restored", "text": text}
    ids = connection.scalars(sa.select(jobs.c.id).where(jobs.c.state.not_in(FINAL_STATES))).all()
    if ids:
        connection.execute(schema.events.insert().inline(), [note | {"job": one} for one in ids])
    return len(ids)
