"""`skerry convert`."""

import click

from skerry.cli.options import JOB_FILE
from skerry.cli.terminal import json_option, print_json, printable


@click.command()
@click.argument("file", type=JOB_FILE)
@click.option("-e", "--env", "envs", multiple=True, metavar="K=V", help="Set one of its envs.")
@json_option
def convert(file: str, envs: tuple[str, ...], as_json: bool) -> None:
    """Print the job file for a SkyPilot task or pipeline.

    Whatever is left out or changed is named on standard error. If a loss would change the
    result, nothing is printed, the cause is named, and the exit status is 2.
    """
    from skerry.client.drafts import read_text, shown_name
    from skerry.formats import skypilot

    # A bare `-e TOKEN` must not copy a value from the environment into a file.
    if unset := [given for given in envs if "=" not in given]:
        raise click.UsageError(f"-e {unset[0]} has no value; write -e {unset[0]}=VALUE")
    name = shown_name(file)
    conversion = skypilot.convert(read_text(file), name, dict(e.split("=", 1) for e in envs))
    if as_json:
        notes = [{"line": n.line, "field": n.field, "message": n.message} for n in conversion.notes]
        print_json({"text": conversion.text, "notes": notes})
        return
    for note in conversion.notes:
        click.echo(printable(note.describe(name)), err=True)
    click.echo(conversion.text, nl=False)
