"""`skerry run` and `skerry submit`."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from skerry.cli.options import JOB_FILE, complete_job, connect, envs_option, on_option
from skerry.cli.streaming import LogPrinter, distinct_names, ending, exit_code, show
from skerry.cli.terminal import json_option, print_json, progress_bar, say
from skerry.client.api import Client
from skerry.client.handle import JobHandle
from skerry.model.errors import InvalidError, SkerryError
from skerry.model.states import State
from skerry.model.units import counted

HAND_OVER_PATIENCE = 3.0
LOOK_INTERVAL = 1.0


@click.command()
@click.argument("file", type=JOB_FILE)
@envs_option
@on_option
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Fetch the output into this folder. Each job of several gets a folder in it.",
)
@click.option(
    "--in",
    "inside",
    metavar="ID",
    shell_complete=complete_job,
    help="Run at once in this allocation, at this terminal.",
)
def run(
    file: str, envs: dict[str, str], on: str | None, output: Path | None, inside: str | None
) -> None:
    """Run a job file, stream its output, and exit as it did.

    Ctrl-C stops the watching, not the job. With --in it stops the job.
    """
    client = connect()
    if inside and on:
        raise click.UsageError("--in and --on exclude each other")
    if inside:
        sys.exit(_run_inside(client, inside, file, envs, output))
    jobs = client.submit_files([file], envs, on)
    ids = " ".join(job.id for job in jobs)
    printer = LogPrinter(client.wait(jobs, 0, may_time_out=True) if len(jobs) > 1 else ())
    try:
        with _telling_of_the_wait(jobs[0]):
            ended = show(client.stream(jobs, follow=True), printer)
    except KeyboardInterrupt:
        click.echo(err=True)
        say(f"stopped watching; {'job' if len(jobs) == 1 else 'jobs'} {ids} will go on")
        say(f"watch again with `skerry logs -f {ids}`, or stop with `skerry cancel {ids}`")
        sys.exit(130)
    names = distinct_names(ended)
    for status in ended:
        say(ending(status))
        if output and status.started_at:
            folder = (
                output if len(jobs) == 1 else output / _folder_name(status.id, names[status.id])
            )
            if files := JobHandle(client, status.id).fetch(folder):
                say(f"{counted(files, 'file')} in {folder}")
    sys.exit(exit_code(ended))


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=JOB_FILE)
@envs_option
@on_option
@click.option("--hold", is_flag=True, help="Stage the files, and wait for `skerry release`.")
@json_option
def submit(
    files: tuple[str, ...], envs: dict[str, str], on: str | None, hold: bool, as_json: bool
) -> None:
    """Queue job files as one set, and print each job's id."""
    client = connect()
    jobs = client.submit_files(files, envs, on, hold)
    if as_json:
        print_json([status.to_json() for status in client.wait(jobs, 0, may_time_out=True)])
    else:
        click.echo("\n".join(job.id for job in jobs))
    if client.connection.personal:
        reason = client.needs_server_because(jobs, HAND_OVER_PATIENCE)
        say(f"keep this machine on: {reason}" if reason else "it is safe to disconnect")


def _run_inside(
    client: Client, job: str, file: str, envs: dict[str, str], output: Path | None
) -> int:
    from skerry.cli.allocations import attend

    allocation = client.job(job)
    if allocation.status().kind != "allocation":
        raise InvalidError(f"job {allocation.id} is not an allocation; `skerry alloc` makes one")
    with _telling_of_the_wait(allocation):
        while not ((status := allocation.status()).started_at or status.state.is_final):
            time.sleep(0.1)
    if status.state.is_final:
        raise SkerryError(f"the allocation is over: {ending(status)}")
    code = attend(client, allocation, allocation.visit(file, envs))
    if output and (files := allocation.fetch(output)):
        say(f"{counted(files, 'file')} in {output}")
    return code


def _folder_name(job_id: str, name: str) -> str:
    is_plain = (
        name.isprintable() and "/" not in name and name.strip(".") and len(name.encode()) < 200
    )
    return name if is_plain else job_id


@contextmanager
def _telling_of_the_wait(job: JobHandle) -> Iterator[None]:
    """Until the job starts: why it waits and, at a terminal, how far its files have got."""
    is_over = threading.Event()

    def look() -> None:
        told, bars = False, dict[str, Callable[[int], None]]()
        with ExitStack() as stack, suppress(SkerryError):
            while not is_over.wait(LOOK_INTERVAL):
                status = job.status()
                moving = [one for one in getattr(status, "moving", ()) if one["sent"]]
                if not moving:
                    stack.close()
                    bars.clear()
                if status.started_at or status.state.is_final:
                    return
                if moving and sys.stderr.isatty():
                    what = f"staging at {moving[0]['cluster']}"
                    if what not in bars:
                        stack.close()
                        bars[what] = stack.enter_context(
                            progress_bar(what, sum(m["size"] for m in moving))
                        )
                    bars[what](sum(one["sent"] for one in moving))
                elif not told and status.state is State.QUEUED and not status.attempts:
                    say(f"job {job.id} waits: {status.reason}")
                    told = True

    looking = threading.Thread(target=look, daemon=True)
    looking.start()
    try:
        yield
    finally:
        is_over.set()
        looking.join(1)
