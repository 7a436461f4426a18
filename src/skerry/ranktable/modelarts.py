"""ModelArts' `RankTableTools`, so that its users change one import.

It gives the same tables, and raises `ValueError` where the original would lose devices.
"""

import logging
import os
from collections.abc import Sequence
from typing import Any

from skerry.ranktable import serving
from skerry.ranktable.faults import RankTableError
from skerry.ranktable.fields import parse_json
from skerry.ranktable.model import UNREADABLE, RankTable, Server
from skerry.ranktable.validation import StrPath, read_file, validate_document
from skerry.ranktable.waiting import DEFAULT_TIMEOUT, wait_for_document
from skerry.ranktable.writers import Document, scheduler_document

PATH_VARIABLE = "START_UP_GLOBAL_RANK_TABLE_FILE_PATH"

_log = logging.getLogger(__name__)


class RankTableTools:
    """Makes a service's tables from the platform's, which has one group for each pod.

    A "group id" here is a position in the platform's list. Whatever reads that table first waits
    up to `timeout` seconds for it, and then raises `TimeoutError`.
    """

    def __init__(self, device_type: str = "a2", *, timeout: float = DEFAULT_TIMEOUT) -> None:
        try:
            self._hardware = serving.Hardware(str(device_type).strip().lower())
        except ValueError:
            raise RankTableError(f"device_type must be 'a2' or 'a3', not {device_type!r}") from None
        self._timeout = timeout

    @property
    def device_type(self) -> str:
        return self._hardware.value

    @staticmethod
    def load_rank_table_file(path: StrPath) -> Any:
        """The file's JSON, as it is."""
        try:
            return parse_json(read_file(path))
        except RankTableError as error:
            raise error.at(path) from None

    def get_ki_global_rank_table(self) -> Document:
        """The platform's table, as it is."""
        path = os.environ.get(PATH_VARIABLE)
        if not path:
            raise RankTableError(f"set {PATH_VARIABLE} to the path of the platform's rank table")
        try:
            document = wait_for_document(path, 0)
        except TimeoutError:
            _log.warning("waiting up to %g s for the rank table %s", self._timeout, path)
            document = wait_for_document(path, self._timeout)
        if document["status"] != "completed":
            raise RankTableError(f"{path} has the status {document['status']!r}, not 'completed'")
        return document

    def wait_ki_global_rank_table_ready(self) -> None:
        self.get_ki_global_rank_table()

    def gen_global_merged_rank_table(
        self,
        scheduler_group_id: int,
        num_p: int,
        p_group_id_list: Sequence[int],
        num_d: int,
        d_group_id_list: Sequence[int],
    ) -> Document:
        positions = serving.cut("prefill", p_group_id_list, num_p)
        positions += serving.cut("decode", d_group_id_list, num_d)
        platform = self._platform([*p_group_id_list, *d_group_id_list])
        scheduler = None
        if self._hardware is serving.Hardware.A2:
            scheduler = _scheduler(platform, scheduler_group_id)
        instances = serving.pods_at(platform, positions)
        return _with_warnings(serving.global_table(scheduler, instances, self._hardware))

    def gen_local_merged_rank_table(self, group_id_list: Sequence[int]) -> Document:
        [pods] = serving.pods_at(self._platform(group_id_list), [group_id_list])
        return _with_warnings(serving.local_table(pods, self._hardware))

    def gen_local_scheduler_rank_table(self, scheduler_group_id: int) -> Document:
        return scheduler_document(_scheduler(self._platform([]), scheduler_group_id))

    def _platform(self, positions: Sequence[int]) -> RankTable:
        """The platform's table. Faults count only where they would lose part of these pods."""
        document = self.get_ki_global_rank_table()
        groups = document.get("server_group_list")
        report = validate_document(document, bare_numbers=True)
        table = report.table
        if not isinstance(groups, list) or not table or len(table.groups) != len(groups):
            path = os.environ[PATH_VARIABLE]
            raise RankTableError(f"{path} is not a server_group_list table", report.faults)
        for position in positions:
            pod = serving.servers_at(table, position)[0]
            written = groups[position]["server_list"][0]
            listed = written.get("device") if isinstance(written, dict) else None
            readable = sum(device.id != UNREADABLE for device in pod.devices)
            if not pod.id or not isinstance(listed, list) or readable != len(listed):
                faults = [
                    f for f in report.faults if f.path.startswith(table.groups[position].path)
                ]
                raise RankTableError(
                    f"the pod at position {position} has no usable devices", faults
                )
        return table


def _scheduler(platform: RankTable, position: int) -> Server:
    server = serving.servers_at(platform, position)[0]
    if not server.id:
        raise RankTableError(f"the scheduler at position {position} has no server_id")
    return server


def _with_warnings(document: Document) -> Document:
    """Values are copied as the original copies them, but not in silence if they are wrong."""
    for fault in validate_document(document).faults:
        _log.warning("the rank table made has a fault: %s", fault)
    return document
