"""The storage client for training jobs. It needs no server, and nothing else of Skerry."""

from skerry.storage.backend import Entry
from skerry.storage.cache.settings import Cache
from skerry.storage.client import Storage
from skerry.storage.errors import (
    AccessDeniedError,
    CacheError,
    ConfigError,
    InvalidUriError,
    NetworkError,
    NotFoundError,
    ObjectChangedError,
    StorageError,
    TransientError,
)
from skerry.storage.profile.figures import Figures
from skerry.storage.profile.log import trace_memory
from skerry.storage.profile.meter import set_log_interval
from skerry.storage.s3.endpoint import Endpoint

__all__ = [
    "AccessDeniedError",
    "Cache",
    "CacheError",
    "ConfigError",
    "Endpoint",
    "Entry",
    "Figures",
    "InvalidUriError",
    "NetworkError",
    "NotFoundError",
    "ObjectChangedError",
    "Storage",
    "StorageError",
    "TransientError",
    "set_log_interval",
    "trace_memory",
]
