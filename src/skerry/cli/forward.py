"""`skerry forward`."""

from contextlib import suppress

import click

from skerry.cli.options import complete_job, connect
from skerry.cli.terminal import say


@click.command()
@click.argument("service", metavar="NAME", shell_complete=complete_job)
@click.option(
    "-p",
    "--port",
    default=0,
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port to listen on; by default, any free one.",
)
def forward(service: str, port: int) -> None:
    """Bring a service's port to this machine. Prints the address, and runs until Ctrl-C."""
    job = connect().job(service)
    with job.forwarder(port) as forwarder, suppress(KeyboardInterrupt):
        click.echo(f"http://127.0.0.1:{forwarder.port}")
        say(f"forwarding to job {job.id} until Ctrl-C")
        forwarder.serve_forever()
