"""What storage raises. Each is also the built-in error that code written for files would catch."""


class StorageError(OSError):
    """An operation failed. `code` is the server's own name for the cause, where it gave one."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class NotFoundError(StorageError, FileNotFoundError):
    """There is no such object, bucket or file."""


class AccessDeniedError(StorageError, PermissionError):
    """The credentials were refused, or do not allow this. The object may well exist."""


class TransientError(StorageError):
    """The server stayed busy or broken through every attempt. Trying later may work."""


class NetworkError(TransientError, ConnectionError):
    """No whole answer arrived."""


class ObjectChangedError(StorageError):
    """The object was replaced while it was being read."""


class CacheError(StorageError):
    """A write went through, but the cache could not be told and may still serve the old value."""


class InvalidUriError(StorageError, ValueError):
    """The text is not an address that this operation takes."""


class ConfigError(StorageError, ValueError):
    """A setting is wrong or missing."""
