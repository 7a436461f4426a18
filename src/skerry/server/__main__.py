"""`python -m skerry.server`: the personal server, which clients start when they need it."""

import fcntl
import os
import socket
import sys

from skerry.home import Home
from skerry.model.errors import SkerryError

ALREADY_RUNS = 3


def main() -> None:
    os.umask(0o077)
    home = Home()
    home.create()
    folder = home.runtime_folder()
    try:  # a locked folder is also left alone by systemd's cleaner of /tmp
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit(ALREADY_RUNS)
    (folder / "socket").unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(folder / "socket"))
    listener.listen(1024)

    # Only now: a server that lost the race has loaded nothing, and clients can already connect.
    from skerry.server.personal import serve

    serve(home, listener)


if __name__ == "__main__":
    try:
        main()
    except SkerryError as error:
        sys.exit(str(error))
