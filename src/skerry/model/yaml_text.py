"""YAML as it was typed: every scalar stays text, and every key remembers its line.

`LR: 1e-4`, `PYTHON: 3.10` and `COUNTRY: NO` must reach a job unchanged, so types are left to the
models. Building from the parser's events also stops a hostile file before it has been expanded.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_VALUES
from skerry.model.units import format_size

# As copied from a web page: in a line's indentation, or after its key.
_NO_BREAK_SPACE = re.compile(r"^ *(?:[\w-]+:|-)?\xa0", re.MULTILINE)


class Null(str):
    """A bare `null`, `~` or nothing: absent as a setting, but text as a variable's value."""


class Plain(str):
    """Written without quotes, so a Kubernetes manifest may mean a number or a boolean by it."""


class Mapping(dict[str, Any]):
    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}


class Sequence(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []


@dataclass(frozen=True)
class Document:
    value: Any
    line: int

    def line_of(self, path: Iterable[str | int]) -> int:
        """That of the value at this path, or of the nearest one above it."""
        value, line = self.value, self.line
        for step in path:
            if isinstance(value, Sequence) or (isinstance(value, Mapping) and step in value):
                value, line = value[step], value.lines[step]  # type: ignore[index]
        return line


def read_documents(text: str, filename: str) -> list[Document]:
    """The file's documents, without the empty ones."""
    if len(text) > MAX_FILE_BYTES:
        raise InvalidError(f"{filename}: larger than the limit of {format_size(MAX_FILE_BYTES)}")
    if pasted := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, pasted.end()) + 1
        problem = "this line has a no-break space where YAML needs a plain one; type it again"
        raise InvalidError(f"{filename}:{line}: {problem}")
    try:
        return list(_Builder(YAML(typ="safe", pure=True).parse(text), filename).documents())
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        raise InvalidError(f"{filename}:{line}: {_explained(error, text)}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = f"the control character U+{error.character:04X} is not allowed"
        raise InvalidError(f"{filename}:{line}: {problem}; is this file UTF-8 text?") from None
    except (AssertionError, ValueError, OverflowError) as error:  # `%YAML 1.3`, `"\UFFFFFFFF"`
        raise InvalidError(f"{filename}: not valid YAML: {error}") from None


def _explained(error: MarkedYAMLError, text: str) -> str:
    problem = str(error.problem)
    if "'`'" in problem:
        return "remove the ``` lines around the file, or put a value that starts with ` in quotes"
    if text.lstrip().startswith("//"):
        return "a comment starts with # in YAML, and JSON has none; remove the // line at the top"
    if "'\\t'" in problem:
        return "YAML is indented with spaces, and this line has a tab"
    if "mapping values are not allowed" in problem:
        return "unexpected ': '; check the indentation, or put a value that has ': ' in quotes"
    if error.context and error.context_mark:
        return (
            f"not valid YAML: {problem} ({error.context} from line {error.context_mark.line + 1})"
        )
    return f"not valid YAML: {problem}"


class _Builder:
    def __init__(self, stream: Iterator[Any], filename: str) -> None:
        self._stream = stream
        self._filename = filename
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._weight = 0  # values so far, with aliases expanded; a long text weighs as many

    def documents(self) -> Iterator[Document]:
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                first = next(self._stream)
                if not isinstance(value := self._value(first, depth=0), Null):
                    yield Document(value, _line(first))

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise self._refusal(event, f"nested more than {MAX_NESTING} levels deep")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(event, f"*{event.anchor} has no &{event.anchor} before it")
            value, weight = self._anchors[event.anchor]
            self._weigh(event, weight)
            return value
        if event.ctag and not str(event.tag).startswith("tag:yaml.org"):
            raise self._refusal(event, "a value that starts with ! must be in quotes")
        before = self._weight
        if isinstance(event, events.MappingStartEvent):
            value = self._mapping(event, depth)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._sequence(depth)
        else:
            is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            is_text = event.style or event.tag == "tag:yaml.org,2002:str"
            value = (Null if is_null else str if is_text else Plain)(self._text(event))
        self._weigh(event, 1 + len(value) // 64)
        if event.anchor:
            self._anchors[event.anchor] = value, self._weight - before
        return value

    def _text(self, event: Any) -> str:
        """JSON writes an emoji as two escapes, which the parser leaves as two halves."""
        try:
            return str(event.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self._refusal(event, "it holds text that is not valid Unicode") from None

    def _mapping(self, start: Any, depth: int) -> Mapping:
        mapping = Mapping(_line(start))
        while not isinstance(event := next(self._stream), events.MappingEndEvent):
            key = self._value(event, depth + 1)
            if not isinstance(key, str):
                raise self._refusal(event, "a value that starts with { or [ must be in quotes")
            if key in mapping:
                raise self._refusal(event, f"{key!r} was already set on line {mapping.lines[key]}")
            mapping[str(key)] = self._value(next(self._stream), depth + 1)
            mapping.lines[key] = _line(event)
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, Mapping):
                raise self._refusal(start, "<< merges mappings only")
            for key in (key for key in other if key not in mapping):
                mapping[key], mapping.lines[key] = other[key], other.lines[key]
        return mapping

    def _sequence(self, depth: int) -> Sequence:
        sequence = Sequence()
        while not isinstance(event := next(self._stream), events.SequenceEndEvent):
            sequence.append(self._value(event, depth + 1))
            sequence.lines.append(_line(event))
        return sequence

    def _weigh(self, event: Any, weight: int) -> None:
        self._weight += weight
        if self._weight > MAX_VALUES:
            raise self._refusal(event, f"more than {MAX_VALUES:,} values, with aliases expanded")

    def _refusal(self, event: Any, problem: str) -> InvalidError:
        return InvalidError(f"{self._filename}:{_line(event)}: {problem}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
