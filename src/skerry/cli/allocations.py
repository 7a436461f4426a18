"""`skerry alloc`, and the part of `skerry run --in` that happens at the terminal."""

import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue

import click

from skerry.cli.options import JOB_FILE, checked_duration, connect, envs_option, on_option
from skerry.cli.streaming import LogPrinter
from skerry.cli.terminal import has_terminal, say
from skerry.client.api import Client
from skerry.client.handle import JobHandle
from skerry.client.values import LogChunk
from skerry.model.errors import SkerryError


@click.command()
@click.argument("file", type=JOB_FILE)
@envs_option
@on_option
@click.option(
    "--idle",
    metavar="TIME",
    callback=checked_duration,
    help="Let go after this long without use.  [default: 30m]",
)
def alloc(file: str, envs: dict[str, str], on: str | None, idle: str | None) -> None:
    """Hold a job file's nodes, to edit and run there with no queue.

    Prints the id to give to `skerry run --in` and `skerry exec`.
    """
    job = connect().allocate(file, envs, on, idle)
    click.echo(job.id)
    say(f"run there with `skerry run {file} --in {job.id}`; let go with `skerry cancel {job.id}`")


def attend(client: Client, job: JobHandle, ranks: Sequence[Mapping[str, list[str]]]) -> int:
    """Rank 0 gets the terminal. Returns the exit code of the first rank that fails."""

    def beside(rank: int, verb: str) -> subprocess.Popen[bytes]:
        is_attached = verb == "start" and not rank
        if client.connection.personal:
            tty = is_attached and has_terminal()
            line = job.command_beside(ranks[rank][verb], 0, None, rank, tty)
        else:
            relay = [sys.executable, "-P", "-m", "skerry", "exec", f"--rank={rank}", job.id]
            line = [*relay, "--", *ranks[rank][verb]]
        return _start(line, is_attached)

    ends: SimpleQueue[int] = SimpleQueue()
    processes, status = [], 0
    try:
        for rank in range(len(ranks)):
            processes.append(beside(rank, "start"))
            threading.Thread(target=_follow, args=[processes[-1], rank, ends], daemon=True).start()
        for _ in ranks:
            status = status or ends.get()
    except KeyboardInterrupt:
        status = 130
    finally:
        if status == 130 or any(process.poll() is None for process in processes):
            # Closing an ssh session or an exec ends nothing at its far end.
            stops = []
            for rank in range(len(ranks)):
                with suppress(SkerryError):  # its host may be away, or the allocation over
                    stops.append(beside(rank, "stop"))
            for stopping in stops:
                stopping.communicate()
            for process in processes:
                process.terminate()
            for process in processes:
                process.wait()  # for the terminal to be as it was
    return 128 - status if status < 0 else status


def _start(command: list[str], is_attached: bool) -> subprocess.Popen[bytes]:
    try:
        if is_attached:
            return subprocess.Popen(command)
        quiet, out, merged = subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT
        return subprocess.Popen(command, stdin=quiet, stdout=out, stderr=merged)
    except OSError as error:
        raise SkerryError(f"cannot start {command[0]}: {error.strerror}") from None


def _follow(process: subprocess.Popen[bytes], rank: int, ends: SimpleQueue[int]) -> None:
    printer = LogPrinter()
    for line in process.stdout or ():
        # The terminal is raw while rank 0 has it.
        line = line.replace(b"\n", b"\r\n") if sys.stdout.isatty() else line
        printer.write(LogChunk("", "", 1, None, None, rank, line))
    printer.finish("")
    ends.put(process.wait())
