"""How the client tells of long work. This one says only what a user must not miss."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Observer:
    def notice(self, text: str) -> None:
        """Something that a user would not expect, such as a file that was left at home."""
        print(f"skerry: {text}", file=sys.stderr)

    def remark(self, text: str) -> None:
        """Something worth a line at a terminal."""

    @contextmanager
    def progress(self, what: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Yields a function that is told of each further number of bytes."""
        yield lambda size: None
