"""S3 through `Storage` as an fsspec file system, for pandas, Hugging Face datasets and the like.

`skerry://bucket/key` is `s3://bucket/key`. `use_for_s3()` takes over `s3://` itself.
"""

import contextlib
import io
import tempfile
from datetime import UTC, datetime
from typing import Any, BinaryIO

import fsspec

from skerry.storage import Cache, Endpoint, Entry, NotFoundError, Storage


def use_for_s3() -> None:
    fsspec.register_implementation("s3", StorageFileSystem, clobber=True)


class StorageFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Takes a `storage`, or the options that s3fs has for the same things and a `cache`.

    With a `storage`, `endpoint` picks one of its named endpoints.
    """

    protocol = ("skerry", "s3")
    cachable = (
        False  # fsspec would tell instances apart by their options' text, which omits secrets
    )

    def __init__(
        self,
        storage: Storage | None = None,
        *,
        endpoint: str = "",
        endpoint_url: str | None = None,
        key: str | None = None,
        secret: str | None = None,
        token: str | None = None,
        profile: str | None = None,
        anon: bool = False,
        client_kwargs: dict[str, Any] | None = None,
        cache: Cache | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        client = client_kwargs or {}
        default = Endpoint(
            endpoint_url or client.get("endpoint_url"),
            key or client.get("aws_access_key_id"),
            secret or client.get("aws_secret_access_key"),
            token or client.get("aws_session_token"),
            client.get("region_name"),
            profile,
            anon,
            client.get("verify"),
        )
        self.storage = storage or Storage(default, cache=cache)
        self._origin = f"{endpoint}:s3://" if endpoint else "s3://"

    def _uri(self, path: str) -> str:
        return f"{self._origin}{self._strip_protocol(path)}"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        if "/" in path:
            with contextlib.suppress(NotFoundError):
                return _describe(path, self.storage.stat(self._uri(path)))
            if not self.storage.is_folder(self._uri(path)):
                raise NotFoundError(f"{self._uri(path)}: no such object or folder")
        else:  # a bucket exists even when it is empty
            next(self.storage.list(self._uri(path), page_size=1), None)
        return _describe(path, Entry("/"))

    # fsspec's own three take any error, a denial included, for "no".
    def exists(self, path: str, **_: Any) -> bool:
        return self._kind(path) is not None

    def isfile(self, path: str) -> bool:
        return self._kind(path) == "file"

    def isdir(self, path: str) -> bool:
        return self._kind(path) == "directory"

    def _kind(self, path: str) -> str | None:
        try:
            return str(self.info(path)["type"])
        except NotFoundError:
            return None

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        path = self._strip_protocol(path)
        found = [_describe(f"{path}/{e.name}", e) for e in self.storage.list(self._uri(path))]
        if not found and (itself := self.info(path))["type"] == "file":
            found = [itself]
        return found if detail else [item["name"] for item in found]

    def find(
        self,
        path: str,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        **_: Any,
    ) -> Any:
        """One recursive listing, where fsspec's would make one for each folder and skip denials."""
        path = self._strip_protocol(path)
        found = {}
        with contextlib.suppress(NotFoundError):
            for entry in self.storage.list(self._uri(path), recursive=maxdepth != 1):
                *folders, name = entry.name.split("/")
                if name and (maxdepth is None or len(folders) < maxdepth):
                    found[f"{path}/{entry.name}"] = _describe(f"{path}/{entry.name}", entry)
                for depth in range(len(folders[:maxdepth]) + 1 if withdirs else 0):
                    folder = "/".join([path, *folders[:depth]])
                    found.setdefault(folder, _describe(folder, Entry("/")))
            if not found and (itself := self.info(path))["type"] == "file":
                found[path] = itself
        return dict(sorted(found.items())) if detail else sorted(found)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        return self.storage.get(self._uri(path), start or 0, end)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        if mode != "overwrite":
            raise NotImplementedError(f"objects are overwritten; mode {mode!r} is not supported")
        self.storage.put(self._uri(path), value)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        if not self.isdir(path1):
            with self.storage.open(self._uri(path1)) as source:
                self.storage.put(self._uri(path2), source)

    def rm_file(self, path: str) -> None:
        if "/" in self._strip_protocol(path):
            self.storage.delete(self._uri(path))

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.storage.stat(self._uri(path)).modified or 0, UTC)

    def sign(self, path: str, expiration: int = 100, **_: Any) -> str:
        return self.storage.presign(self._uri(path), expires_in=expiration)

    def open(self, path: str, mode: str = "rb", *args: Any, **options: Any) -> Any:
        if "b" in mode:
            return super().open(path, mode, *args, **options)
        text = {name: options.pop(name, None) for name in ("encoding", "errors", "newline")}
        return _Text(self.open(path, f"{mode.replace('t', '')}b", *args, **options), **text)

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **_: Any) -> Any:
        if mode == "rb":
            return _Reader(self.storage.open(self._uri(path)), path)
        if mode != "wb":
            raise NotImplementedError(f"objects are read or written whole, not opened as {mode!r}")
        return _Writer(self.storage, self._uri(path), autocommit)


def _describe(path: str, entry: Entry) -> dict[str, Any]:
    if entry.is_folder:
        return {"name": path.rstrip("/"), "size": 0, "type": "directory"}
    stamps = {"ETag": entry.etag, "mtime": int(entry.modified or 0)}
    return {"name": path, "size": entry.size, "type": "file", **stamps}


class _Reader(io.BufferedReader):
    """With the attributes that libraries expect of fsspec's files."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        raw = file.detach()  # type: ignore[attr-defined]
        super().__init__(raw)
        self.path, self.size = path, raw.entry.size

    @property
    def mode(self) -> str:
        return "rb"


class _Text(io.TextIOWrapper):
    """After a block that failed, `TextIOWrapper` would close its buffer, and so upload it."""

    def __exit__(self, *failure: Any) -> None:
        if failure[0] and isinstance(self.buffer, _Writer):
            self.buffer.discard()
            self.buffer.close()
        self.close()


class _Writer(io.BufferedIOBase):
    """Collects the bytes on disk and puts them on `close`, so that no one sees half an object."""

    mode = "wb"

    def __init__(self, storage: Storage, uri: str, autocommit: bool) -> None:
        self._storage, self._uri, self._autocommit = storage, uri, autocommit
        self._spool = tempfile.SpooledTemporaryFile(32 << 20)  # noqa: SIM115

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        try:
            return self._spool.write(data)
        except OSError:
            self.discard()
            raise

    def tell(self) -> int:
        return self._spool.tell()

    def close(self) -> None:
        super().close()
        if self._autocommit:
            self.commit()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self.discard()
        self.close()

    def commit(self) -> None:
        if not self._spool.closed:
            with self._spool as spool:
                spool.seek(0)
                self._storage.put(self._uri, spool)

    def discard(self) -> None:
        self._spool.close()
