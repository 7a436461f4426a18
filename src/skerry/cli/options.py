"""Arguments and options that several commands share."""

import os
from collections.abc import Callable
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from skerry.cli.terminal import TerminalObserver
from skerry.client.api import Client
from skerry.model.errors import SkerryError


def connect() -> Client:
    return Client(observer=TerminalObserver())


def _completer(find: Callable[[Client], dict[str, str]]) -> Callable[..., list[CompletionItem]]:
    """A press of Tab never starts a server."""

    def complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
        with suppress(SkerryError):
            client = Client()
            if not client.connection.personal or client.connection.personal.is_running():
                found = find(client).items()
                return [
                    CompletionItem(key, help=hint) for key, hint in found if key.startswith(typed)
                ]
        return []

    return complete


complete_job = _completer(lambda client: {j.id: f"{j.name!r}, {j.state}" for j in client.jobs()})
complete_cluster = _completer(lambda client: {c["name"]: c["type"] for c in client.clusters})


def _variables(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    variables = {}
    for name, equals, value in (one.partition("=") for one in given):
        if not equals and name not in os.environ:
            raise click.BadParameter(f"write {name}=VALUE, or set {name} in your environment")
        variables[name] = value if equals else os.environ[name]
    return variables


JOB_FILE = click.Path(allow_dash=True, readable=False)
job_argument = click.argument("job", metavar="ID", shell_complete=complete_job)
jobs_argument = click.argument(
    "jobs", metavar="ID...", nargs=-1, required=True, shell_complete=complete_job
)
replica_option = click.option(
    "--replica", type=click.IntRange(0), metavar="N", help="Only this replica."
)
role_option = click.option(
    "--role", metavar="NAME", help="Only this role of a service (decode), or instance (decode-1)."
)
envs_option = click.option(
    "-e",
    "--env",
    "envs",
    multiple=True,
    metavar="K=V",
    callback=_variables,
    help="Set a variable of the job.",
)
on_option = click.option(
    "--on",
    metavar="CLUSTER",
    shell_complete=complete_cluster,
    help="Use this cluster and no other.",
)
