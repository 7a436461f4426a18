"""`skerry dashboard`."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import click

from skerry.cli.options import complete_job, connect
from skerry.cli.terminal import json_option, print_json, say


@click.command()
@click.argument("job", metavar="[ID]", required=False, shell_complete=complete_job)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="The personal server's port; by default, any.",
)
@json_option
def dashboard(job: str | None, no_browser: bool, port: int | None, as_json: bool) -> None:
    """Open the dashboard, or one job's page. The link that it prints works once."""
    connection = connect().connection
    if port and not connection.personal:
        raise click.BadParameter("a team's dashboard is on its server's port", param_hint="--port")
    answer = connection.call("POST", "/v1/dashboard", {"job": job, "port": port or 0})
    link = (answer["origin"] or connection.address).rstrip("/") + answer["path"]
    if as_json:
        return print_json({"link": link})
    click.echo(link)
    if not no_browser and _has_browser():
        # Detached, since a browser that is not yet running would keep this command waiting.
        quiet = subprocess.DEVNULL
        opener = [sys.executable, "-m", "webbrowser", "-t", link]
        subprocess.Popen(opener, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    elif connection.personal and "SSH_CONNECTION" in os.environ:
        port, host = urlsplit(link).port, os.uname().nodename
        say(f"from your own machine, first run: ssh -N -L {port}:127.0.0.1:{port} {host}")
    return None


def _has_browser() -> bool:
    """With no screen, `webbrowser` would spend the link on a text browser that nobody sees."""
    if os.environ.get("BROWSER"):
        return True
    if sys.platform == "darwin":
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
