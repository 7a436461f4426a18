"""What a folder at a site holds, by `find` alone, and the checksum of that: its seal."""

import os
import re
from collections.abc import Iterable, Iterator
from shlex import quote
from typing import Literal

from skerry.artifacts.manifest import FILE, FOLDER, LINK, PROGRAM, Entry
from skerry.artifacts.sharing import shared_check
from skerry.sites.site import LONG_PATIENCE, Site

# "edits" sees what changes a file's time or size; "writes" also one that puts the time back.
# "targets" is "edits" for data that is someone else's, whose links may lead anywhere.
Watch = Literal["edits", "writes", "targets"]

SEAL = "LC_ALL=C sort | (md5sum 2>/dev/null || cksum)"
# The bytes of a listing's files, and its number of entries.
TOTALS = (
    """LC_ALL=C awk '/^\\/\\// { n++ } /^\\/\\/-/ { s += $2 } END { printf "%.0f %d", s, n }'"""
)

# A record starts with two slashes, which no path has, so a name may hold a newline.
_RECORD = re.compile(rb"(\S+) (\d+) (.*?) \./(.+)", re.DOTALL)


def command(folder: str, watch: Watch) -> str:
    """Prints a record for each entry. A folder's has no times, which change with any file in it."""
    follow = "-L" if watch == "targets" else ""
    times = ("%T@ %C@", "%y %z", "%Fm %Fc") if watch == "writes" else ("%T@", "%y", "%Fm")
    find = f"find {follow} . -mindepth 1 -type d"
    stat = f"-exec stat {follow}"
    files = "! -type l" if follow else ""  # what is still a link leads nowhere

    def by_stat(option: str, name: str, record: str) -> str:
        folders = f"{stat} {option} '//d 0 - {name}' {{}} +"
        return f"TZ=UTC0 {find} {folders} -o {files} {stat} {option} '//{record} {name}' {{}} +"

    return (
        f"(cd {quote(folder)} || exit\n"
        "if find . -maxdepth 0 -printf '' 2>/dev/null; then\n"
        f"  {find} -printf '//d 0 - %p\\n' -o {files} -printf '//%M %s {times[0]} %p\\n'\n"
        f"elif stat -c %n . >/dev/null 2>&1; then {by_stat('-c', '%n', f'%A %s {times[1]}')}\n"
        f"else {by_stat('-f', '%N', f'%Sp %z {times[2]}')}; fi)"
    )


def seal_of(site: Site, folder: str, watch: Watch) -> str:
    return site.run(f"{command(folder, watch)} 2>&1 | {SEAL}", LONG_PATIENCE).strip()


def has_files(folder: str, count: int) -> str:
    """A shell condition. Two slashes mark a path's first line, as a name may hold a newline."""
    found = f"$(cd {quote(folder)} && find -L .//. -type f | grep -c //)"
    return f'[ "{found}" -ge {count} ]'


def holds(site: Site, condition: str) -> bool:
    """A shell condition that lists a folder."""
    script = f"if {condition}; then echo yes; fi"
    return shared_check((site, script), lambda: site.run(script, LONG_PATIENCE) == "yes\n")


def records(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b"\n"
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n//")
        yield from filter(None, whole)
    if rest != b"\n":
        yield rest[:-1]


def entry_of(record: bytes) -> Entry | None:
    """A file's content is its times. None for a pipe, a socket or a device."""
    if not (match := _RECORD.fullmatch(record)):
        return None
    mode, size, times, path = match.groups()
    if mode.startswith(b"-"):
        kind = PROGRAM if mode[3:4] in b"xs" else FILE
        return Entry(os.fsdecode(path), kind, int(size), times.decode("latin-1"))
    kind = {b"d": FOLDER, b"l": LINK}.get(mode[:1], "")
    return Entry(os.fsdecode(path), kind) if kind else None


def entries(site: Site, folder: str, watch: Watch, is_live: bool = False) -> Iterator[Entry]:
    """In a folder that is live, a file may go while it is listed."""
    script = command(folder, watch) + "; true" * is_live
    return filter(None, map(entry_of, records(site.stream(script))))


def shape(entry: Entry) -> str:
    """All that a listing can say of whether two entries are the same."""
    return f"{FILE if entry.is_file else entry.kind}{entry.size} {entry.path}"


def path_of(record: bytes) -> str:
    return os.fsdecode(record.partition(b" ./")[2])
