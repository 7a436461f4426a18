"""The types that kubectl reads into YAML, for the parts of our files that are Kubernetes' own."""

import re
from typing import Any

from skerry.model.yaml_text import Null, Plain

# kubectl reads YAML 1.1, where `yes` is true and `0644` is octal.
_BOOLEANS = {
    spelling: truth
    for truth, words in ((True, "y yes true on"), (False, "n no false off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[+-]?0[0-7]{1,21}")
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,18}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,21}|0b[01]{1,63})")
_FLOAT = re.compile(r"[+-]?(\.[0-9]{1,99}|[0-9]{1,99}(\.[0-9]{0,99})?)([eE][+-]?[0-9]{1,2})?")


def typed(value: Any) -> Any:
    """What `yaml_text` has read, with the numbers, booleans and nulls that kubectl would see."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    if isinstance(value, Null):
        return None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, Plain):
        return value
    digits = value if value.startswith("_") else value.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits):
        return typed(float(digits))
    return _BOOLEANS.get(value, str(value))
