"""The entry point. Start-up is mostly imports, so a command's module loads only when it runs."""

from importlib import import_module

import click

from skerry import __version__
from skerry.model.errors import SkerryError

# Each command is the attribute of its own name in a module of this package.
COMMANDS = {
    "rank-table": "rank_table",
    "simulate": "simulate",
    "profile": "profile",
    "convert": "convert",
}


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"skerry.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SkerryError as error:
            click.echo(error, err=True)
            ctx.exit(error.exit_code)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="skerry")
def main() -> None:
    """One queue for all of a team's clusters."""
