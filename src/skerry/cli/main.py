"""The entry point. Start-up is mostly imports, so a command's module loads only when it runs."""

from importlib import import_module

import click

from skerry import __version__
from skerry.cli.terminal import printable
from skerry.model.errors import SkerryError

# The module of this package that has each command.
COMMANDS = {
    "run": "launching",
    "submit": "launching",
    "alloc": "allocations",
    "jobs": "looking",
    "status": "looking",
    "logs": "looking",
    "wait": "steering",
    "cancel": "steering",
    "release": "steering",
    "retry": "steering",
    "exec": "steering",
    "fetch": "steering",
    "forward": "forward",
    "explain": "explain",
    "profile": "profile",
    "clusters": "clusters",
    "data": "data",
    "dashboard": "dashboard",
    "server": "server",
    "usage": "records",
    "login": "login",
    "logout": "login",
    "whoami": "login",
    "tenants": "accounts",
    "users": "accounts",
    "tokens": "accounts",
    "audit": "records",
    "apply": "applying",
    "applied": "applying",
    "delete": "applying",
    "convert": "convert",
    "schema": "schema",
    "simulate": "simulate",
    "rank-table": "rank_table",
    "completion": "completion",
}


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(import_module(f"skerry.cli.{COMMANDS[cmd_name]}")).values()
        return next(c for c in members if isinstance(c, click.Command) and c.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            hints = [f" Did you mean {one!r}?" for one in get_close_matches(args[0], COMMANDS, 1)]
            ctx.fail(f"No such command {args[0]!r}.{''.join(hints)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SkerryError as error:
            click.echo(printable(str(error), keep="\n"), err=True)
            ctx.exit(error.exit_code)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="skerry")
def main() -> None:
    """One queue for all of a team's clusters."""
