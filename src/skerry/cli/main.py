"""The entry point. Start-up is mostly imports, so a command's module loads only when it runs."""

from importlib import import_module

import click

from skerry import __version__
from skerry.cli.terminal import printable
from skerry.model.errors import SkerryError

# The module of this package that has each command, under the headings of `skerry --help`.
_SECTIONS = {
    "Run jobs": {
        "run": "launching",
        "submit": "launching",
        "alloc": "allocations",
        "wait": "steering",
        "cancel": "steering",
        "release": "steering",
        "retry": "steering",
        "exec": "steering",
        "fetch": "steering",
        "forward": "forward",
    },
    "Look at jobs": {
        "jobs": "looking",
        "status": "looking",
        "logs": "looking",
        "explain": "explain",
        "profile": "profile",
        "dashboard": "dashboard",
        "usage": "records",
    },
    "Set up": {
        "clusters": "clusters",
        "data": "data",
        "server": "server",
        "completion": "completion",
    },
    "Share a team's server": {
        "login": "login",
        "logout": "login",
        "whoami": "login",
        "tenants": "accounts",
        "users": "accounts",
        "tokens": "accounts",
        "audit": "records",
    },
    "Spread Kubernetes manifests": {
        "apply": "applying",
        "applied": "applying",
        "delete": "applying",
    },
    "Work on files, with no server": {
        "convert": "convert",
        "schema": "schema",
        "simulate": "simulate",
        "rank-table": "rank_table",
    },
}
COMMANDS = {name: module for section in _SECTIONS.values() for name, module in section.items()}
# What people type who come from other tools.
_ELSEWHERE = {
    **dict.fromkeys(("ls", "list", "ps", "queue"), "jobs"),
    **dict.fromkeys(("kill", "stop", "down"), "cancel"),
    "launch": "run",
    "help": "--help",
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

            meant = _ELSEWHERE.get(args[0]) or "".join(get_close_matches(args[0], COMMANDS, 1))
            ctx.fail(f"No such command {args[0]!r}.{meant and f' Did you mean {meant!r}?'}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(heading):
                formatter.write_dl([(f"{c.name:10}", c.get_short_help_str(200)) for c in commands])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SkerryError as error:
            click.echo(printable(str(error), keep="\n"), err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            raise  # as after `| head`, which click takes quietly
        except OSError as error:  # such as a full disk under standard output
            click.echo(printable(f"skerry: {error}"), err=True)
            ctx.exit(1)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="skerry")
def main() -> None:
    """One queue for all of a team's clusters.

    To begin, put `run: echo hello` in job.yaml, and type `skerry run job.yaml`.

    An ID is a job's number, or a name, which means the latest job of that name.
    """
