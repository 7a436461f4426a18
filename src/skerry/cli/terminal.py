"""How commands print. Results go to standard output, and Skerry's own words to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import click

from skerry.client.observer import Observer

BAR_DELAY = 0.3  # quicker work shows no bar, and so never loads the library that draws one
_COLOURS = {
    "green": ("succeeded", "ready", "now", "ok"),
    "cyan": ("running",),
    "red": ("failed", "unreachable", "never", "needs-login"),
    "yellow": ("cancelling", "cancelled", "held", "draining", "unavailable", "later"),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def printable(text: str, keep: str = "") -> str:
    """A name or a site's complaint may hold escape sequences, which a terminal would obey."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
    )


def say(text: str) -> None:
    click.echo(click.style("skerry: ", dim=True) + printable(text, keep="\n"), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], state_column: int = -1
) -> None:
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    columns = zip(*filter(None, [header, *cells]), strict=True)
    widths = [max(map(_width, column)) for column in columns]
    lines = [click.style("  ".join(map(_padded, header, widths)).rstrip(), bold=True)] * bool(
        header
    )
    for row in cells:
        padded = list(map(_padded, row, widths))
        if state_column >= 0:
            padded[state_column] = coloured(padded[state_column])
        lines.append("  ".join(padded).rstrip())
    click.echo("\n".join(lines))


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def coloured(state: str) -> str:
    colour = next((name for name, words in _COLOURS.items() if state.strip() in words), None)
    return click.style(state, fg=colour) if colour else state


class TerminalObserver(Observer):
    def notice(self, text: str) -> None:
        say(text)

    def remark(self, text: str) -> None:
        say(text)

    @contextmanager
    def progress(self, what: str, total: int | None) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            yield lambda size: None
            return
        due_at, done = time.monotonic() + BAR_DELAY, 0
        show: Callable[[int], None] | None = None

        def advance(size: int) -> None:
            nonlocal done, show, due_at
            done += size
            if time.monotonic() > due_at:
                show = show or stack.enter_context(progress_bar(what, total))
                show(done)
                due_at = time.monotonic() + 0.05

        with ExitStack() as stack:
            yield advance


@contextmanager
def progress_bar(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that is told how many bytes are done."""
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(binary_units=True),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(what), total=total)
        yield lambda done: bar.update(task, completed=min(done, total or done))


def has_terminal() -> bool:
    """Whether a command that we start may take it over."""
    return sys.stdin.isatty() and sys.stdout.isatty()
