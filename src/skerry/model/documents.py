"""From a file's text to models, with every fault on its line."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from skerry.model.errors import InvalidError
from skerry.model.fields import Settings, did_you_mean, plain_key
from skerry.model.yaml_text import Document, Mapping, Sequence, read_documents

Model = TypeVar("Model", bound=Settings)
MAX_FAULTS_SHOWN = 10

_EXPECTED = {
    "string_type": "expected text; a value that starts with {{ or [ must be in quotes",
    "string_unicode": "is not valid Unicode text",
    "dict_type": "expected a mapping of key: value",
    "model_type": "expected a mapping of key: value",
    "list_type": "expected a list",
    "tuple_type": "expected a list",
    "int_type": "expected a whole number",
    "int_parsing": "expected a whole number, not {input!r}",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false, not {input!r}",
    "float_type": "expected a number",
    "float_parsing": "expected a number, not {input!r}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:,.0f}",
    "string_too_short": "is empty",
    "too_short": "is empty",
    "too_long": "has more than {max_length} entries",
    "string_too_long": "is longer than {max_length} characters",
    "value_error": "{error}",
}


def parse_file(
    model: type[Model],
    text: str,
    filename: str,
    amend: Callable[[Mapping], None] = lambda mapping: None,
) -> list[tuple[Model, Mapping]]:
    """Each document's model, and its mapping for the lines. `amend` runs before validation."""
    noun = model.__name__.lower()
    documents = read_documents(text, filename)
    if not documents:
        raise InvalidError(f"{filename}: there is no {noun} in this file")
    parsed, faults = [], []
    for document in documents:
        if not isinstance(document.value, Mapping):
            faults.append((document.line, f"a {noun} is a mapping, with lines of key: value"))
            continue
        amend(document.value)
        try:
            parsed.append((model.model_validate(document.value), document.value))
        except ValidationError as error:
            faults += [_located(fault, document) for fault in _relevant(error.errors())]
    if faults:
        shown = sorted(set(faults))[:MAX_FAULTS_SHOWN]
        raise InvalidError("\n".join(f"{filename}:{line}: {fault}" for line, fault in shown))
    return parsed


def describe_faults(faults: Iterable[ErrorDetails]) -> str:
    """For values that come from no file, such as an API request."""
    described = [_described(fault, list(map(str, fault["loc"]))) for fault in faults]
    return "\n".join(described[:MAX_FAULTS_SHOWN])


def _relevant(faults: list[ErrorDetails]) -> list[ErrorDetails]:
    """A sweep is a mapping or a list: drop the complaint that it is not the other one."""
    inner = {fault["loc"][0] for fault in faults if len(fault["loc"]) > 2}
    return [
        fault
        for fault in faults
        if not (fault["loc"][:1] == ("sweep",) and len(fault["loc"]) == 2 and "sweep" in inner)
    ]


def _located(fault: ErrorDetails, document: Document) -> tuple[int, str]:
    value, line, path = document.value, document.line, []
    for step in fault["loc"]:
        if found := _child(value, step):
            value, line = found
            path.append(str(step))
    if fault["type"] == "at_key" and (found := _child(value, fault["ctx"]["key"])):
        line = found[1]
    return line, _described(fault, path)


def _child(value: Any, step: str | int) -> tuple[Any, int] | None:
    if isinstance(value, Sequence) and isinstance(step, int):
        return value[step], value.lines[step]
    if isinstance(value, Mapping):
        key = step if step in value else next((k for k in value if plain_key(k) == step), None)
        if isinstance(key, str):
            return value[key], value.lines.get(key, value.line)
    return None


def _described(fault: ErrorDetails, path: list[str]) -> str:
    context = fault.get("ctx", {})
    if fault["type"] == "missing":
        path = path[:-1] if path[-1:] == [fault["loc"][-1]] else path
        problem = f"{str(fault['loc'][-1])!r} is required"
    elif fault["type"] == "literal_error":
        choices = context["expected"].replace("'", "").replace(" or ", ", ")
        hint = did_you_mean(str(fault["input"]), choices.split(", "))
        problem = f"{fault['input']!r} is not one of {choices}{hint}"
    elif fault["type"] in _EXPECTED:
        problem = _EXPECTED[fault["type"]].format(input=fault.get("input"), **context)
    else:
        problem = fault["msg"]
    return f"{'.'.join(path)}: {problem}" if path else problem
