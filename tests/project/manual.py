"""A reader of the manual, who saves each file of a page and types each of its commands.

A `sh` block holds commands, and a `console` block commands after `$ ` with what they print. A
`yaml` or `ini` block whose first line is `# NAME` is a file.
"""

import os
import re
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.driver import PROJECT

PAGES = {page.stem: page for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]}
_COMMAND = re.compile(r"^.*<<'(\w+)'\n(?s:.*?)^\1$|^(?:.*\\\n)*.+$", re.MULTILINE)


class Step(NamedTuple):
    text: str
    is_python: bool = False
    shown: str | None = None  # what it prints, where the page says


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page):
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def steps(page):
    for kind, text in blocks(page):
        if kind == "python":
            yield Step(text, is_python=True)
        elif kind == "sh":
            yield from (Step(match[0]) for match in _COMMAND.finditer(text))
        elif kind == "console":
            for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = part.partition("\n")
                yield Step(command, shown=shown)


class Reader:
    """Follows one page from top to bottom, in the folder and with the variables of a `skerry`.

    `stand_ins` replace the page's made-up hosts and paths. Commands that start with one of
    `without` need what no test has. `given` is Python for the names that a page leaves to readers.
    """

    def __init__(self, skerry, name, stand_ins=None, without=(), given=""):
        self.skerry, self.page, self.env = skerry, PAGES[name], dict(skerry.env)
        self._stand_ins, self._given = stand_ins or {}, given
        self.left = deque(step for step in steps(self.page) if not step.text.startswith(without))
        self._started = []
        for kind, text in blocks(self.page):
            if kind in ("yaml", "ini") and (heading := re.match(r"# (\S+\.\w+)\n", text)):
                skerry.write(heading[1], self._real(text))

    def block(self, holding):
        """The first block with this text in it."""
        return self._real(next(text for _, text in blocks(self.page) if holding in text))

    def follow(self, until=None):
        """To the end, or up to the step with this text in it."""
        while self.left and not (until and until in self.left[0].text):
            self.take()
        assert self.left or not until, f"{self.page.name} has no step with {until!r}"

    def take(self, code=0, varying="$^"):
        """The next step, and what it printed. The page may differ in what matches `varying`."""
        step = self.left.popleft()
        process = self._spawn(step, subprocess.PIPE)
        printed, said = process.communicate(timeout=200)
        assert process.returncode == code, f"{step.text}\n{printed}{said}"
        if step.text.startswith("export "):
            self.env |= dict(word.split("=", 1) for word in self._real(step.text).split()[1:])
        if step.shown is not None:
            texts = (re.sub(varying, "", one) for one in (step.shown, printed, said + printed))
            shown, *real = (re.sub(" +", " ", text) for text in texts)
            assert shown in real, f"{step.text}\n{said}{printed}"
        return printed

    def start(self):
        """The next step, which runs until the test ends."""
        step = self.left.popleft()
        with (self.skerry.folder / "background.log").open("a") as log:
            return self._spawn(step._replace(text=step.text.rstrip("& ")), log)

    def close(self):
        for process in self._started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _spawn(self, step, output):
        text = self._real(step.text)
        assert "example.org" not in text, f"{self.page.name} needs a stand-in for a host: {text}"
        shell = ["bash", "-e", "-o", "pipefail", "-c", text]
        process = subprocess.Popen(
            [sys.executable, "-c", f"{self._given}\n{text}"] if step.is_python else shell,
            cwd=self.skerry.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def _real(self, text):
        for made_up, real in self._stand_ins.items():
            text = text.replace(made_up, str(real))
        return text
