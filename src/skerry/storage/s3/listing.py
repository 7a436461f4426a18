"""Listing a folder, page by page."""

from collections.abc import Callable, Iterator
from datetime import datetime
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from skerry.storage.backend import Entry
from skerry.storage.errors import StorageError
from skerry.storage.s3.curl import Response
from skerry.storage.s3.exchange import run
from skerry.storage.s3.service import Service


def list_folder(
    service: Service, path: str, prefix: str, recursive: bool, page_size: int | None
) -> Iterator[Entry]:
    """The folder's own marker, an empty object that consoles make, comes with the empty name."""
    bucket, _, folder = path.partition("/")
    if folder and not folder.endswith("/"):
        folder += "/"
    query = {"list-type": "2", "encoding-type": "url", "prefix": folder + prefix}
    if not recursive:
        query["delimiter"] = "/"
    if page_size:
        query["max-keys"] = str(page_size)
    cursor: dict[str, str] = {}
    cursors_seen = set()
    while True:
        call = service.call("list", "GET", bucket, query=query | cursor, is_whole=_is_whole)
        document = run(call).body
        try:
            page = ElementTree.fromstring(document)
            entries = sorted(_entries(page, folder), key=lambda entry: entry.name)
        except (ElementTree.ParseError, ValueError) as error:
            raise StorageError(f"{service.uri(path)}: unreadable listing: {error}") from error
        yield from entries
        if page.findtext("{*}IsTruncated") != "true":
            return
        if token := page.findtext("{*}NextContinuationToken"):
            cursor = {"continuation-token": token}
        else:  # an old Ceph, which answers in the first version of the protocol
            last = folder + entries[-1].name if entries else ""
            cursor = {"marker": _decoder(page)(page.findtext("{*}NextMarker", "")) or last}
        if (position := tuple(cursor.items())) in cursors_seen:
            raise StorageError(f"{service.uri(path)}: the server's listing goes round in a circle")
        cursors_seen.add(position)


def _is_whole(response: Response) -> bool:
    return response.body.rstrip().endswith(b"</ListBucketResult>")


def _decoder(page: ElementTree.Element) -> Callable[[str], str]:
    return unquote_plus if page.findtext("{*}EncodingType") == "url" else str


def _entries(page: ElementTree.Element, folder: str) -> Iterator[Entry]:
    space = page.tag.removesuffix("ListBucketResult")
    decode = _decoder(page)
    for child in page.iter(f"{space}CommonPrefixes"):
        yield Entry(decode(child.findtext(f"{space}Prefix", "")).removeprefix(folder))
    for item in page.iter(f"{space}Contents"):
        modified = item.findtext(f"{space}LastModified")
        yield Entry(
            decode(item.findtext(f"{space}Key", "")).removeprefix(folder),
            int(item.findtext(f"{space}Size", "0")),
            datetime.fromisoformat(modified).timestamp() if modified else None,
            item.findtext(f"{space}ETag", "").strip('"') or None,
        )
