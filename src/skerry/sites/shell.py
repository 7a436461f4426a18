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

MAX_REPLY = 64 * 1024**2
MAX_COMPLAINT = 64 * 1024
MARK_SIZE = 32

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
        self.channel = channel
        self._mark, self._unread = "", b""
        self._in_step, self._was_fed = True, False

    def is_reusable(self) -> bool:
        return self._in_step and not self._was_fed and self.channel.is_open()

    def close(self) -> None:
        self.channel.close()

    def call(self, script: str, feed: Iterable[bytes] | None, patience: float) -> Iterator[bytes]:
        """The script's standard output. A script that is fed must print little until the end."""
        self.begin(script, feed is not None, patience)
        if feed is not None:  # only now, or `sh` would have read ahead into it
            for chunk in feed:
                self.channel.send(chunk, patience)
            self.channel.end_input()
        yield from self.reply(patience)

    def ask(self, script: str, patience: float, feed: Iterable[bytes] | None = None) -> bytes:
        """All of that at once."""
        reply = bytearray()
        for chunk in self.call(script, feed, patience):
            reply += chunk
            if len(reply) > MAX_REPLY:
                raise ScriptError("the site's reply is larger than any honest one")
        return bytes(reply)

    def begin(self, script: str, is_fed: bool, patience: float) -> None:
        self._mark, self._in_step, self._was_fed = secrets.token_hex(MARK_SIZE // 2), False, is_fed
        frame = _FRAME.format(
            mark=self._mark,
            script=quote(script),
            input="" if is_fed else "</dev/null",
            # What a failed script leaves unread must not be taken for commands.
            drain="cat >/dev/null" if is_fed else "",
        )
        self.channel.send(os.fsencode(frame), patience)
        self._short_reply(patience)  # skips whatever a login script printed

    def reply(self, patience: float) -> Iterator[bytes]:
        yield from self._until_mark(patience)
        status, _, said = self._short_reply(patience).lstrip().partition(" ")
        self._in_step = True
        if status != "0":
            raise ScriptError(said.strip() or f"a command failed with status {status}")

    def _short_reply(self, patience: float) -> str:
        reply = b""
        for chunk in self._until_mark(patience):
            reply = (reply + chunk)[:MAX_COMPLAINT]
        return reply.decode(errors="replace")

    def _until_mark(self, patience: float) -> Iterator[bytes]:
        mark = self._mark.encode()
        while (at := self._unread.find(mark)) < 0:
            if len(self._unread) > len(mark):
                yield self._unread[: -len(mark)]
                self._unread = self._unread[-len(mark) :]
            self._unread += self.channel.receive(patience)
        before, self._unread = self._unread[:at], self._unread[at + len(mark) :]
        yield before
