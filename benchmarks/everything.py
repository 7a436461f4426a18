"""Every command, Python call, route and page, by how far it is above its floor, the worst first.

Each is timed on a server of the usual size (`Sizes`) and on one of ten times that, with an ssh site
50 ms away. The floor is the interpreter's start for a command and a bare request for the rest, plus
the round trips to the site that the work needs, reading its bytes and making its files. The suite
fails if something is neither timed nor in UNTIMED. EVERYTHING_SCALES=10 takes one size alone.
"""

import os
import subprocess
import tempfile
import threading
from contextlib import closing, suppress
from functools import partial, wraps
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks import everything_world as world
from benchmarks.everything_watch import EVERYTHING, ROUND_TRIP, Watch
from benchmarks.everything_world import FILE_SIZE, WAITER, Sizes
from benchmarks.staging import ssh_site
from skerry import Job, SkerryError
from tests.applies.samples import deployment, joined
from tests.dashboard.visitor import Visitor, link_for
from tests.driver import Skerry
from tests.kubernetes_lab import Kube
from tests.lab import running as running_lab
from tests.postgres import PostgresServer
from tests.team_driver import Team

# Names from EVERYTHING, each with the reason why it cannot be timed.
UNTIMED: dict[str, str] = {}


def install():
    subprocess.run(["lab/install"], check=True)


def measure():
    rows = []
    with running_lab("kube-up", f"bench{os.getpid()}", NODES="0") as lab:
        for scale in map(int, os.environ.get("EVERYTHING_SCALES", "1,10").split(",")):
            watch = visit_all(Sizes().times(scale), "usual" if scale == 1 else f"{scale}x", lab)
            missed = EVERYTHING - watch.seen
            assert missed == UNTIMED.keys(), f"not timed, or not untimed: {missed ^ UNTIMED.keys()}"
            rows += watch.rows
    yield from sorted(rows, key=lambda row: row.theirs - row.ours)


def visit_all(sizes, label, lab):
    with tempfile.TemporaryDirectory() as folder:
        skerry = Skerry(Path(folder))
        world.found(skerry, sizes)
        with ssh_site(skerry, ROUND_TRIP / 2), closing(skerry):
            world.populate(skerry, sizes)
            watch = Watch(skerry, label)
            for part in (looking, pages, running, steering, clusters, data, files_alone):
                part(watch, sizes)
            manifests(watch, sizes, Kube(lab, Path(folder), ("rbac.yaml", "apply-rbac.yaml")))
            server(watch, sizes)
            with closing(Team(Path(folder), None, home=skerry.home)) as admin:
                watch.use(admin)
                try:
                    team(watch, admin)
                finally:
                    world.end_jobs(admin.client)
    return watch


def looking(watch, sizes):
    client, log = watch.skerry.client, {"size": sizes.log}
    for line in ("jobs", "jobs --all", "jobs --all --json", "jobs --state failed", "usage"):
        watch.command(line)
    watch.call(client.jobs)
    watch.call(partial(client.jobs, limit=None), note="all")
    watch.call(client.job, "1")
    watch.request("GET", "/v1/usage")
    for name in ("chatty", "sweep", "queued", "grid", "live"):
        job, trips = client.job(name), int(name == "live")
        watch.command(f"status {name}")
        watch.call(job.status, note=name)
        watch.call(job.explain, note=name)
        watch.call(job.profile, note=name, trips=trips)
    watch.command("explain grid")
    watch.command("explain code.yaml")
    watch.call(client.explain, Job(run="true", resources={"accelerators": "A100:8"}))
    watch.command("profile sweep")
    watch.command("wait sweep")
    watch.call(client.job("sweep").wait)
    watch.call(client.wait, list(map(str, range(1, sizes.finished // 10))), note="a tenth of all")
    watch.call(client.needs_server_because, ["live"])
    watch.command("logs chatty", **log)
    watch.command("logs chatty -n 10")
    watch.command("logs live", trips=1, **log)
    watch.command("logs live -n 10", trips=1)
    watch.command("logs sweep")
    watch.call(client.stream, ["chatty"], **log)
    watch.call(client.job("chatty").logs, **log)
    outputs = {"files": sizes.outputs, "size": sizes.outputs * FILE_SIZE, "once": True}
    watch.command("fetch fruitful fetched", **outputs)
    watch.command("fetch fruitful one --include 0/7.txt", once=True)
    watch.command("fetch sweep swept", once=True)
    watch.call(client.job("fruitful").fetch, watch.skerry.folder / "again", **outputs)


def pages(watch, sizes):
    skerry, log = watch.skerry, {"size": sizes.log}
    watch.command("dashboard --no-browser", once=True, note="the first")
    watch.request("POST", "/v1/dashboard", body={})
    visitor = Visitor(link_for(skerry))
    watch.request("GET", "/sign-in", partial(visitor.request, "GET", visitor.entrance), once=True)
    headers = {"Skerry-Csrf": visitor.csrf_token}

    def get(path, **how):
        watch.request("GET", path, partial(visitor.get, path), **how)

    def post(path):
        reply = watch.request(
            "POST", path, partial(visitor.request, "POST", path, headers), once=True
        )
        assert reply.status < 300, reply

    for path in ("/", "/clusters/big", "/data", "/jobs", "/jobs?state=waiting", "/jobs?q=nothing"):
        get(path)
    for name in ("chatty", "sweep", "queued", "grid", "live", "web"):
        get(f"/jobs/{name}")
    for tab in ("output", "profile", "history", "file"):
        get(f"/jobs/fruitful?tab={tab}")
        get(f"/jobs/sweep?tab={tab}")
    get("/jobs/ascend?tab=tables")
    get("/jobs/ascend/rank-tables/rank_table.json")
    get("/jobs/fruitful/file?path=0/7.txt")
    get("/jobs/fruitful/output.tar", size=sizes.outputs * FILE_SIZE)
    for name, trips in (("chatty", 0), ("live", 1)):
        get(f"/jobs/{name}/log", trips=trips)
        get(f"/jobs/{name}/log/matches?q=loss", trips=trips)
        get(f"/jobs/{name}/log/download", trips=trips, **log)
    held = skerry.client.submit(Job(**WAITER), hold=True)
    for verb in ("release", "cancel", "retry"):
        if verb == "retry":
            held.wait()
        post(f"/jobs/{held}/{verb}")
    post("/sign-out")


def running(watch, sizes):
    skerry, client = watch.skerry, watch.skerry.client
    watch.command("run bare.yaml --on big")
    watch.command("run bare.yaml", trips=2, note="at the site")
    skerry.write("code/edited", "one edit")
    watch.command("run code.yaml", trips=3, note="at the site, after an edit", once=True)
    watch.command("run debug.yaml --in debug", trips=2)
    watch.call(client.job("debug").visit, skerry.folder / "debug.yaml", {}, trips=1)
    watch.command("exec live -- true", trips=2)
    watch.call(client.job("live").command_beside, ["true"], 0, None, 0, False)
    watch.command("alloc code.yaml", trips=2, once=True)
    skerry.write("code/edited", "another edit")
    watch.call(client.allocate, skerry.folder / "code.yaml", once=True, note="after an edit")

    def ask(address):
        return build_opener(ProxyHandler({})).open(address).read()

    def through_command():
        with skerry.start("forward", "web") as process:
            ask(process.stdout.readline().strip())
            process.terminate()

    def through(forwarder):
        with forwarder:
            threading.Thread(target=forwarder.handle_request).start()
            ask(f"http://127.0.0.1:{forwarder.port}")

    watch.command("forward web", action=through_command, trips=2, note="to the first answer")
    watch.call(client.job("web").forwarder, then=through, trips=2, note="to the first answer")


def steering(watch, sizes):
    client, folder = watch.skerry.client, watch.skerry.folder
    grid = watch.command("submit grid.yaml --hold", keep=True, once=True)
    for verb in ("release", "cancel", "retry"):
        if verb == "retry":
            client.wait([grid])
        watch.command(f"{verb} {grid}", once=True, note="a sweep")
    [job] = watch.call(client.submit_files, [folder / "grid.yaml"], None, None, True, once=True)
    watch.call(job.release, once=True, note="a sweep")
    watch.call(job.cancel, once=True, note="a sweep")
    job.wait()
    watch.call(job.retry, once=True, note="a sweep")
    watch.call(client.submit, Job(**WAITER))
    many = watch.call(client.submit_many, [Job(**WAITER)] * sizes.queued, once=True)
    many[-1].explain()  # which waits until the server has taken them all on
    ids, note = " ".join(map(str, many)), f"{len(many):,} jobs"
    watch.command(
        "cancel ID...", action=partial(watch.skerry, "cancel", *ids.split()), once=True, note=note
    )
    watch.call(client.cancel, [job], once=True, note="a sweep")
    watch.request("POST", "/v1/check", body={"jobs": [{"spec": WAITER}]})


def clusters(watch, sizes):
    known, folder = watch.skerry.client.clusters, watch.skerry.folder
    box = watch.call(known.entry, "box", trips=1)
    for line in ("clusters", "clusters add big.yaml", "clusters drain big", "clusters resume big"):
        watch.command(line)
    watch.command("clusters check box", trips=1)
    watch.command("clusters login box", trips=1)
    watch.call(known.__iter__)
    watch.call(known.add_file, folder / "big.yaml")
    watch.call(known.drain, "big")
    watch.call(known.resume, "big")
    for method, argument in ((known.refresh, "box"), (known.check, "box")):
        watch.call(method, argument, trips=1)

    @wraps(known.suggest)
    def suggest():
        with suppress(SkerryError):  # the lab leaves Slurm's commands here, with no cluster
            known.suggest(box)

    watch.call(suggest, trips=1)
    watch.call(known.log_in, box)
    watch.call(known.add, [{"name": name, "type": "local"} for name in "ab"], once=True)
    watch.command("clusters rm a", once=True)
    watch.call(known.remove, "b", once=True)


def data(watch, sizes):
    """Small datasets. The `staging` suite has the large ones."""
    skerry, sets = watch.skerry, watch.skerry.client.data
    for name in "ab":
        skerry.write(f"{name}/file", name)
    watch.command("data add a a", once=True)
    watch.command("data stage a --to box", once=True, trips=1)
    watch.call(sets.add, "b", skerry.folder / "b", once=True)
    watch.call(sets.stage, "b", "box", once=True, trips=1)
    watch.request("POST", "/v1/missing", body={"digests": [f"{n:064}" for n in range(sizes.code)]})
    watch.command("data ls")
    watch.call(sets.__iter__)
    watch.call(sets.versions, "b")
    watch.command("data verify a", trips=1)
    watch.call(sets.verify, "b", trips=1)
    watch.command("data rm a", once=True, trips=1)
    watch.call(sets.remove, "b", once=True, trips=1)
    watch.command("data gc", trips=1)
    watch.call(sets.gc, trips=1)


def manifests(watch, sizes, kube):
    """On a real API server with no nodes. Its own time is not in the floor."""
    skerry, applies = watch.skerry, watch.skerry.client.applies
    skerry.client.clusters.add([kube.entry])
    for name in ("first", "second"):
        objects = (deployment(1, f"{name}{number}") for number in range(sizes.manifests))
        skerry.write(f"{name}.yaml", joined(*objects))
    watch.command("apply first.yaml --weights kube=1", once=True)
    watch.command("applied first")
    watch.command("delete first", once=True)
    apply = partial(applies.apply, placement={"strategy": "weighted", "weights": {"kube": 1}})
    watch.call(apply, skerry.folder / "second.yaml", once=True)
    watch.call(applies.__iter__)
    watch.call(applies.status, "second")
    watch.call(applies.delete, "second", once=True)
    skerry.client.clusters.remove("kube")


def files_alone(watch, sizes):
    """Commands that need no server."""
    skerry = watch.skerry
    skerry.write("sky.yaml", "resources: {accelerators: A100:8}\nrun: python train.py\n")
    skerry.write("history.json", skerry("jobs", "--all", "--json").stdout)
    for line in ("schema", "completion bash", "convert sky.yaml"):
        watch.command(line)
    watch.command("simulate history.json --sites east=64,west=32 --no-data")
    files = world.write_rank_tables(skerry, sizes)
    watch.command(
        "rank-table generate FILE...", action=partial(skerry, "rank-table", "generate", *files)
    )
    watch.command("rank-table merge half1.json half2.json")
    for verb in ("validate", "convert", "show", "hosts", "wait"):
        watch.command(f"rank-table {verb} table.json")


def server(watch, sizes):
    """It ends stopped, for a team's server to take over its home."""
    skerry = watch.skerry
    watch.command("server status")
    watch.request("GET", "/v1/server")
    watch.request("GET", "/v1/openapi.json", once=True)
    watch.command("server backup backup", once=True, size=sizes.log)
    new_home = {"SKERRY_HOME": str(skerry.folder / "restored")}
    watch.command("server restore backup", env=new_home, once=True, size=sizes.log)
    with closing(PostgresServer()) as postgres:
        target = new_home | {"SKERRY_DATABASE": postgres.new_database()}
        watch.command("server migrate", env=target, once=True)
    watch.command("server stop", once=True)
    watch.command("server start", once=True)
    watch.request("POST", "/v1/server/stop", once=True)
    skerry.client.connection.personal.await_exit()


def team(watch, admin):
    watch.command(f"login {admin.server.url}", input=admin.token)
    for line in ("whoami", "tenants set vision --weight 2", "tenants", "users", "tokens", "audit"):
        watch.command(line)
    watch.command("exec live -- true", trips=2, note="relayed")
    watch.command("run ../../work/debug.yaml --in debug", trips=2, note="relayed")
    watch.call(admin.client.job("live").run_beside, ["true"], 0, None, 0, False, trips=2)
    for group in ("clusters", "tenants", "users", "tokens"):
        watch.command(f"{group} ls")
    watch.command("users add trainer", once=True)
    watch.command("users set trainer --role viewer")
    watch.command("tokens add script")
    for path in ("/v1/me", "/v1/tenants", "/v1/users", "/v1/tokens", "/v1/audit"):
        watch.request("GET", path)
    watch.request("PATCH", "/v1/tenants/vision", body={})
    watch.request("PATCH", "/v1/users/other", body={})
    first, second = (watch.request("POST", "/v1/tokens", body={}, once=True) for _ in "12")
    watch.command(f"tokens revoke {first['id']}", once=True)
    watch.request("DELETE", f"/v1/tokens/{second['id']}", once=True)
    watch.command("users rm trainer", once=True)
    watch.request("DELETE", "/v1/users/other", once=True)
    watch.request("GET", "/metrics", partial(admin.server.request, "GET", "/metrics", admin.token))
    form = f"token={admin.token}".encode()
    watch.request("POST", "/sign-in", partial(admin.server.request, "POST", "/sign-in", None, form))
    watch.command("logout")
