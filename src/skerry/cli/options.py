"""Arguments and options that several commands share."""

import os
from collections.abc import Callable
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from skerry.cli.terminal import TerminalObserver, json_option
from skerry.client.api import Client
from skerry.model.errors import SkerryError
from skerry.model.units import parse_duration


def connect() -> Client:
    return Client(observer=TerminalObserver())


def listing(show: Callable[[bool], None]) -> click.Group:
    """A group of commands that lists its things when it is given no subcommand, or `ls`."""

    @click.group(show.__name__, help=show.__doc__, invoke_without_command=True)
    @json_option
    @click.pass_context
    def group(ctx: click.Context, as_json: bool) -> None:
        if ctx.invoked_subcommand is None:
            show(as_json)
        elif as_json:
            ctx.default_map = {ctx.invoked_subcommand: {"as_json": True}}

    group.command("ls", help="List them.")(json_option(show))
    return group


def checked_duration(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    try:
        if text is not None:
            parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return text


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
        if not (name.isascii() and name.isidentifier()):
            raise click.BadParameter(f"{name!r} is not a variable's name; write it like LR=1e-4")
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
    help="Set a variable of the job. K alone takes its value from your environment.",
)
on_option = click.option(
    "--on",
    metavar="CLUSTER",
    shell_complete=complete_cluster,
    help="Use this cluster and no other.",
)
