"""Commands that act on jobs: wait, cancel, release, retry, exec and fetch."""

import os
import sys
from pathlib import Path

import click

from skerry.cli.options import connect, job_argument, jobs_argument, replica_option, role_option
from skerry.cli.streaming import ending, exit_code
from skerry.cli.terminal import has_terminal, json_option, print_json, say
from skerry.client.handle import JobHandle
from skerry.model.errors import SkerryError
from skerry.model.states import State
from skerry.model.units import counted, parse_duration

CANCEL_PATIENCE = 3.0


def _seconds(ctx: click.Context, param: click.Parameter, given: str | None) -> float | None:
    if not given or given == "0":
        return 0 if given else None
    try:
        return parse_duration(given if given[-1].isalpha() or ":" in given else f"{given}s")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@jobs_argument
@click.option(
    "--timeout",
    metavar="TIME",
    callback=_seconds,
    help="Give up after this long, with exit code 124.",
)
@json_option
def wait(jobs: tuple[str, ...], timeout: float | None, as_json: bool) -> None:
    """Wait for jobs to end. The exit code is that of the first that failed."""
    statuses = connect().wait(jobs, timeout, may_time_out=True)
    if as_json:
        print_json([status.to_json() for status in statuses])
    for status in () if as_json else statuses:
        say(ending(status) if status.state.is_final else f"job {status.id} is still {status.state}")
    sys.exit(exit_code(statuses) if all(status.state.is_final for status in statuses) else 124)


@click.command()
@jobs_argument
@replica_option
@json_option
def cancel(jobs: tuple[str, ...], replica: int | None, as_json: bool) -> None:
    """Stop jobs. Their logs and outputs so far are kept."""
    client = connect()
    before = client.wait(jobs, 0, may_time_out=True)
    client.cancel([status.id for status in before], replica)
    patience = CANCEL_PATIENCE if replica is None else 0
    after = client.wait([status.id for status in before], patience, may_time_out=True)
    if as_json:
        return print_json([status.to_json() for status in after])
    for old, new in zip(before, after, strict=True):
        if old.state.is_final:
            say(f"job {old.id} had already ended: {old.state}")
        elif replica is not None:
            say(f"job {new.id}: replica {replica} is being cancelled")
        elif new.state is State.CANCELLING:
            say(f"job {new.id} is cancelling until {new.cluster} confirms its end")
        else:
            say(f"job {new.id} {new.state}")
    return None


@click.command()
@jobs_argument
def release(jobs: tuple[str, ...]) -> None:
    """Let held jobs start."""
    client = connect()
    for job in client.wait(jobs, 0, may_time_out=True):
        JobHandle(client, job.id).release()
        say(f"job {job.id} is released")


@click.command()
@job_argument
@click.option("--refresh-code", is_flag=True, help="Take the work folder as it is now.")
@json_option
def retry(job: str, refresh_code: bool, as_json: bool) -> None:
    """Run a failed or cancelled job again, and print the ids.

    The jobs tied to it that did not succeed run again too. Each keeps its id, and finds in
    $SKERRY_OUTPUT what it left there.
    """
    ids = [one.id for one in connect().job(job).retry(refresh_code)]
    print_json(ids) if as_json else click.echo("\n".join(ids))


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("--rank", default=0, type=click.IntRange(0), metavar="N", help="On this node.")
@replica_option
@role_option
@job_argument
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def exec_beside(
    job: str, command: tuple[str, ...], rank: int, replica: int | None, role: str | None
) -> None:
    """Open a shell, or run a command, beside a running job.

    It has the job's node, folder and variables. Options go before the ID.
    """
    shell = ("sh", "-c", "command -v bash >/dev/null && exec bash; exec sh")
    words = command[1:] if command[:1] == ("--",) else command
    client, asked = connect(), (words or shell, replica or 0, role, rank, has_terminal())
    if not client.connection.personal:
        sys.exit(client.job(job).run_beside(*asked))
    line = client.job(job).command_beside(*asked)
    try:
        os.execvp(line[0], line)
    except OSError as error:
        raise SkerryError(f"cannot start {line[0]}: {error.strerror}") from None


@click.command()
@job_argument
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--include", multiple=True, metavar="GLOB", help="Only the files that match.")
@replica_option
@json_option
def fetch(
    job: str, folder: Path, include: tuple[str, ...], replica: int | None, as_json: bool
) -> None:
    """Copy a job's output into a folder. Each replica of several gets a numbered folder."""
    handle = connect().job(job)
    files = handle.fetch(folder, include, replica)
    if as_json:
        print_json({"id": handle.id, "folder": str(folder), "files": files})
    elif files:
        say(f"{counted(files, 'file')} in {folder}")
    else:
        say("no file matches" if include else f"job {handle.id} wrote nothing to $SKERRY_OUTPUT")
