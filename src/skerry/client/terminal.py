"""This process's input and output, joined to a command that a team's server runs beside a job."""

import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from http.client import HTTPResponse

from skerry.client.connection import BROKEN
from skerry.client.tunnel import CHUNK, Sender
from skerry.model.errors import NotFoundError, SkerryError, UnreachableError
from skerry.model.terminal import HEADING, WINDOW, Kind, message


def attach(reply: HTTPResponse, sender: Sender, is_terminal: bool) -> int:
    """Returns the command's exit code."""
    refusals: list[SkerryError] = []

    def in_background(work: Callable[[Sender], None]) -> None:
        def run() -> None:
            try:
                work(sender)
            except NotFoundError:
                pass  # it has ended, and the reply says how
            except SkerryError as error:
                refusals.append(error)

        threading.Thread(target=run, daemon=True).start()

    with _raw(on_resize=lambda: in_background(_send_size)) if is_terminal else nullcontext():
        _send_size(sender)
        in_background(_send_input)
        for kind, data in _messages(reply):
            if kind == Kind.EXIT:
                return data[0]
            if refusals:
                raise refusals[0]
            stream = sys.stderr.buffer if kind == Kind.ERROR else sys.stdout.buffer
            stream.write(data)
            stream.flush()
    raise UnreachableError("the connection to the server broke before the command's end")


def _messages(reply: HTTPResponse) -> Iterator[tuple[int, bytes]]:
    with suppress(*BROKEN):
        while len(heading := reply.read(HEADING.size)) == HEADING.size:
            kind, size = HEADING.unpack(heading)
            yield kind, reply.read(size)


def _send_size(sender: Sender) -> None:
    window = termios.tcgetwinsize(1) if os.isatty(1) else (0, 0)
    sender.send(message(Kind.RESIZE, WINDOW.pack(*window)))


def _send_input(sender: Sender) -> None:
    with suppress(OSError):
        while data := os.read(0, CHUNK):
            sender.send(message(Kind.INPUT, data))
    sender.send(message(Kind.INPUT))


@contextmanager
def _raw(on_resize: Callable[[], None]) -> Iterator[None]:
    """Every key goes to the command, Ctrl-C included."""
    before = termios.tcgetattr(0)
    signal.signal(signal.SIGWINCH, lambda *_: on_resize())
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    tty.setraw(0, termios.TCSADRAIN)  # which keeps what was typed ahead
    try:
        yield
    finally:
        with suppress(termios.error):  # its window has been closed
            termios.tcsetattr(0, termios.TCSADRAIN, before)
