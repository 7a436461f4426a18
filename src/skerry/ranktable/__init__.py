"""Ascend rank tables: read, check, make and wait for them.

This package runs inside users' jobs. It needs only the standard library, and none of Skerry.
"""

from skerry.ranktable.faults import Fault, RankTableError
from skerry.ranktable.generation import Node, generate, merge, servers_of
from skerry.ranktable.model import Device, Dialect, Group, RankTable, Server
from skerry.ranktable.validation import Report, Verdict, load, validate
from skerry.ranktable.waiting import wait
from skerry.ranktable.writers import hccl_document, to_text

__all__ = [
    "Device",
    "Dialect",
    "Fault",
    "Group",
    "Node",
    "RankTable",
    "RankTableError",
    "Report",
    "Server",
    "Verdict",
    "generate",
    "hccl_document",
    "load",
    "merge",
    "servers_of",
    "to_text",
    "validate",
    "wait",
]
