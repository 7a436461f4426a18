"""What a relayed terminal's two ends say to each other: a kind, a length and that many bytes."""

import struct
from enum import IntEnum

HEADING = struct.Struct("!BI")
WINDOW = struct.Struct("!HH")  # rows and columns


class Kind(IntEnum):
    # To the command. It starts at the first of these, so opening a terminal is safe to repeat.
    RESIZE = 1
    INPUT = 2  # with no bytes, the end of it
    # From it
    OUTPUT = 3  # with no bytes, a sign of life for proxies and for the client
    ERROR = 4
    EXIT = 5  # one byte


def message(kind: Kind, data: bytes = b"") -> bytes:
    return HEADING.pack(kind, len(data)) + data
