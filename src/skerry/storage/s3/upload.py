"""Writing an object: in one request if it is small, else in parts that go up in parallel."""

import contextlib
from collections.abc import Iterator
from html import escape
from itertools import chain, count

from skerry.storage.backend import Entry, Readable, read_up_to
from skerry.storage.errors import StorageError
from skerry.storage.s3.curl import Response
from skerry.storage.s3.exchange import Exchange, run, run_many
from skerry.storage.s3.service import Service, etag_of, xml_text

PART_SIZE = 8 << 20
PARALLEL_PARTS = 8


def upload(service: Service, path: str, source: Readable) -> Entry:
    service.require_key(path)
    name = path.rpartition("/")[2]
    parts = _parts(source)
    first, second = next(parts, b""), next(parts, None)
    if second is None:
        response = run(service.call("put", "PUT", path, body=first, is_whole=_has_etag))
        return Entry(name, len(first), etag=etag_of(response))
    size, etag = _upload_in_parts(service, path, chain([first, second], parts))
    return Entry(name, size, etag=etag)


def _parts(source: Readable) -> Iterator[bytes]:
    """S3 takes 10,000 parts and a stream's size is unknown, so the parts double every 1,000."""
    for number in count():
        size = PART_SIZE << number // 1000
        if part := read_up_to(source, size):
            yield part
        if len(part) < size:
            return


def _has_etag(response: Response) -> bool:
    return bool(etag_of(response))


def _post(service: Service, path: str, query: dict[str, str], body: str, wanted: str) -> str:
    """S3 may answer 200 and then report a failure in the body, so the body decides."""

    def has_answer(response: Response) -> bool:
        return bool(xml_text(response.body, wanted)) and b"<Error>" not in response.body

    call = service.call("put", "POST", path, query=query, body=body.encode(), is_whole=has_answer)
    return xml_text(run(call).body, wanted)


def _upload_in_parts(service: Service, path: str, parts: Iterator[bytes]) -> tuple[int, str]:
    upload_id = {"uploadId": _post(service, path, {"uploads": ""}, "", "UploadId")}

    def send(number: int, part: bytes) -> Exchange[tuple[int, str]]:
        query = upload_id | {"partNumber": str(number)}
        response = yield from service.call(
            "put", "PUT", path, query=query, body=part, is_whole=_has_etag
        )
        etag = escape(etag_of(response))
        return len(part), f'<Part><PartNumber>{number}</PartNumber><ETag>"{etag}"</ETag></Part>'

    try:
        sent = list(run_many(map(send, count(1), parts), PARALLEL_PARTS, ahead=1000))
        listed = "".join(element for _, element in sent)
        manifest = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>"
        etag = _post(service, path, upload_id, manifest, "ETag")
    except BaseException:
        # Abandoned parts are billed, and no listing shows them.
        with contextlib.suppress(StorageError):
            run(service.call("put", "DELETE", path, query=upload_id, attempts=3))
        raise
    return sum(size for size, _ in sent), etag.strip('"')
