"""Rank tables: the time to make and check one, how it grows, and how soon a waiter wakes."""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.harness import Row, median_seconds
from skerry.ranktable import Node, generate, validate, wait

DEVICES_ON_A_HOST = 8
RANK_TABLE = [str(Path(sys.executable).with_name("skerry")), "rank-table"]


def nodes_with(devices: int) -> list[Node]:
    def hccn_conf(host: int) -> str:
        return "".join(
            f"address_{n}=10.{host >> 8}.{host & 255}.{n + 1}\nnetmask_{n}=255.0.0.0\n"
            f"netdetect_{n}=10.0.0.254\ngateway_{n}=10.0.0.254\nsend_arp_status_{n}=1\n"
            for n in range(DEVICES_ON_A_HOST)
        )

    hosts = range(devices // DEVICES_ON_A_HOST)
    return [Node(f"n{host}", range(DEVICES_ON_A_HOST), hccn_conf(host)) for host in hosts]


def library_seconds(devices: int) -> float:
    nodes = nodes_with(devices)
    return median_seconds(lambda: validate(generate(nodes)).usable_table())


def command_seconds(devices: int, folder: Path) -> float:
    files = []
    for node in nodes_with(devices):
        files.append(f"{node.server_id}.conf")
        (folder / files[-1]).write_text(node.facts)

    def both() -> None:
        for arguments in (["generate", *files, "-o", "t.json"], ["validate", "t.json"]):
            subprocess.run(RANK_TABLE + arguments, cwd=folder, check=True, capture_output=True)

    return median_seconds(both)


def wait_command(path: Path) -> None:
    subprocess.run([*RANK_TABLE, "wait", str(path)], check=True, capture_output=True)


def poll_each_second(path: Path) -> None:
    """A stand-in for ModelArts' wait, which looks as often."""
    while json.loads(path.read_text())["status"] != "completed":
        time.sleep(1)


def wake_seconds(waiter: Callable[[Path], object], devices: int, folder: Path) -> float:
    """From the table's completion, at a random moment, until the waiter has returned."""
    path, draft, text = folder / "awaited.json", folder / "draft", generate(nodes_with(devices))
    moments = random.Random(0)
    delays = []
    with ThreadPoolExecutor() as pool:
        for _ in range(7):
            path.write_text('{"status": "initializing"}')
            draft.write_text(text)
            waiting = pool.submit(waiter, path)
            time.sleep(0.5 + moments.random())
            completed = time.perf_counter()
            draft.replace(path)
            waiting.result()
            delays.append(time.perf_counter() - completed)
    return median(delays)


def measure() -> Iterator[Row]:
    for devices in (1_600, 16_384, 163_840):
        yield Row(f"generate, then validate, {devices:,} devices", "s", library_seconds(devices))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        what = "the same as two commands, 16,384 devices in 2,048 files"
        yield Row(what, "s", command_seconds(16_384, folder))
        for devices in (64, 16_384):
            theirs = wake_seconds(poll_each_second, devices, folder)
            for how, waiter in (("wait()", wait), ("the wait command", wait_command)):
                what = f"completion until {how} has checked {devices:,} devices"
                ours = wake_seconds(waiter, devices, folder)
                yield Row(what, "s", ours, "a poll each second, checking nothing", theirs)
