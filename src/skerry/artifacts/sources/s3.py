"""A prefix or an object in S3, pinned to the etags that its listing showed.

A tree starts one level above the address, so `s3://bucket/a/b` is the file or folder `b` in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee
from urllib.parse import urlsplit

from skerry.artifacts import buckets
from skerry.artifacts.archive import CHUNK, Member
from skerry.artifacts.manifest import FILE, FOLDER, Entry, Manifest, with_folders
from skerry.artifacts.sources import web
from skerry.artifacts.sources.source import Puller, Source, SourceChangedError
from skerry.model.errors import InvalidError
from skerry.model.sources import split_s3
from skerry.sites.local import LocalSite
from skerry.sites.site import Site
from skerry.storage import NotFoundError, ObjectChangedError

PART = 2 * CHUNK
SIGNED_FOR = 6 * 3600


def pin(uri: str) -> Manifest:
    above, name = split_s3(uri)
    client = buckets.connect()

    def listed() -> Iterator[Entry]:
        for one in client.list(above + name, recursive=True, marker=True):
            path = f"{name}/{one.name}"
            is_folder = path.endswith("/")
            yield (
                Entry(path[:-1], FOLDER)
                if is_folder
                else Entry(path, FILE, one.size, one.etag or "")
            )

    with buckets.s3_errors():
        manifest = Manifest.of(with_folders(listed()), above + name)
        if not manifest.totals.entries:
            if uri.endswith("/") or above == "s3://" or not client.exists(uri):
                raise InvalidError(f"there is nothing at {uri}")
            found = client.stat(uri)
            manifest = Manifest.of([Entry(name, FILE, found.size, found.etag or "")], above + name)
    try:
        return manifest.guarded()
    except InvalidError as error:
        raise InvalidError(f"the keys under {uri} cannot be made into a folder: {error}") from None


class S3Source(Source):
    def __init__(self, uri: str) -> None:
        self.name = uri
        self._above = split_s3(uri)[0]
        self._client = buckets.connect()

    def members(self, entries: Iterable[Entry]) -> Iterator[Member]:
        ahead, behind = tee(entries)
        parts = self._parts(ahead)
        for entry in behind:
            yield entry, islice(parts, -(-entry.size // PART))

    def puller(self, site: Site, sample: Entry) -> Puller | None:
        def pull(files: Sequence[Entry]) -> str:
            return web.script(map(self._download, files))

        trial = self._download(sample)
        if web.is_loopback(urlsplit(trial.url).hostname or "") and not isinstance(site, LocalSite):
            return None
        return pull if web.can_fetch(site, trial) else None

    def _parts(self, entries: Iterable[Entry]) -> Iterator[bytes]:
        wanted = (
            (self._above + entry.path, start, min(start + PART, entry.size), entry.content)
            for entry in entries
            for start in range(0, entry.size, PART)
        )
        with buckets.s3_errors():
            try:
                yield from self._client.get_parts(wanted, depth=32)
            except (ObjectChangedError, NotFoundError) as error:
                changed = f"{self.name} has changed since it was listed ({error})"
                raise SourceChangedError(f"{changed}; add or submit it again") from None

    def _download(self, entry: Entry) -> web.Download:
        with buckets.s3_errors():
            url = self._client.presign(self._above + entry.path, expires_in=SIGNED_FOR)
        return web.Download(url, entry.path, entry.content and f'If-Match: "{entry.content}"')
