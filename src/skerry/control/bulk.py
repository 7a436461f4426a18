"""Many rows of several tables, written in one go. Binding each through SQLAlchemy costs more."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from skerry.control.database import listed, on_conflict

How = Literal["insert", "upsert", "update"]
Names = tuple[str, ...]


class Rows(NamedTuple):
    """Each has the same columns; for an update, the primary key and those that change."""

    how: How
    table: sa.Table
    rows: Sequence[dict[str, Any]]
    changing: Names = ()  # in a row that an upsert finds there; all columns unless named


def write(connection: sa.Connection, parts: Iterable[Rows]) -> None:
    parts = [part for part in parts if part.rows]
    forms = tuple(_Form(p.how, p.table, tuple(p.rows[0]), p.changing) for p in parts)
    is_postgresql = connection.dialect.name == "postgresql"
    if parts and is_postgresql:
        texts = tuple(json.dumps(part.rows, default=_bytea, check_circular=False) for part in parts)
        # Its parser of JSON refuses a NUL, and half of a surrogate pair.
        if not any("\\u0000" in text or "\\ud" in text for text in texts):
            connection.exec_driver_sql(_all_from_json(forms), texts)
            return
    for form, part in zip(forms, parts, strict=True):
        statement, documents = _row_by_row(form, "%({})s" if is_postgresql else ":{}")
        rows = [
            row | {name: json.dumps(row[name]) for name in documents if row[name] is not None}
            for row in part.rows
        ]
        connection.exec_driver_sql(statement, rows)


class _Form(NamedTuple):
    how: How
    table: sa.Table
    names: Names
    changing: Names

    def statement(self, value: str, source: str = "") -> str:
        """`value` spells a column's new value, given its name; `source` is where they come from."""
        table, keys = f'"{self.table.name}"', self.table.primary_key.columns.keys()
        if self.how == "update":
            changes = ", ".join(f'"{n}" = {value.format(n)}' for n in self.names if n not in keys)
            which = " AND ".join(f'{table}."{key}" = {value.format(key)}' for key in keys)
            return f"UPDATE {table} SET {changes} {source} WHERE {which}"
        values = ", ".join(map(value.format, self.names))
        rows = f"SELECT {values} {source}" if source else f"VALUES ({values})"
        clash = on_conflict(self.table, self.changing or self.names) if self.how == "upsert" else ""
        return f"INSERT INTO {table} ({listed(self.names)}) {rows}{clash}"


@cache
def _row_by_row(form: _Form, placeholder: str) -> tuple[str, list[str]]:
    """The statement, and the columns that take JSON."""
    documents = [name for name in form.names if isinstance(form.table.c[name].type, sa.JSON)]
    return form.statement(placeholder), documents


@cache
def _all_from_json(forms: tuple[_Form, ...]) -> str:
    source = 'FROM json_populate_recordset(NULL::"{}", %s::json) AS given'
    steps = (form.statement('given."{}"', source.format(form.table.name)) for form in forms)
    return f"WITH {', '.join(f'step{n} AS ({step})' for n, step in enumerate(steps))} SELECT"


def _bytea(data: bytes) -> str:
    return "\\x" + data.hex()
