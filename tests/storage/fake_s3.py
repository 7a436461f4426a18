"""A small S3 that misbehaves on request, takes keys that MinIO refuses, and checks signatures."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, quote_plus, unquote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.storage.servers import ACCESS_KEY, SECRET_KEY


def error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode()


def etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


class FakeS3(ThreadingHTTPServer):
    """`fault(request)` returns None, an answer, or "drop", "cut", "unframed" or "whole"."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.objects, self.uploads, self.requests = {}, {}, []
        self.secret, self.region = SECRET_KEY, "us-east-1"
        self.page_size, self.old_listings = 1000, False
        self.fault = lambda request: None
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *faults):
        pending = iter(faults)
        self.fault = lambda request: next(pending, None)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def log_message(self, *_):
        pass

    def serve(self):
        path, _, query = self.path.partition("?")
        self.key = unquote(path).split("/", 2)[2]
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.key, dict(self.headers)))
        fault = self.server.fault(self)
        if fault == "drop":
            self.close_connection = True
            return
        if fault in ("whole", "unframed"):
            del self.headers["Range"]
        status, headers, body = fault if isinstance(fault, tuple) else self.answer(fault)
        self.send_response(status)
        if fault != "unframed":
            headers = {"Content-Length": len(body)} | headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = fault in ("cut", "unframed")
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if self.close_connection else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def answer(self, fault):
        if f"/{self.server.region}/" not in self.headers.get("Authorization", ""):
            return 301, {"x-amz-bucket-region": self.server.region}, b""
        if fault is None and not self.is_signed():
            return error(403, "SignatureDoesNotMatch")
        if "list-type" in self.query:
            return self.listing()
        if "uploads" in self.query or "uploadId" in self.query:
            return self.multipart()
        if self.command == "PUT":
            self.server.objects[self.key] = self.body
            return 200, {"ETag": etag(self.body)}, b""
        if self.command == "DELETE":
            self.server.objects.pop(self.key, None)
            return 204, {}, b""
        return self.read()

    def is_signed(self):
        """As AWS does it: over the decoded key, encoded afresh."""
        authorization = self.headers["Authorization"]
        names = re.search("SignedHeaders=([^,]+)", authorization)[1].split(";")
        url = f"{self.server.url}/{self.path.split('/')[1]}/{quote(self.key)}"
        headers = {name: self.headers[name] for name in names}
        request = AWSRequest(self.command, url, headers, params=self.query)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = S3SigV4Auth(Credentials(ACCESS_KEY, self.server.secret), "s3", self.server.region)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return authorization.endswith(signer.signature(text, request))

    def read(self):
        if (data := self.server.objects.get(self.key)) is None:
            return error(404, "NoSuchKey")
        headers = {"ETag": etag(data)}
        if self.headers.get("If-Match", headers["ETag"]) != headers["ETag"]:
            return error(412, "PreconditionFailed")
        if self.headers.get("If-None-Match") == headers["ETag"]:
            return 304, headers, b""
        if "Range" not in self.headers:
            return 200, headers, data
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        wanted = slice(int(first), int(last) + 1) if first else slice(-int(last), None)
        start, stop, _ = wanted.indices(len(data))
        if start >= stop:
            return error(416, "InvalidRange")
        return (
            206,
            headers | {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"},
            data[wanted],
        )

    def listing(self):
        prefix, old = self.query["prefix"], self.server.old_listings
        after = self.query.get("marker" if old else "continuation-token", "")
        keys = {key for key in self.server.objects if key.startswith(prefix)}
        if "delimiter" in self.query:
            keys = {prefix + "".join(key[len(prefix) :].partition("/")[:2]) for key in keys}
        rest = sorted(key for key in keys if key > after)
        page = rest[: self.server.page_size]
        parts = [f"<IsTruncated>{str(page != rest).lower()}</IsTruncated>"]
        if page != rest and not old:
            token = page[-1].replace("&", "&amp;").replace("<", "&lt;")
            parts.append(f"<NextContinuationToken>{token}</NextContinuationToken>")
        for key in page:
            if key in self.server.objects:
                size = len(self.server.objects[key])
                parts.append(
                    f"<Contents><Key>{quote_plus(key)}</Key><Size>{size}</Size></Contents>"
                )
            else:
                parts.append(f"<CommonPrefixes><Prefix>{quote_plus(key)}</Prefix></CommonPrefixes>")
        body = (
            f"<ListBucketResult><EncodingType>url</EncodingType>{''.join(parts)}</ListBucketResult>"
        )
        return 200, {}, body.encode()

    def multipart(self):
        uploads = self.server.uploads
        if "uploads" in self.query:
            uploads[name := f"id+/{len(self.server.requests)}"] = {}
            return 200, {}, f"<Result><UploadId>{name}</UploadId></Result>".encode()
        if (name := self.query["uploadId"]) not in uploads:
            return error(404, "NoSuchUpload")
        if self.command == "PUT":
            uploads[name][self.query["partNumber"]] = self.body
            return 200, {"ETag": etag(self.body)}, b""
        parts = uploads.pop(name)
        if self.command == "DELETE":
            return 204, {}, b""
        numbers = re.findall(r"<PartNumber>(\d+)", self.body.decode())
        data = self.server.objects[self.key] = b"".join(parts[number] for number in numbers)
        return 200, {}, f"<Result><ETag>{etag(data)}</ETag></Result>".encode()
