"""A command of Skerry's in a terminal, and the person who sits at it."""

import os
import pty
import select
import subprocess
import termios

from tests.driver import BIN, until


class Window:
    def __init__(self, skerry, *args):
        self._ours, self._theirs = pty.openpty()
        self.resize(30, 100)
        self.modes_at_first, self._unread = self.modes, b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", BIN / "skerry", *args],
            cwd=skerry.folder,
            env=skerry.env | {"TERM": "vt220"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs),
        )

    @property
    def modes(self):
        return termios.tcgetattr(self._theirs)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._ours, (rows, columns))

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def shows(self, text):
        """Whether it has appeared since the last text that did."""
        while select.select([self._ours], [], [], 0)[0]:
            self._unread += os.read(self._ours, 65536)
        _, found, rest = self._unread.partition(text.encode())
        self._unread = rest if found else self._unread
        return bool(found)

    def await_text(self, text):
        until(lambda: self.shows(text), 60, lambda: self._unread)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)
