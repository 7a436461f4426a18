"""A file's verdict: usable, invalid, or not ready yet."""

import os
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, BinaryIO

from skerry.ranktable import readers, rules
from skerry.ranktable.collector import collector_paused
from skerry.ranktable.faults import CANNOT_LOAD, Fault, Findings, RankTableError, quoted
from skerry.ranktable.fields import Fields, parse_json
from skerry.ranktable.model import Dialect, RankTable

LARGEST_FILE = 64 * 2**20  # some 400,000 devices

StrPath = str | os.PathLike[str]


class Verdict(StrEnum):
    VALID = "valid"
    INVALID = "invalid"
    NOT_READY = "not-ready"


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    table: RankTable | None = None  # of an invalid file, as much as could be read
    faults: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    document: Any = field(default=None, repr=False)

    def usable_table(self, name: StrPath = "the table") -> RankTable:
        if self.verdict is Verdict.NOT_READY:
            raise RankTableError(f'{name} is not ready: its status is "initializing"')
        if self.faults or self.table is None:
            raise RankTableError(f"{name} is not a valid rank table", self.faults)
        return self.table


@collector_paused()
def validate(content: str | bytes, *, for_hccl: bool = False, bare_numbers: bool = False) -> Report:
    """Judge a table's text by its own dialect, or with `for_hccl` as HCCL itself would.

    `bare_numbers` lets 1 pass for "1", for callers that write the table anew.
    """
    try:
        document = parse_json(content)
    except RankTableError as error:
        return Report(Verdict.INVALID, faults=list(error.faults))
    return validate_document(document, for_hccl=for_hccl, bare_numbers=bare_numbers)


@collector_paused()
def validate_document(
    document: object, *, for_hccl: bool = False, bare_numbers: bool = False
) -> Report:
    if not isinstance(document, dict):
        fault = Fault("$", f"a rank table is an object, not {quoted(document)}", CANNOT_LOAD)
        return Report(Verdict.INVALID, faults=[fault])
    findings = Findings()
    root = Fields(document, "$", findings, bare_numbers)
    status = root.text("status")
    if status == "initializing":
        return Report(Verdict.NOT_READY, document=document)
    if status != "completed":
        root.fault("status", f'must be "completed" or "initializing", not {quoted(status)}')
    dialect = readers.dialect_of(root)
    if for_hccl and dialect is Dialect.SERVER_GROUP_LIST:
        root.fault("server_group_list", "HCCL does not read this form; `merge` or `convert` it")
    elif for_hccl and dialect is Dialect.MODELARTS_LOCAL:
        dialect = Dialect.HCCL_1_2 if document.get("version") == "1.2" else Dialect.HCCL_1_0
    table = readers.read(root, dialect)
    rules.check(table, findings)
    verdict = Verdict.INVALID if findings.faults else Verdict.VALID
    return Report(verdict, table, findings.faults, findings.warnings, document)


def read_limited(stream: BinaryIO) -> bytes:
    content = stream.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise RankTableError(f"{stream.name} is over the limit of {LARGEST_FILE >> 20} MiB")
    return content


def read_file(path: StrPath) -> bytes:
    with open(path, "rb") as stream:
        return read_limited(stream)


def load(path: StrPath) -> RankTable:
    """The usable table in a file. Raises `RankTableError` with every fault, or `OSError`."""
    return validate(read_file(path)).usable_table(path)
