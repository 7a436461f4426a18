"""Jobs as the text of a job file, laid out as a person would write it."""

import re
from collections.abc import Iterable, Mapping
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

# Other keys go in the empty one's place.
_KEY_ORDER = (
    *("kind", "name", "after", "workdir", "image", "num_nodes", "resources", "inputs", "envs"),
    *("secrets", "retries", "priority", "publish", "", "prepare", "setup", "run"),
)


def job_text(jobs: Iterable[Mapping[str, Any]]) -> str:
    yaml = YAML()
    yaml.width = 2**20
    yaml.indent(mapping=2, sequence=4, offset=2)
    ordered = [{key: job[key] for key in sorted(job, key=_place)} for job in jobs]
    text = StringIO()
    yaml.dump_all(map(_styled, ordered), text)
    return text.getvalue()


def _place(key: str) -> int:
    return _KEY_ORDER.index(key if key in _KEY_ORDER else "")


def _styled(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _styled(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_styled, value))
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"0|[1-9][0-9]{0,17}", value):
        return int(value)  # printed without quotes, and read back as the same text
    if not re.sub(r"[\n\t]", "", value).isprintable() or value[:1].isspace():
        return DoubleQuotedScalarString(value)
    return LiteralScalarString(value) if "\n" in value else str(value)
