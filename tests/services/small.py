"""A small service in three roles, and how a test talks to it."""

import json
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from tests.driver import until

FIRST = {"prefill-0": 1, "prefill-1": 1, "decode-0": 1, "router-0": 1}  # attempts

# An engine answers with what it was given. The router asks them all, by what it read at its start.
SERVE = """
    import json, os, pathlib, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from urllib.request import urlopen

    def read(variable):
        file = pathlib.Path(os.environ.get(variable, "none"))
        return json.loads(file.read_text()) if file.exists() else None

    role, peers = os.environ["SKERRY_ROLE"], read("SKERRY_ENDPOINTS_FILE")
    ill = pathlib.Path("ill")

    def answer():
        if role == "router":
            ask = lambda address: json.load(urlopen(f"http://{address}/"))
            return {role: list(map(ask, peers[role])) for role in ("prefill", "decode")}
        return {
            "environment": dict(os.environ),
            "table": read("RANK_TABLE_FILE"),
            "global": read("GLOBAL_RANK_TABLE_FILE"),
            "endpoints": read("SKERRY_ENDPOINTS_FILE"),
        }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(b"" if self.path == "/health" else json.dumps(answer()).encode())

        def do_POST(self):
            self.reply(self.rfile.read(int(self.headers["Content-Length"])))

        def reply(self, body):
            self.send_response(503 if ill.exists() else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    print("process", os.getpid())
    if role == "router":
        answer()  # fails unless the others are up
    else:
        time.sleep(1 if os.environ["SKERRY_NODE_RANK"] == "0" else 3000)
    ThreadingHTTPServer(("", int(os.environ["SKERRY_PORT"])), Handler).serve_forever()
"""


def chat(skerry, prefill=4, decode=4, **more):
    skerry.write("code/serve.py", SERVE)
    return {
        "kind": "service",
        "name": "chat",
        "workdir": "code",
        "run": "python3 serve.py",
        "health": "/health",
        "roles": {
            "prefill": {
                "instances": 2,
                "resources": {"accelerators": f"npu:{prefill}"},
                "ports": ["kv"],
            },
            "decode": {"num_nodes": 2, "resources": {"accelerators": f"npu:{decode}"}},
            "router": {"after": ["prefill", "decode"], "entry": True, "restart_on": "endpoints"},
        },
    } | more


def lives(skerry, job="chat"):
    """Each instance's health and number of attempts."""
    instances = skerry.status(job).instances
    return {f"{i['role']}-{i['index']}": (i["health"], len(i["attempts"])) for i in instances}


def await_healthy(skerry, attempts, job="chat", patience=90):
    wanted = {label: ("healthy", count) for label, count in attempts.items()}
    until(lambda: lives(skerry, job) == wanted, patience, lambda: skerry.history(job))


@contextmanager
def forwarded(skerry, job="chat"):
    """Yields a function that makes a request through `skerry forward`."""
    with skerry.start("forward", job) as process:
        try:
            address, opener = process.stdout.readline().strip(), build_opener(ProxyHandler({}))
            yield lambda body=None, path="/": opener.open(address + path, body, timeout=120).read()
        finally:
            process.terminate()


def tables_validate(skerry, answers):
    for engine in (*answers["prefill"], *answers["decode"]):
        for key in ("table", "global"):
            skerry("rank-table", "validate", skerry.write("table.json", json.dumps(engine[key])))
