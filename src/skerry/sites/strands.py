"""One stream over two ssh sessions, which take its blocks in turn.

OpenSSH keeps at most 2 MiB of a session in flight: 37 MB/s when a round trip takes 50 ms. A third
session would gain little, as Linux gives their one TCP connection 4 MiB. Wherever either is cut,
what has passed is a start of the stream.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from shlex import quote

from skerry.sites.shell import MARK_SIZE, Shell

BLOCK = 512 * 1024

# After a minute it frees whichever end still waits for the other to open the pipe.
_MAKE_PIPE = """\
dd count=0 iflag=fullblock 2>/dev/null && folder=$(mktemp -d) && mkfifo "$folder/pipe" || exit
(sleep 60; exec 5<>"$folder/pipe"; rm -rf "$folder") >/dev/null 2>&1 &
printf %s "$folder"
"""
_COPY = f"dd bs={BLOCK}"  # busybox's `cat` keeps a pipe locked while it waits for more
# Copies one block to descriptor 6, and says whether that was a full one.
_TURN = f"""\
turn() {{
    said=$(LC_ALL=C dd bs={BLOCK} count=1 iflag=fullblock 2>&1 >&6) || exit 1
    case $said in "1+0 "*) ;; *) return 1 ;; esac
}}
"""
_MERGE = """\
(rm -r {folder}; while turn && turn <&5; do :; done) 5<{folder}/pipe 6>&1 | (\n{script}\n)
"""
# `Shell` holds back what could be the start of its mark, so filler pushes each block out.
_SPLIT = """\
push() {{ turn && printf '%{filler}s' '' >&6; }}
split() (rm -r {folder}; while push 6>&8 && push 6>&5; do :; done)
{{ failures=$(exec 7>&1; {{ (\n{script}\n) 7>&- 8>&- || echo $? >&7; }} |
    split 5>{folder}/pipe || echo 1 >&7); }} 8>&1
set -- $failures 0; exit "$1"
"""


class SecondStrand:
    """A shell that carries every other block, by a named pipe to or from the script's own."""

    def __init__(self, shell: Shell, patience: float) -> None:
        """Raises `ScriptError` at a site that lacks the tools."""
        self._shell, self._patience = shell, patience
        self._folder = quote(os.fsdecode(shell.ask(_MAKE_PIPE, patience)))

    def merging(self, script: str) -> str:
        """The script, for input that `deal` divides."""
        self._shell.begin(f"{_COPY} >{self._folder}/pipe", True, self._patience)
        return _TURN + _MERGE.format(folder=self._folder, script=script)

    def deal(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Sends its own share, and yields the other."""
        for number, block in enumerate(_blocks(chunks)):
            if number % 2:
                self._shell.channel.send(block, self._patience)
            else:
                yield block
        self._shell.channel.end_input()

    def splitting(self, script: str) -> str:
        """The script, with output that `gather` puts together."""
        self._shell.begin(f"{_COPY} <{self._folder}/pipe", False, self._patience)
        return _TURN + _SPLIT.format(folder=self._folder, script=script, filler=MARK_SIZE)

    def gather(self, first: Iterable[bytes]) -> Iterator[bytes]:
        strands = (_blocks(one, MARK_SIZE) for one in (first, self._shell.reply(self._patience)))
        yield from filter(None, chain.from_iterable(zip_longest(*strands)))


def _blocks(chunks: Iterable[bytes], filler: int = 0) -> Iterator[bytes]:
    """Each comes as soon as it is whole, with no wait for the filler that follows it."""
    pending, start = bytearray(), 0
    for chunk in chunks:
        pending += chunk
        while len(pending) >= start + BLOCK:
            yield bytes(memoryview(pending)[start : start + BLOCK])
            del pending[: start + BLOCK]
            start = filler
    yield bytes(pending[start:])
