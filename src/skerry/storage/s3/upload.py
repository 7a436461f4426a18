"""Writing an object: in one request if it is small, else in parts that go up in parallel."""

import contextlib
import io
import threading
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from itertools import chain, count

from skerry.storage.backend import Entry, Readable, read_up_to
from skerry.storage.errors import StorageError
from skerry.storage.s3.curl import Body, Response
from skerry.storage.s3.exchange import run
from skerry.storage.s3.service import Service, etag_of, xml_text

PART_SIZE = 8 << 20
PARALLEL_PARTS = 8


def upload(service: Service, path: str, source: Readable) -> Entry:
    service.require_key(path)
    name = path.rpartition("/")[2]
    parts = _parts(source)
    first, second = next(parts, b""), next(parts, None)
    if second is None:
        response = run(service.call("put", "PUT", path, body=bytes(first), is_whole=_has_etag))
        return Entry(name, len(first), etag=etag_of(response))
    size, etag = _upload_in_parts(service, path, chain([first, second], parts))
    return Entry(name, size, etag=etag)


def _parts(source: Readable) -> Iterator[Body]:
    """S3 takes 10,000 parts and a stream's size is unknown, so the parts double every 1,000."""
    for number in count():
        size = PART_SIZE << number // 1000
        if part := _next_part(source, size):
            yield part
        if len(part) < size:
            return


def _next_part(source: Readable, size: int) -> Body:
    """What is in memory already is not copied."""
    if type(source) is not io.BytesIO:
        return read_up_to(source, size)
    part = memoryview(source.getvalue())[source.tell() :][:size]
    source.seek(len(part), io.SEEK_CUR)
    return part


def _has_etag(response: Response) -> bool:
    return bool(etag_of(response))


def _post(service: Service, path: str, query: dict[str, str], body: str, wanted: str) -> str:
    """S3 may answer 200 and then report a failure in the body, so the body decides."""

    def has_answer(response: Response) -> bool:
        return bool(xml_text(response.body, wanted)) and b"<Error>" not in response.body

    call = service.call("put", "POST", path, query=query, body=body.encode(), is_whole=has_answer)
    return xml_text(run(call).body, wanted)


def _upload_in_parts(service: Service, path: str, parts: Iterator[Body]) -> tuple[int, str]:
    upload_id = {"uploadId": _post(service, path, {"uploads": ""}, "", "UploadId")}
    sizes, etags = dict[int, int](), dict[int, str]()

    def send(number: int, part: Body) -> None:
        query = upload_id | {"partNumber": str(number)}
        call = service.call("put", "PUT", path, query=query, body=part, is_whole=_has_etag)
        sizes[number], etags[number] = len(part), escape(etag_of(run(call)))

    try:
        _in_threads(partial(send, number, part) for number, part in enumerate(parts, 1))
        listed = "".join(
            f'<Part><PartNumber>{number}</PartNumber><ETag>"{etag}"</ETag></Part>'
            for number, etag in sorted(etags.items())
        )
        manifest = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>"
        etag = _post(service, path, upload_id, manifest, "ETag")
    except BaseException:
        # Abandoned parts are billed, and no listing shows them.
        with contextlib.suppress(StorageError):
            run(service.call("put", "DELETE", path, query=upload_id, attempts=3))
        raise
    return sum(sizes.values()), etag.strip('"')


def _in_threads(tasks: Iterator[Callable[[], None]]) -> None:
    """So that hashing and TLS use several cores. The caller's thread alone reads the source.

    An executor would refuse work once Python exits, which is when many a checkpoint is saved.
    """
    slots, threads = threading.Semaphore(PARALLEL_PARTS), list[threading.Thread]()
    failures: list[BaseException] = []

    def work(task: Callable[[], None]) -> None:
        try:
            task()
        except BaseException as error:  # noqa: BLE001
            failures.append(error)
        finally:
            slots.release()

    try:
        while slots.acquire() and not failures and (task := next(tasks, None)):
            thread = threading.Thread(target=work, args=[task], daemon=True)
            try:
                thread.start()
                threads.append(thread)
            except RuntimeError:  # too late or too many for another thread
                work(task)
    finally:
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]
