"""`skerry profile`: where a job's time went."""

import click

from skerry.cli.options import connect, job_argument
from skerry.cli.terminal import json_option, print_json, printable


@click.command()
@job_argument
@json_option
def profile(job: str, as_json: bool) -> None:
    """Show where a job's time and I/O went. It may still be running."""
    from skerry.storage.profile.render import to_json, to_text
    from skerry.storage.profile.summary import summarise

    answer = connect().job(job).profile()
    found, summary = answer["job"], summarise(answer["reports"], answer["seconds"])
    if as_json:
        print_json({"job": found} | to_json(summary))
    else:
        name = f" ({printable(found['name'])})" if found.get("name") else ""
        text = f"Job {found['id']}{name}, {found['state']}: {to_text(summary)}"
        click.echo(printable(text, keep="\n"))
