"""One instance of the service, in the role that Skerry gives it.

router    POST {"prompt": ..., "max_tokens": ...}, and get {"text": ...}
prefill   reads the prompt once, and answers with its KV cache and the first token
decode    fetches that from a prefill instance, and writes the rest
"""

import json
import os
import random
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROLE = os.environ["SKERRY_ROLE"]


def ask(role, request):
    """The file is read each time, since a restarted instance has a new address."""
    address = random.choice(json.loads(Path(os.environ["SKERRY_ENDPOINTS_FILE"]).read_text())[role])
    return build_opener(ProxyHandler({})).open(f"http://{address}", request).read()


if ROLE == "router":

    def answer(request):
        return ask("decode", request)
else:
    from model import Model

    model = Model(os.environ["SKERRY_INPUT_MODEL"])

    def answer(request):
        asked = json.loads(request)
        if ROLE == "prefill":
            return model.prefill(asked["prompt"])
        text = model.decode(ask("prefill", request), asked.get("max_tokens", 32))
        return json.dumps({"text": text}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(b"ok")

    def do_POST(self):
        self.reply(answer(self.rfile.read(int(self.headers["Content-Length"]))))

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        pass


address = os.environ["MASTER_ADDR"], int(os.environ["SKERRY_PORT"])
ThreadingHTTPServer(address, Handler).serve_forever()
