"""Moving files, beside rsync, cat, rclone and s5cmd. STAGING_FULL=1 takes the full sizes.

STAGING_ONLY=ssh,edit,large,s3,scale chooses among the parts, and STAGING_DELAYS=0,50 among the
round trips. "Add" hashes a folder and keeps a copy at the server, which no peer does; "stage"
brings that copy to a site. A folder that is registered with --at goes straight there, as the
peers' does. Each source is in the page cache when its clock starts, except in `scale`, where
neither size is.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from statistics import median
from typing import BinaryIO

from benchmarks.harness import Row
from tests.driver import BIN, Skerry
from tests.storage import servers

MIB = 1024**2
IS_FULL = bool(os.environ.get("STAGING_FULL"))
FILES = int(os.environ.get("STAGING_FILES") or (50_000 if IS_FULL else 20_000))
S3_FILES = FILES if IS_FULL else FILES // 5  # the peers take minutes over the full size
LARGE = 4096 * MIB if IS_FULL else FILES * 25_000
MOST_FILES = 1_000_000 if IS_FULL else 5 * FILES
DELAYS = [int(ms) / 2000 for ms in os.environ.get("STAGING_DELAYS", "0,50").split(",")]  # each way
ROUNDS = int(os.environ.get("STAGING_ROUNDS", "3"))  # of which the median counts; one with a delay


def install() -> None:
    subprocess.run(["bash", "-c", ". lab/lib.sh; apt_need openssh-server"], check=True)
    for name in ("minio", "rsync", "rclone", "s5cmd"):
        servers.program(name)


def measure() -> Iterator[Row]:
    parts = {
        "ssh": over_ssh,
        "edit": one_edit,
        "large": one_large,
        "s3": through_s3,
        "scale": scale,
    }
    for name in os.environ.get("STAGING_ONLY", ",".join(parts)).split(","):
        for delay in DELAYS if name in ("ssh", "edit", "large") else (0,):
            with tempfile.TemporaryDirectory() as folder, closing(Skerry(Path(folder))) as skerry:
                for row in parts[name](skerry, delay):
                    yield replace(row, what=row.what + ", 50 ms round trip" * bool(delay))


def over_ssh(skerry: Skerry, delay: float) -> Iterator[Row]:
    rounds = []
    with ssh_site(skerry, delay, keep_local=True) as ssh:
        for name in map("d{}".format, range(1 if delay else ROUNDS)):
            files, size = make_tree(folder := skerry.folder / "near" / name, FILES)
            rsync = "rsync", "-a", "-e", ssh, f"{folder}/", f"box:{skerry.folder}/{name}"
            theirs, (adding, staging, _) = timed(*rsync, warm=folder), add_and_stage(skerry, name)
            in_place = sum(add_and_stage(skerry, name, is_registered=True)[:2])
            for file in files[::100]:
                file.write_bytes(os.urandom(file.stat().st_size))
            again, (*steps, sent) = timed(*rsync, warm=folder), add_and_stage(skerry, name)
            rounds.append((theirs, adding, staging, in_place, again, sum(steps), sent / size))
    theirs, adding, staging, in_place, again, changed, share = map(
        median, zip(*rounds, strict=True)
    )
    what = f"{FILES:,} files over ssh"
    yield Row(f"{what}: stage", "s", staging, "rsync -a", theirs)
    yield Row(f"{what}: add and stage", "s", adding + staging, "rsync -a", theirs)
    yield Row(f"{what}: add --at and stage", "s", in_place, "rsync -a", theirs)
    yield Row(f"{what}, 1% changed: add and stage", "s", changed, "rsync -a", again)
    yield Row(f"{what}, 1% changed: bytes sent", "%", 100 * share)


def one_edit(skerry: Skerry, delay: float) -> Iterator[Row]:
    files, _ = make_tree(skerry.folder / "d", min(FILES, 20_000), mean_size=15_000)
    with ssh_site(skerry, delay) as ssh:
        rsync = "rsync", "-a", "-e", ssh, f"{skerry.folder}/d/", f"box:{skerry.folder}/rsync"
        job, times = skerry.job_file({"workdir": "d", "run": "true"}), []
        for number in range(6):
            with files[number].open("a") as file:
                file.write("one more line\n")
            theirs, began_at = timed(*rsync), time.time()
            held = skerry("submit", job, "--hold").stdout.strip()
            skerry.await_state(held, "held", 600)
            [staged] = [one for one in skerry.status(held).events if one["kind"] == "staged"]
            times.append((staged["at"] - began_at, theirs))
            skerry.client.job(held).cancel()
        ours, theirs = map(median, zip(*times[1:], strict=True))
        yield Row(
            f"one edit in {len(files):,} files: `submit` to staged", "s", ours, "rsync -a", theirs
        )


def one_large(skerry: Skerry, delay: float) -> Iterator[Row]:
    rounds, copy = [], skerry.folder / "copy"
    with ssh_site(skerry, delay, keep_local=True) as ssh:
        for name in map("d{}".format, range(1 if delay else ROUNDS)):
            (folder := skerry.folder / "near" / name).mkdir()
            with open(folder / "large", "wb") as large:
                large.writelines([os.urandom(MIB)] * (LARGE // MIB))
            theirs = timed("sh", "-c", f"{ssh} box 'cat >{copy}' <{folder}/large", warm=folder)
            copy.unlink()
            in_place = sum(add_and_stage(skerry, name, is_registered=True)[:2])
            skerry("data", "rm", f"{name}-at")
            rounds.append((theirs, in_place, *add_and_stage(skerry, name)[:2]))
            skerry("data", "rm", name)
            skerry("data", "gc")
            rmtree(folder)
    theirs, in_place, adding, staging = map(median, zip(*rounds, strict=True))
    what = f"one file of {LARGE // MIB:,} MiB over ssh"
    yield Row(f"{what}: stage", "s", staging, "cat", theirs)
    yield Row(f"{what}: add and stage", "s", adding + staging, "cat", theirs)
    yield Row(f"{what}: add --at and stage", "s", in_place, "cat", theirs)
    yield Row(f"{what}: the server's memory", "MiB", peak_memory(skerry.server_pid()))


def through_s3(skerry: Skerry, delay: float) -> Iterator[Row]:
    make_tree(source := skerry.folder / "near/d", S3_FILES)
    with servers.minio(servers.program("minio"), skerry.folder) as url:
        variables = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": servers.ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": servers.SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        os.environ.pop("AWS_CA_BUNDLE", None)
        os.environ.update(variables)
        skerry.env |= variables
        s5cmd = servers.program("s5cmd"), "--log=error", "--endpoint-url", url
        remote = (
            f":s3,provider=Minio,env_auth,no_check_bucket,no_head,endpoint='{url}':bench/rclone"
        )
        tuned = "--config=", "--transfers=32", "--checkers=32", "--no-check-dest", "--fast-list"
        rclone, here = (servers.program("rclone"), "copy", *tuned), skerry.folder
        timed(*s5cmd, "mb", "s3://bench")
        peers = {
            "s5cmd": timed(*s5cmd, "cp", f"{source}/", "s3://bench/s5cmd/", warm=source)
            + timed(*s5cmd, "cp", "s3://bench/s5cmd/*", f"{here}/s5cmd/"),
            "rclone": timed(*rclone, source, remote, warm=source)
            + timed(*rclone, remote, here / "rclone"),
        }
        skerry.home.mkdir()
        (skerry.home / "server.yaml").write_text("store: s3://bench/skerry")
        skerry("server", "start")
        ours = sum(add_and_stage(skerry, "d", "local")[:2])
    for peer, theirs in peers.items():
        yield Row(f"{S3_FILES:,} files to S3 and out to a site", "s", ours, peer, theirs)


def scale(skerry: Skerry, delay: float) -> Iterator[Row]:
    seconds = []
    for count in (MOST_FILES // 10, MOST_FILES):
        (folder := skerry.folder / str(count)).mkdir()
        with closing(Skerry(folder)) as own:
            make_tree(own.folder / "d", count, mean_size=200)
            own("server", "start")
            os.sync()
            for file in files_in(own.folder / "d"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            began_at = time.perf_counter()
            adding = subprocess.Popen(
                [BIN / "skerry", "data", "add", "d", "d"],
                cwd=own.folder,
                stderr=subprocess.DEVNULL,
                env=own.env,
                stdout=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(adding.pid, 0)
            assert not status
            own("data", "stage", "d", "--to", "local", timeout=3600)
            seconds.append(time.perf_counter() - began_at)
            yield Row(f"{count:,} tiny files: add and stage", "s", seconds[-1])
            yield Row(f"{count:,} tiny files: the command's memory", "MiB", usage.ru_maxrss / 1024)
            yield Row(
                f"{count:,} tiny files: the server's memory", "MiB", peak_memory(own.server_pid())
            )
    yield Row("ten times the files: time", "times", seconds[1] / seconds[0])


def make_tree(folder: Path, count: int, mean_size: int = 10_500) -> tuple[list[Path], int]:
    """Of bytes that do not compress, 500 files to a folder. Returns the files and their size."""
    sizes, files, total = random.Random(0), [], 0
    for number in range(count):
        if not number % 500:
            (inner := folder / f"class-{number // 500:05}").mkdir(parents=True)
        file = inner / f"sample-{number:07}.bin"
        total += file.write_bytes(os.urandom(sizes.randint(mean_size // 10, mean_size * 19 // 10)))
        files += [file] * (count <= 100_000)
    return files, total


def add_and_stage(
    skerry: Skerry, name: str, cluster: str = "box", is_registered: bool = False
) -> tuple[float, float, int]:
    """The seconds of each command, and the bytes sent to the site."""
    settle(folder := skerry.folder / "near" / name)
    name, *source = (f"{name}-at", "--at", f"local:{folder}") if is_registered else (name, folder)
    began_at = time.perf_counter()
    skerry("data", "add", name, *source, timeout=3600)
    added_at = time.perf_counter()
    sent = skerry.json("data", "stage", name, "--to", cluster, timeout=3600)["bytes_sent"]
    return added_at - began_at, time.perf_counter() - added_at, sent


def timed(*command: object, warm: Path | None = None) -> float:
    settle(warm)
    began_at = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began_at


def settle(warm: Path | None) -> None:
    """Finish earlier writes, and read this folder into the page cache."""
    os.sync()
    for file in files_in(warm) if warm else ():
        while file.read(MIB):
            pass


def files_in(folder: Path) -> Iterator[BinaryIO]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(f"{parent}/{name}", "rb", 0) as file:
                yield file


def peak_memory(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def ssh_site(skerry: Skerry, delay: float, keep_local: bool = False) -> Iterator[str]:
    """The cluster `box`, and an ssh command for the peers. Both have their connections open."""
    keys, port, slow_port = skerry.folder / "ssh", servers.free_port(), servers.free_port()
    keys.mkdir()
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", keys / "id"], check=True)
    (keys / "known").write_text(f"box {(keys / 'id.pub').read_text()}")
    (keys / "config").write_text(
        f"HostName 127.0.0.1\nPort {slow_port if delay else port}\nIdentityFile {keys}/id\n"
        f"HostKeyAlias box\nUserKnownHostsFile {keys}/known\n"
    )
    os.makedirs("/run/sshd", exist_ok=True)
    options = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={keys}/id.pub"]
    options += ["StrictModes=no", "PidFile=none", f"SetEnv=HOME={keys}"]
    sshd = ["/usr/sbin/sshd", "-Df", "/dev/null", "-h", keys / "id", *(f"-o{o}" for o in options)]
    # The far side must not see the sources, or it would copy a registered one without ssh.
    (near := skerry.folder / "near").mkdir()
    sshd = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', near, *sshd]
    link = [sys.executable, "-m", "benchmarks.slow_link", *map(str, (slow_port, port, delay))]
    ssh = f"ssh -F {keys}/config -S {keys}/shared"
    with servers.serving(sshd, port), servers.serving(link, slow_port):
        subprocess.run([*ssh.split(), "-MNf", "box"], check=True)
        entry = {"name": "box", "type": "ssh", "hosts": ["box"], "ssh_config": f"{keys}/config"}
        skerry.add_clusters(entry | {"root": f"{skerry.folder}/root"}, keep_local=keep_local)
        try:
            yield ssh
        finally:
            subprocess.run([*ssh.split(), "-qO", "exit", "box"], check=False)
