"""`skerry completion`."""

import click
from click.shell_completion import shell_complete


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script for Tab completion. It knows job ids and cluster names.

    \b
    bash, zsh:  eval "$(skerry completion bash)"
    fish:       skerry completion fish | source
    """
    shell_complete(ctx.find_root().command, {}, "skerry", "_SKERRY_COMPLETE", f"{shell}_source")
