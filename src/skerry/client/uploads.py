"""Snapshots of a submit's work folders and inputs, and the upload of what the server lacks."""

import os
import socket
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from blake3 import blake3

from skerry.artifacts.archive import write_archive
from skerry.artifacts.manifest import Manifest
from skerry.artifacts.snapshot import OnRead, Snapshot
from skerry.client.connection import Connection
from skerry.client.drafts import Draft
from skerry.client.observer import Observer
from skerry.home import Home
from skerry.model.errors import InvalidError, SkerryError
from skerry.model.sources import scheme_of, tree_source
from skerry.model.units import counted, format_size

TRIES = 3  # for a folder that changes while it is read
NAMES_SHOWN = 5


class Uploads:
    """Each folder is looked at once, however many jobs name it."""

    def __init__(self, connection: Connection, home: Home, observer: Observer) -> None:
        self._connection, self._home, self._observer = connection, home, observer
        self._snapshots: dict[tuple[Path, bool], Snapshot] = {}
        self._uses: list[tuple[dict[str, str], str, tuple[Path, bool]]] = []
        self._unsent: list[tuple[Path, bool]] = []
        self._lacks: dict[Snapshot, Manifest] = {}

    def add(self, draft: Draft) -> None:
        """Replace the draft's local paths with the names of their snapshots."""
        for variant in draft.variants:
            inputs = variant.get("inputs", {})
            places = [(inputs, name, "inputs") for name in inputs]
            places += [(variant, "workdir", "workdir")] if variant.get("workdir") else []
            for holder, name, key in places:
                if not scheme_of(holder[name]):
                    path = Path(os.path.abspath(draft.folder / os.path.expanduser(holder[name])))
                    if holder is draft.spec:
                        draft.work_folder = str(path)
                    try:
                        self._use(holder, name, (path, key == "workdir"))
                    except InvalidError as error:
                        raise draft.fault(key, error) from None

    def store(self, path: Path) -> str:
        """Upload one file or folder, whole; returns the name of its snapshot."""
        from skerry.client.early_upload import EarlyUpload  # threads are slow to load

        source = path, False
        with EarlyUpload(self._connection) as early:
            snapshot = self._snapshots[source] = self._take(*source, early.add)
        self._report(snapshot, source)
        if early.files or not self._is_stored(snapshot):
            self._send(source, early.files, early.size)
        return self._name_of(source)

    def unsent(self) -> dict[str, int]:
        """The sizes of the trees that the server lacks."""
        manifests = (self._snapshots[source].manifest for source in self._unsent)
        return {manifest.digest: manifest.totals.size for manifest in manifests}

    def bytes_missing(self) -> int:
        return sum(self._offer(source).totals.size for source in self._unsent)

    def send(self) -> None:
        for source in self._unsent:
            self._send(source)
        for holder, name, source in self._uses:
            holder[name] = self._name_of(source)

    def _use(self, holder: dict[str, str], name: str, source: tuple[Path, bool]) -> None:
        if source not in self._snapshots:
            snapshot = self._snapshots[source] = self._take(*source)
            self._report(snapshot, source)
            if not self._is_stored(snapshot):
                self._unsent.append(source)
        holder[name] = self._name_of(source)
        self._uses.append((holder, name, source))

    def _is_stored(self, snapshot: Snapshot) -> bool:
        facts = self._connection.call("GET", f"/v1/trees/{snapshot.manifest.digest}")
        return bool(facts["is_stored"])

    def _name_of(self, source: tuple[Path, bool]) -> str:
        snapshot = self._snapshots[source]
        return tree_source(snapshot.manifest.digest, snapshot.walk.file_name)

    def _take(
        self, path: Path, is_work_folder: bool, on_read: OnRead = lambda entry, data: None
    ) -> Snapshot:
        if not os.path.exists(path):
            wanted = "folder" if is_work_folder else "file or folder"
            raise InvalidError(f"there is no {wanted} {path}")
        if is_work_folder and not path.is_dir():
            raise InvalidError(f"the workdir {path} is not a folder")
        self._home.create()
        return Snapshot(path, self._home.path, is_work_folder, self._observer.progress, on_read)

    def _send(self, source: tuple[Path, bool], files: int = 0, size: int = 0) -> None:
        """`files` of that `size` have gone ahead."""
        path = source[0]
        for _ in range(TRIES):
            snapshot, missing = self._snapshots[source], self._offer(source)
            if missing.totals.files:
                files, size = files + missing.totals.files, size + missing.totals.size
                missing = self._upload(path.name, snapshot, missing)
            if not missing.totals.files:
                if files:
                    sent = f"{counted(files, 'file')}, {format_size(size)}"
                    self._observer.remark(f"stored {path.name or path}: {sent}")
                return
            self._snapshots[source] = self._take(*source)
        changed = next(iter(missing)).path
        raise SkerryError(
            f"{changed} in {path} keeps changing while it is read; ignore or finish it"
        )

    def _offer(self, source: tuple[Path, bool]) -> Manifest:
        """The files that the server lacks."""
        snapshot = self._snapshots[source]
        if snapshot not in self._lacks:
            origin = blake3(socket.gethostname().encode() + bytes(source[0])).hexdigest(16)
            reply = self._connection.send(
                "POST", "/v1/trees", lambda: snapshot.manifest.encoded, "text/plain", origin=origin
            )
            self._lacks[snapshot] = snapshot.manifest.holding(reply["missing"])
        return self._lacks[snapshot]

    def _upload(self, name: str, snapshot: Snapshot, missing: Manifest) -> Manifest:
        """Returns what the server still lacks. After a cut, only that is sent again."""
        tries = count()

        def still_missing() -> Manifest:
            reply = self._connection.call("POST", f"/v1/trees/{snapshot.manifest.digest}")
            return snapshot.manifest.holding(reply["missing"])

        def archive() -> Iterator[bytes]:
            for chunk in write_archive(
                snapshot.members(still_missing() if next(tries) else missing)
            ):
                advance(len(chunk))
                yield chunk

        with self._observer.progress(f"sending {name}", missing.totals.size) as advance:
            self._connection.send("POST", "/v1/packs", archive, "application/x-tar")
        return still_missing()

    def _report(self, snapshot: Snapshot, source: tuple[Path, bool]) -> None:
        folder, walk = source[0].name, snapshot.walk
        if snapshot.withheld:
            self._observer.notice(
                f"left out of {folder} as secret: {_some(snapshot.withheld)}."
                " To send one, name it in .skerryignore, like !.env"
            )
        if walk.outside_links:
            links = _some(walk.outside_links)
            self._observer.notice(
                f"links that lead out of {folder} go without their targets: {links}"
            )
        if walk.ignored:
            self._observer.remark(f"left out of {folder} as ignored: {_some(walk.ignored)}")


def _some(paths: Sequence[str]) -> str:
    first = sorted(paths, key=lambda path: (path.count("/"), path))[:NAMES_SHOWN]
    more = len(paths) - len(first)
    return ", ".join(first) + (f" and {more:,} more" if more else "")
