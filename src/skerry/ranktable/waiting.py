"""Waiting for a table that someone else is writing."""

import errno
import time
from typing import Any

from skerry.ranktable.faults import RankTableError
from skerry.ranktable.fields import parse_json
from skerry.ranktable.model import RankTable
from skerry.ranktable.validation import StrPath, read_file, validate_document

DEFAULT_TIMEOUT = 1800.0

# Polling, because file notifications miss what another host writes to a network file system.
_POLL_SECONDS = 0.01
_NOT_THERE_YET = (errno.ENOENT, errno.ESTALE)


def wait(path: StrPath, timeout: float = DEFAULT_TIMEOUT) -> RankTable:
    """The table, once it is complete. Raises `RankTableError` at once if it is then invalid."""
    return validate_document(wait_for_document(path, timeout)).usable_table(path)


def wait_for_document(path: StrPath, timeout: float) -> dict[str, Any]:
    """The file's JSON, once it is whole and no longer initializing; else `TimeoutError`."""
    deadline = time.monotonic() + timeout
    last_content = None
    while True:
        try:
            content = read_file(path)
            if content != last_content:
                last_content = content
                document = parse_json(content)
                if isinstance(document, dict) and _is_finished(document):
                    return document
                reason = 'its status is not "completed"'
        except RankTableError as error:
            if not error.faults:  # too large, which waiting will not mend
                raise
            reason = f"it is {error.faults[0].message}"
        except OSError as error:
            if error.errno not in _NOT_THERE_YET:
                raise
            last_content, reason = None, "there is no such file"
        if not time.monotonic() < deadline:
            raise TimeoutError(f"{path} is not ready after {timeout:g} s: {reason}")
        time.sleep(_POLL_SECONDS)


def _is_finished(document: dict[str, Any]) -> bool:
    # A mistyped status will never change, so it counts as finished and is then reported.
    return document.get("status") not in ("initializing", "", None)
