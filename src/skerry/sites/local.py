"""This machine as a site. The calls that every job makes are system calls here, not scripts."""

import os
import pwd
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from skerry.sites.channel import READ_SIZE, Channel, ProcessChannel
from skerry.sites.site import Site

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def ordinary_environment() -> dict[str, str]:
    """What a fresh login has, and nothing of the client that happened to start the server."""
    user = pwd.getpwuid(os.getuid())
    return {
        "HOME": user.pw_dir,
        "USER": user.pw_name,
        "LOGNAME": user.pw_name,
        "SHELL": user.pw_shell,
        "LANG": "C.UTF-8",
        "PATH": SYSTEM_PATH,
    }


class LocalSite(Site):
    def connect(self) -> Channel:
        return ProcessChannel(["/bin/sh"], self.environment())

    def environment(self) -> Mapping[str, str]:
        # Skerry's own scripts must find the user's tools, such as sbatch and its configuration.
        tools = {name: os.environ[name] for name in ("PATH", "SLURM_CONF") if name in os.environ}
        return ordinary_environment() | tools

    def terminal_command(self, script: str, tty: bool) -> list[str]:
        return ["/bin/sh", "-c", script]

    def write(self, files: Mapping[str, str], folders: Sequence[str] = ()) -> None:
        for folder in folders:
            try:
                os.mkdir(self._at(folder))
            except FileExistsError:
                pass
            except FileNotFoundError:
                os.makedirs(self._at(folder), exist_ok=True)
        for path, text in files.items():
            final = self._at(path)
            if not os.access(final, os.F_OK):
                draft = f"{final}.draft{id(files)}"
                with open(draft, "wb") as file:
                    file.write(os.fsencode(text))
                os.rename(draft, final)

    def read(self, path: str, offset: int, limit: int) -> bytes:
        try:
            descriptor = os.open(self._at(path), os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return b""
        try:
            return os.pread(descriptor, limit, offset)
        finally:
            os.close(descriptor)

    def sizes(self, paths: Sequence[str]) -> list[int]:
        return [_size(self._at(path)) for path in paths]

    def download(self, path: str, about: int = 0) -> Iterator[bytes]:
        offset = 0
        while chunk := self.read(path, offset, READ_SIZE):
            offset += len(chunk)
            yield chunk

    def read_folder(self, path: str) -> dict[str, list[str]]:
        return {
            name: os.fsdecode(self.read(f"{path}/{name}", 0, READ_SIZE)).split("\n")[:-1]
            for name in self._names(path) or ()
        }

    def has_entries(self, path: str) -> bool | None:
        names = self._names(path)
        return None if names is None else bool(names)

    def remove(self, *paths: str) -> None:
        for path in paths:
            try:
                with suppress(FileNotFoundError):
                    _remove(self._at(path))
            except OSError:
                super().remove(path)

    def _names(self, path: str) -> list[str] | None:
        try:
            return os.listdir(self._at(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _at(self, path: str) -> str:
        return f"{self.root}/{path}"


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except IsADirectoryError:
        shutil.rmtree(path)
