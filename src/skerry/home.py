"""Where a personal server keeps its state, and where its clients find it."""

import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path

import skerry
from skerry.model.errors import InvalidError, SkerryError


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        given = path or os.environ.get("SKERRY_HOME") or "~/.skerry"
        self.path = Path(given).expanduser().resolve()
        self.log = self.path / "server.log"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            mode = self.path.stat().st_mode
            if mode & stat.S_ISVTX:
                raise InvalidError(f"SKERRY_HOME needs a folder of its own, not {self.path}")
            if mode & 0o077:
                self._refuse_if_in_other_use()
                self.path.chmod(0o700)
            with suppress(FileExistsError):
                (self.path / "id").symlink_to(os.urandom(8).hex())  # atomic, even on NFS
        except OSError as error:
            raise InvalidError(f"cannot use {self.path} as SKERRY_HOME: {error.strerror}") from None

    def _refuse_if_in_other_use(self) -> None:
        """A home is made private, which would lock a team out of a folder that it shares."""
        if set(os.listdir(self.path)) - {"server.yaml", "lost+found"} and not self.exists:
            raise InvalidError(
                f"SKERRY_HOME must be private, and {self.path} has files that others may need;"
                " give it a folder of its own, or run `chmod 700` on this one"
            )

    @property
    def exists(self) -> bool:
        return (self.path / "id").is_symlink()

    def runtime_folder(self) -> Path:
        """For sockets and locks: homes are often NFS, and a socket's path must be short.

        Not under $TMPDIR or $XDG_RUNTIME_DIR, which differ between one user's shells.
        """
        name = f"{os.readlink(self.path / 'id')}{zlib.crc32(bytes(self.path)):08x}"
        folder = private_folder() / name
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder


def private_folder() -> Path:
    folder = Path(f"/tmp/skerry-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise SkerryError(f"{folder} must be a folder that only you can open; remove it")
    return folder


def installed_version() -> str:
    """The release and the time of its install, since installs from git share one number."""
    return f"{skerry.__version__}+{int(os.stat(skerry.__file__).st_mtime)}"


def is_newer(version: str, than: str) -> bool:
    def numbers(text: str) -> list[int]:
        parts = text.replace("+", ".").split(".")
        return [int(part) if part.isdecimal() and len(part) < 20 else 0 for part in parts]

    return numbers(version) > numbers(than)
