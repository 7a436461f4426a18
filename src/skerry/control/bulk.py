"""Many rows of several tables, written in one go."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from skerry.control.database import upsert

How = Literal["insert", "upsert", "update"]


class Rows(NamedTuple):
    """Each has the same columns; for an update, the primary key and those that change."""

    how: How
    table: sa.Table
    rows: Sequence[dict[str, Any]]


def write(connection: sa.Connection, parts: Iterable[Rows]) -> None:
    """PostgreSQL gets one statement, with JSON for each part: far less work than binding."""
    if not (parts := [part for part in parts if part.rows]):
        return
    forms = tuple((part.how, part.table, tuple(part.rows[0])) for part in parts)
    if connection.dialect.name == "postgresql":
        texts = tuple(json.dumps(part.rows, default=_bytea, check_circular=False) for part in parts)
        # Its parser of JSON refuses a NUL, and half of a surrogate pair.
        if not any("\\u0000" in text or "\\ud" in text for text in texts):
            connection.exec_driver_sql(_from_json(forms), texts)
            return
    for form, part in zip(forms, parts, strict=True):
        connection.execute(_row_by_row(*form), part.rows)


@cache
def _row_by_row(how: How, table: sa.Table, names: tuple[str, ...]) -> sa.Executable:
    if how != "update":
        return upsert(table) if how == "upsert" else table.insert().inline()
    keys, others = _divided(table, names)
    changes = ", ".join(f'"{name}" = :{name}' for name in others)
    which = " AND ".join(f'"{name}" = :{name}' for name in keys)
    typed = (sa.bindparam(name, type_=table.c[name].type) for name in names)
    return sa.text(f'UPDATE "{table.name}" SET {changes} WHERE {which}').bindparams(*typed)


@cache
def _from_json(forms: tuple[tuple[How, sa.Table, tuple[str, ...]], ...]) -> str:
    steps = (f"step{number} AS ({_step(*form)})" for number, form in enumerate(forms))
    return f"WITH {', '.join(steps)} SELECT"


def _step(how: How, table: sa.Table, names: tuple[str, ...]) -> str:
    name, (keys, others) = f'"{table.name}"', _divided(table, names)
    source = f"json_populate_recordset(NULL::{name}, %s::json)"
    changes = ", ".join(f'"{one}" = excluded."{one}"' for one in others)
    if how == "update":
        which = " AND ".join(f'{name}."{key}" = excluded."{key}"' for key in keys)
        return f"UPDATE {name} SET {changes} FROM {source} AS excluded WHERE {which}"
    insert = f"INSERT INTO {name} ({_listed(names)}) SELECT {_listed(names)} FROM {source}"
    if how == "insert":
        return insert
    return f"{insert} ON CONFLICT ({_listed(keys)}) DO UPDATE SET {changes}"


def _divided(table: sa.Table, names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    keys = [column.name for column in table.primary_key]
    return keys, [name for name in names if name not in keys]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _bytea(data: bytes) -> str:
    return "\\x" + data.hex()
