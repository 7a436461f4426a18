"""The kinds of value that job files and cluster files share."""

import re
from collections.abc import Iterable
from datetime import timedelta
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from skerry.model.accelerators import VENDORS, Accelerators
from skerry.model.limits import MAX_VARIABLE_BYTES
from skerry.model.units import parse_duration, parse_size
from skerry.model.yaml_text import Null

TEN_YEARS = 10 * 365 * 86400
_ENGINE_VARIABLES = {vendor.visible_devices for vendor in VENDORS.values()}
_STORAGE_SETTINGS = {"SKERRY_CACHE", "SKERRY_CACHE_SIZE", "SKERRY_CACHE_MAX_AGE"}


def plain_key(key: str) -> str:
    """`Num-Nodes` is `num_nodes`."""
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def did_you_mean(word: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    close = get_close_matches(word, list(choices), n=1, cutoff=likeness)
    return f"; did you mean {close[0]!r}?" if close else ""


def fault_at(key: str, problem: str) -> PydanticCustomError:
    """An error that a whole model raises, and that belongs on the line of one of its keys."""
    return PydanticCustomError("at_key", "{problem}", {"key": key, "problem": problem})


class Settings(BaseModel):
    """A mapping with fixed keys. One that is left empty counts as left out."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known, fields = {}, cls.__pydantic_fields__
        for typed, value in given.items():
            key = typed if typed in fields else plain_key(str(typed))
            if key not in fields:
                raise fault_at(key, f"unknown key {typed!r}{cls._advice(key)}")
            if key in known:
                raise fault_at(key, f"{key!r} is set twice")
            if value is not None and not isinstance(value, Null):
                known[key] = value
        return known

    @classmethod
    def _advice(cls, key: str) -> str:
        fields = cls.__pydantic_fields__
        return did_you_mean(key, fields) or f"; the keys here are {', '.join(fields)}"


def _text(value: str) -> str:
    if "\0" in value:
        raise ValueError("a NUL character cannot be passed to a program")
    return value


def _number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _variable_value(value: Any) -> Any:
    if isinstance(value, Null) and not value:
        raise ValueError('has no value; give one here or with -e, or write "" for an empty one')
    if isinstance(value, str) and len(value.encode()) > MAX_VARIABLE_BYTES:
        raise ValueError(f"longer than {MAX_VARIABLE_BYTES // 1024} KiB; pass it as an input")
    return _number_as_text(value)


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} is not a variable's name: use letters, digits and _")
    if name.startswith("SKERRY_") and name not in _STORAGE_SETTINGS:
        raise ValueError("names that start with SKERRY_ are Skerry's own")
    if name in _ENGINE_VARIABLES:
        raise ValueError(f"Skerry sets {name}; ask for devices with resources.accelerators")
    return name


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise ValueError(f"{name!r} is not a name: use up to 63 letters, digits, '.', '_' and '-'")
    return name


def _seconds(value: Any) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    seconds = float(value) if isinstance(value, int | float) else parse_duration(str(value))
    if not 0.001 <= seconds <= TEN_YEARS:
        raise ValueError("must be more than zero and under ten years")
    return seconds


def _bytes(value: Any) -> int:
    size = parse_size(str(value))
    if size >= 2**62:
        raise ValueError(f"{value} is larger than any machine; a bare number is GiB")
    return size


def _accelerators(value: Any) -> tuple[Accelerators, ...]:
    if isinstance(value, dict):  # {A100: 4}, or {H100:8, A100:8}, whose values are empty
        value = [f"{key}:{count}" if count else key for key, count in value.items()]
    if not isinstance(value, list | tuple):
        return tuple(Accelerators.parse(part) for part in str(value).split(","))
    return tuple(one for item in value for one in _accelerators(item))


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _without_plus(value: Any) -> Any:
    return value.strip().removesuffix("+") if isinstance(value, str) else value


def _switched(value: Any) -> Any:
    return {"true": {}, "false": None}.get(str(value).lower(), value)


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value


Switch = BeforeValidator(_switched)  # `true` for a mapping with all its defaults
OrPath = BeforeValidator(_path_as_text)
Listed = BeforeValidator(_listed)  # `a, b` for `[a, b]`
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

Text = Annotated[str, AfterValidator(_text)]
Name = Annotated[str, AfterValidator(_name)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
VariableValue = Annotated[Text, BeforeValidator(_variable_value)]
Variables = dict[VariableName, VariableValue]
Labels = dict[Text, Annotated[Text, BeforeValidator(_number_as_text)]]
Cpus = Annotated[
    float,
    Field(ge=0.001, le=100_000),
    BeforeValidator(_without_plus, json_schema_input_type=float | str),
]
Size = Annotated[
    int,
    PlainValidator(_bytes, json_schema_input_type=float | str),
    PlainSerializer(lambda size: f"{size}B"),
]
Duration = Annotated[
    float,
    PlainValidator(_seconds, json_schema_input_type=str),
    PlainSerializer(lambda seconds: f"{seconds:.3f}s"),
]
AcceleratorList = Annotated[
    tuple[Accelerators, ...],
    PlainValidator(_accelerators, json_schema_input_type=str | list[str] | dict[str, int | None]),
    PlainSerializer(lambda listed: [str(one) for one in listed]),
]
