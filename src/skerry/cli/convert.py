"""`skerry convert`."""

import json
from typing import BinaryIO

import click

from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_FILE_BYTES


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("-e", "--env", "envs", multiple=True, metavar="K=V", help="Set one of its envs.")
@click.option("--json", "as_json", is_flag=True, help="Print the job file and the notes as JSON.")
def convert(file: BinaryIO, envs: tuple[str, ...], as_json: bool) -> None:
    """Print the job file for a SkyPilot task or pipeline.

    Whatever is left out or changed is named on standard error. If a loss would change the
    result, nothing is printed, the cause is named, and the exit status is 2.
    """
    from skerry.formats import skypilot

    if unset := [given for given in envs if "=" not in given]:
        raise click.UsageError(f"-e {unset[0]} has no value; write -e {unset[0]}=VALUE")
    name = getattr(file, "name", "<stdin>")
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InvalidError(f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidError(f"{name}: not UTF-8 text; save it as UTF-8") from None
    conversion = skypilot.convert(text, name, dict(given.split("=", 1) for given in envs))
    if as_json:
        notes = [{"line": n.line, "field": n.field, "message": n.message} for n in conversion.notes]
        click.echo(json.dumps({"text": conversion.text, "notes": notes}))
        return
    for note in conversion.notes:
        click.echo(note.describe(name), err=True)
    click.echo(conversion.text, nl=False)
