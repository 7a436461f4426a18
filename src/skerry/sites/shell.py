"""Scripts sent to a long-lived `sh`.

Opening an ssh session or a Kubernetes exec costs 20 to 100 ms, and one more command on an open
shell 1 ms. Scripts travel on standard input, so they pass through no login shell's quoting and
show on no command line.
"""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from shlex import quote

from skerry.model.errors import SkerryError
from skerry.sites.channel import Channel

MAX_COMPLAINT = 64 * 1024

# Standard output comes between the first two marks; the status and standard error before the third.
_FRAME = """{{ printf %s {mark}
said=$( (eval {script}) 2>&1 >&3 3>&- {input}); status=$?
{drain}
printf '%s %s %s%s' {mark} "$status" "$said" {mark}; }} 3>&1
"""


class ScriptError(SkerryError):
    """The site answered, and the script failed. The message is its standard error."""


def printing(data: bytes) -> str:
    """A command that prints these bytes. Any shell's quoting leaves it as it is."""
    escaped = re.sub(rb"[^\w/. ]", lambda found: b"\\%03o" % ord(found[0]), data)
    return f'printf "{escaped.decode()}"'


class Shell:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unread = b""
        self._in_step = True

    def is_reusable(self) -> bool:
        return self._in_step and self._channel.is_open()

    def close(self) -> None:
        self._channel.close()

    def call(self, script: str, feed: Iterable[bytes] | None, patience: float) -> Iterator[bytes]:
        """The script's standard output. A script that is fed must print little until the end."""
        mark = secrets.token_hex(16)
        frame = _FRAME.format(
            mark=mark,
            script=quote(script),
            input="</dev/null" if feed is None else "",
            # What a failed script leaves unread must not be taken for commands.
            drain="" if feed is None else "cat >/dev/null",
        )
        self._in_step = False
        self._channel.send(os.fsencode(frame), patience)
        self._short_reply(mark, patience)  # skips whatever a login script printed
        if feed is not None:  # only now, or `sh` would have read ahead into it
            for chunk in feed:
                self._channel.send(chunk, patience)
            self._channel.end_input()
        yield from self._until(mark.encode(), patience)
        status, _, said = self._short_reply(mark, patience).lstrip().partition(" ")
        self._in_step = feed is None
        if status != "0":
            raise ScriptError(said.strip() or f"a command failed with status {status}")

    def _short_reply(self, mark: str, patience: float) -> str:
        reply = b""
        for chunk in self._until(mark.encode(), patience):
            reply = (reply + chunk)[:MAX_COMPLAINT]
        return reply.decode(errors="replace")

    def _until(self, mark: bytes, patience: float) -> Iterator[bytes]:
        while (at := self._unread.find(mark)) < 0:
            if len(self._unread) > len(mark):
                yield self._unread[: -len(mark)]
                self._unread = self._unread[-len(mark) :]
            self._unread += self._channel.receive(patience)
        before, self._unread = self._unread[:at], self._unread[at + len(mark) :]
        yield before
