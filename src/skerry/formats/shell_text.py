"""Enough of the shell's quoting rules to put a variable where a script had a path."""

import re
from collections.abc import Iterator
from enum import Enum, auto


class Quoting(Enum):
    NONE = auto()
    DOUBLE = auto()  # or a here-document that expands variables
    SINGLE = auto()
    ESCAPES = auto()  # $'...'
    VERBATIM = auto()  # a here-document that expands nothing
    COMMENT = auto()
    MARK = auto()  # the quotation mark itself


_HERE_DOCUMENT = re.compile(r"<<(-?)[ \t]*(['\"\\]?)([A-Za-z_][\w-]*)['\"]?")
_BEFORE_A_PATH = re.compile(r"(^|[\s=:,(\[{<>|;&'\"`@]|:-)\Z")
_EXPANSIONS = {
    Quoting.NONE: '"{}"',
    Quoting.DOUBLE: "{}",
    Quoting.SINGLE: "'\"{}\"'",
    Quoting.ESCAPES: "'\"{}\"$'",
}


class Script:
    """A script's text, and how each of its characters is quoted."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.quoting = _Scanner(text).scan()

    def without_comments(self) -> str:
        """Comments become spaces, so positions stay as they are."""
        pairs = zip(self.text, self.quoting, strict=True)
        return "".join(" " if quoting is Quoting.COMMENT else char for char, quoting in pairs)

    def paths(self, pattern: str) -> Iterator[re.Match[str]]:
        """Where a whole path begins with the pattern: `/data/x`, but not `$A/data` or `/data2`."""
        for match in re.finditer(rf"(?:{pattern})(?![\w.$-])", self.text):
            start = match.start()
            if self.quoting[start] is Quoting.COMMENT:
                continue
            if start and self.quoting[start - 1] is Quoting.MARK:
                if self.quoting[start] is Quoting.NONE:
                    continue  # "$A"/data
                start -= 1 + (self.quoting[start] is Quoting.ESCAPES)
            if _BEFORE_A_PATH.search(self.text[max(start - 2, 0) : start]):
                yield match

    def expansion_at(self, position: int, words: str) -> str | None:
        """`words`, such as `${A}/b`, written so that they expand here; None where nothing does."""
        form = _EXPANSIONS.get(self.quoting[position])
        return form and form.format(words)


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._found: list[Quoting] = []
        self._open: list[str] = []  # the quotes and brackets around this place
        self._awaited: list[re.Match[str]] = []  # here-documents that begin after this line

    def scan(self) -> list[Quoting]:
        while (at := len(self._found)) < len(self._text):
            innermost = self._open[-1] if self._open else ""
            if innermost in ("'", "$'"):
                self._in_single_quotes(at, Quoting.SINGLE if innermost == "'" else Quoting.ESCAPES)
            elif innermost == '"':
                self._in_double_quotes(at)
            else:
                self._in_code(at, innermost)
        return self._found[: len(self._text)]

    def _take(self, length: int, quoting: Quoting) -> None:
        self._found += [quoting] * length

    def _enter(self, opener: str, quoting: Quoting) -> None:
        self._open.append(opener)
        self._take(len(opener), quoting)

    def _leave(self, quoting: Quoting) -> None:
        self._open.pop()
        self._take(1, quoting)

    def _in_single_quotes(self, at: int, quoting: Quoting) -> None:
        if self._text[at] == "'":
            self._leave(Quoting.MARK)
        else:
            self._take(2 if quoting is Quoting.ESCAPES and self._text[at] == "\\" else 1, quoting)

    def _in_double_quotes(self, at: int) -> None:
        if self._text[at] == '"':
            self._leave(Quoting.MARK)
        elif self._text.startswith("$(", at):
            self._enter("$(", Quoting.DOUBLE)
        else:
            self._take(2 if self._text[at] == "\\" else 1, Quoting.DOUBLE)

    def _in_code(self, at: int, innermost: str) -> None:
        text, char = self._text, self._text[at]
        if char in "'\"" or text.startswith("$'", at):
            self._enter("$'" if char == "$" else char, Quoting.MARK)
        elif char == "(":
            self._enter(char, Quoting.NONE)
        elif char == ")" and innermost:
            self._leave(Quoting.NONE)
        elif char == "#" and (at == 0 or text[at - 1] in " \t\n;"):
            self._take(self._line_end(at) - at, Quoting.COMMENT)
        elif text.startswith("<<<", at):
            self._take(3, Quoting.NONE)
        elif self._open[-2:] != ["(", "("] and (here := _HERE_DOCUMENT.match(text, at)):
            self._awaited.append(here)
            self._take(len(here[0]), Quoting.NONE)
        else:
            self._take(2 if char == "\\" else 1, Quoting.NONE)
            if char == "\n":
                for here in self._awaited:
                    self._here_document(here)
                self._awaited.clear()

    def _here_document(self, opening: re.Match[str]) -> None:
        strips_tabs, quote, delimiter = opening.groups()
        while (at := len(self._found)) < len(self._text):
            line = self._text[at : self._line_end(at)]
            self._take(len(line) + 1, Quoting.VERBATIM if quote else Quoting.DOUBLE)
            if (line.lstrip("\t") if strips_tabs else line) == delimiter:
                return

    def _line_end(self, at: int) -> int:
        end = self._text.find("\n", at)
        return len(self._text) if end < 0 else end
