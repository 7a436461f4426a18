"""The storage client beside boto3, multi-storage-client and obstore, on one MinIO over loopback.

The contestants take turns, and each figure is the median of its rounds. CPU time is the client's
process alone, with all its threads. The server shares the machine, so it bounds every rate.
"""

import asyncio
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, perf_counter_ns, process_time
from typing import Any, NamedTuple

from benchmarks.harness import Row
from tests.storage import servers
from tests.storage.servers import ACCESS_KEY, SECRET_KEY

PEERS = servers.ROOT / ".tools" / "storage"
ROUNDS = int(os.environ.get("SKERRY_BENCHMARK_ROUNDS", 9))
OBJECTS, CONCURRENCY = 400, 32
BUCKET = "bench"
OURS, MSC = "Skerry", "multi-storage-client"


class Cost(NamedTuple):
    wall: float
    cpu: float


def install() -> None:
    if not servers.program("minio"):
        sys.exit("cannot install MinIO")
    if not (PEERS / "obstore").exists():
        peers = ["boto3", "multi-storage-client==1.7.*", "obstore==0.12.*"]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "-t", PEERS, *peers], check=True
        )


def race(actions: Mapping[str, Callable[[], object]], expected: object = None) -> dict[str, Cost]:
    """The warm-up round checks each contestant's result."""
    for name, action in actions.items():
        result = action()
        if expected is not None and result != expected:
            raise AssertionError(f"{name} read the wrong bytes")
    costs: dict[str, list[Cost]] = {name: [] for name in actions}
    for _ in range(ROUNDS):
        for name, action in actions.items():
            wall, cpu = perf_counter(), process_time()
            action()
            costs[name].append(Cost(perf_counter() - wall, process_time() - cpu))
    return {name: Cost(*map(median, zip(*rounds, strict=True))) for name, rounds in costs.items()}


def rows(what: str, unit: str, figures: Mapping[str, float]) -> Iterator[Row]:
    for peer in [name for name in figures if name != OURS]:
        yield Row(what, unit, figures[OURS], peer, figures[peer], unit.endswith("/s"))


class Clients:
    def __init__(self, url: str, folder: str) -> None:
        import boto3
        from obstore.store import S3Store

        from skerry.storage import Cache, Endpoint, Storage

        self.url = url
        endpoint = Endpoint(url, ACCESS_KEY, SECRET_KEY)
        self.ours = Storage(endpoint, cache=False)
        self.ours.create_bucket(f"s3://{BUCKET}")
        self.ours_cached = Storage(endpoint, cache=Cache(f"{folder}/ours", "1GiB", "inf"))
        self.boto3 = boto3.client("s3", endpoint_url=url)
        self.obstore = S3Store(BUCKET, endpoint=url, client_options={"allow_http": True})
        self.msc = self._msc()
        self.msc_cached = self._msc(
            {"size": "1G", "location": f"{folder}/msc", "check_source_version": False}
        )

    def _msc(self, cache: dict[str, object] | None = None) -> Any:
        from multistorageclient import StorageClient, StorageClientConfig

        provider = {"type": "s3", "options": {"base_path": BUCKET, "endpoint_url": self.url}}
        config: dict[str, object] = {
            "profiles": {"p": {"storage_provider": provider, "caching_enabled": bool(cache)}}
        }
        if cache:
            config["cache"] = cache
        return StorageClient(StorageClientConfig.from_dict(config, "p"))

    def readers(self) -> dict[str, Callable[[str], object]]:
        return {
            OURS: lambda key: self.ours.get(f"s3://{BUCKET}/{key}"),
            "boto3": lambda key: self.boto3.get_object(Bucket=BUCKET, Key=key)["Body"].read(),
            MSC: self.msc.read,
            "obstore": lambda key: self.obstore.get(key).bytes(),
        }

    async def obstore_many(self, keys: list[str]) -> list[object]:
        slots = asyncio.Semaphore(CONCURRENCY)

        async def get(key: str) -> object:
            async with slots:
                return await (await self.obstore.get_async(key)).bytes_async()

        return await asyncio.gather(*map(get, keys))


def small_objects(clients: Clients, kib: int) -> Iterator[Row]:
    data = {f"{kib}/{number}": os.urandom(kib << 10) for number in range(OBJECTS)}
    keys, values, uris = list(data), list(data.values()), [f"s3://{BUCKET}/{key}" for key in data]
    for uri, value in zip(uris, values, strict=True):
        clients.ours.put(uri, value)

    def one_by_one(read: Callable[[str], object], names: list[str] = keys) -> bool:
        """Each is dropped as the next is read, as in a loader; its end shows that it is right."""
        return all(
            read(name)[-16:] == value[-16:] for name, value in zip(names, values, strict=True)
        )

    costs = race(
        {name: partial(one_by_one, read) for name, read in clients.readers().items()}, True
    )
    yield from rows(f"get, {kib} KiB", "gets/s", {n: OBJECTS / c.wall for n, c in costs.items()})
    yield from rows(
        f"CPU of a get, {kib} KiB", "µs", {n: c.cpu / OBJECTS * 1e6 for n, c in costs.items()}
    )

    with asyncio.Runner() as loop:
        batches = {
            OURS: lambda: clients.ours.get_many(uris, concurrency=CONCURRENCY),
            "obstore": lambda: loop.run(clients.obstore_many(keys)),
        }
        costs = race(batches, values)
    yield from rows(
        f"get_many, {kib} KiB", "gets/s", {n: OBJECTS / c.wall for n, c in costs.items()}
    )

    hits = {
        OURS: partial(one_by_one, clients.ours_cached.get, uris),
        MSC: partial(one_by_one, clients.msc_cached.read),
    }
    times = {name: cost.wall / OBJECTS * 1e6 for name, cost in race(hits, True).items()}
    yield from rows(f"cache hit with no version check, {kib} KiB", "µs", times)


def large_object(clients: Clients) -> Iterator[Row]:
    data = os.urandom(64 << 20)
    writers = {
        OURS: lambda: clients.ours.put(f"s3://{BUCKET}/large", data),
        "boto3": lambda: clients.boto3.upload_fileobj(io.BytesIO(data), BUCKET, "large"),
        MSC: lambda: clients.msc.write("large", data),
        "obstore": lambda: clients.obstore.put("large", data),
    }
    yield from rows("put, 64 MiB", "MiB/s", {n: 64 / c.wall for n, c in race(writers).items()})
    readers = {name: partial(read, "large") for name, read in clients.readers().items()}
    yield from rows(
        "get, 64 MiB", "MiB/s", {n: 64 / c.wall for n, c in race(readers, data).items()}
    )


def overheads() -> Iterator[Row]:
    from petrel_client.common.io_profile import ClientStat, profile
    from skerry.storage.profile.meter import meter_for

    class Reader:
        client_stat, meter = ClientStat(0, "benchmark"), meter_for("benchmark")

        def bare(self, uri: str) -> bytes:
            return b"data"

        def metered(self, uri: str) -> bytes:
            started, data = perf_counter_ns(), b"data"
            self.meter["get"](started, len(data))
            return data

        decorated = profile("get")(bare)

    def calls(method: Callable[[str], bytes]) -> None:
        for _ in range(100_000):
            method("uri")

    costs = race(
        {name: partial(calls, getattr(Reader(), name)) for name in ("bare", "metered", "decorated")}
    )
    for what, name in (("the profile", "metered"), ("Petrel's `profile` decorator", "decorated")):
        yield Row(f"{what}, a call", "µs", (costs[name].cpu - costs["bare"].cpu) * 10)

    timed = "from time import perf_counter as t; s = t(); import skerry.storage; print(t() - s)"
    imports = (float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(ROUNDS))
    yield Row("import skerry.storage", "ms", median(imports) * 1000)


def measure() -> Iterator[Row]:
    sys.path.append(str(PEERS))
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.minio(servers.program("minio"), Path(folder)) as url,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ENDPOINT_URL=url,
            AWS_ACCESS_KEY_ID=ACCESS_KEY,
            AWS_SECRET_ACCESS_KEY=SECRET_KEY,
            AWS_DEFAULT_REGION="us-east-1",
            AWS_CONFIG_FILE=os.devnull,
        )
        clients = Clients(url, folder)
        for kib in (4, 110):
            yield from small_objects(clients, kib)
        yield from large_object(clients)
    yield from overheads()
