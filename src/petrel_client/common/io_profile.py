"""Counting calls on one's own clients, in the same profile as Skerry's."""

import functools
import logging
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, ClassVar, TypeVar, cast

from petrel_client.common.config import Section
from petrel_client.common.exception import ObjectNotFoundError
from skerry.storage import Storage, set_log_interval, trace_memory
from skerry.storage.profile.log import format_backend, interval_from_environment
from skerry.storage.profile.meter import meter_for

LOG = logging.getLogger(__name__)
Method = TypeVar("Method", bound=Callable[..., Any])


class ClientStat:
    """Counters for the line of the log that starts with `name`."""

    def __init__(self, client_id: int, name: str) -> None:
        self.client_id = client_id
        self.name = name
        self.meter = meter_for(f"client:{name}")

    def __reduce__(self) -> tuple[type["ClientStat"], tuple[int, str]]:
        return type(self), (self.client_id, self.name)

    def summary(self) -> str:
        """That line, with everything counted since the start."""
        mine = self.meter.backend
        operations = {
            op: sums for (backend, op), sums in Storage.profile().items() if backend == mine
        }
        return format_backend(self.name, operations)


def profile(op_name: str) -> Callable[[Method], Method]:
    """Count the calls of a method whose object has a `client_stat`."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def counted(*args: Any, **kwargs: Any) -> Any:
            meter = args[0].client_stat.meter
            started = perf_counter_ns()
            try:
                result = method(*args, **kwargs)
            except ObjectNotFoundError:
                meter.miss(op_name, started)
                raise
            except Exception as error:
                meter.fail(op_name, error, started)
                raise
            meter[op_name](
                started, len(result) if type(result) is bytes else _size(result, op_name)
            )
            return result

        return cast("Method", counted)

    return decorate


def _size(result: object, op_name: str) -> int:
    """Petrel's methods return data, or for a put its size, alone or paired with an info."""
    if isinstance(result, tuple) and result:
        result = result[0]
    if isinstance(result, bytes | bytearray | memoryview):
        return memoryview(result).nbytes
    return result if op_name == "put" and type(result) is int and 0 < result < 1 << 50 else 0


class Profiler:
    _set_by_hand: ClassVar[bool] = False

    @classmethod
    def get(cls) -> "Profiler":
        return cls()

    @classmethod
    def set_count_disp(cls, count_disp: int) -> None:
        if count_disp < 0:
            LOG.error("count_disp must be 0 or more, not %s", count_disp)
            return
        cls._set_by_hand = True
        set_log_interval(count_disp)

    @classmethod
    def configure(cls, settings: Section | None) -> None:
        """A call of `set_count_disp` beats the environment, which beats the file."""
        if settings and settings.get_boolean("enable_mem_trace"):
            trace_memory()
        if cls._set_by_hand:
            return
        if interval := interval_from_environment():
            set_log_interval(interval)
        elif settings and "count_disp" in settings:
            set_log_interval(max(settings.get_int("count_disp"), 0))
