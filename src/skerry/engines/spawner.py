"""A small process that starts wrappers on this machine, and tells at once when one has ended.

Each wrapper is made a subreaper, so that no child can get away from it. That takes a call between
fork and exec, which is slow and unsafe in a large process with threads. This file is run as a
script too, so it imports nothing of Skerry.
"""

import json
import os
import sys

PR_SET_CHILD_SUBREAPER = 36


def serve() -> None:
    """Each line of input is a command and an environment; each line of output answers one."""
    import ctypes
    import signal

    news = int(sys.argv[1])
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.set_inheritable(news, False)

    def reap(*_: object) -> None:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            pass
        os.write(news, b".")

    signal.signal(signal.SIGCHLD, reap)
    # A job must not inherit what Python, or the client that started the server, ignores.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    for line in sys.stdin:
        command, environment = json.loads(line)
        if os.fork() == 0:
            try:
                os.setsid()
                if prctl:
                    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
                for standard in (0, 1, 2):
                    os.dup2(nowhere, standard)
                os.execve(command[0], command, environment)
            finally:
                os._exit(127)
        os.write(1, b"\n")


if __name__ == "__main__":
    serve()
