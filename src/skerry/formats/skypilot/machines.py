"""The accelerators of common cloud machines, for tasks that name only an `instance_type`."""

import re

_AWS_MODELS = {
    "g4dn": "T4",
    "g5": "A10G",
    "g6": "L4",
    "g6e": "L40S",
    "p3": "V100",
    "p3dn": "V100-32GB",
    "p4d": "A100",
    "p4de": "A100-80GB",
    "p5": "H100",
    "p5e": "H200",
    "p5en": "H200",
}
# By the family's first letter and the size. Every other size has one device.
_AWS_COUNTS = {
    "g": {"12xlarge": 4, "24xlarge": 4, "48xlarge": 8, "metal": 8},
    "p": {"8xlarge": 4, "16xlarge": 8, "24xlarge": 8, "48xlarge": 8},
}
_GOOGLE_MODELS = {
    "a2-highgpu": "A100",
    "a2-megagpu": "A100",
    "a2-ultragpu": "A100-80GB",
    "a3-highgpu": "H100",
    "a3-megagpu": "H100",
    "a3-ultragpu": "H200",
}


def accelerators_of(machine: str) -> str | None:
    family, _, size = machine.lower().partition(".")
    if family in _AWS_MODELS and size:
        return f"{_AWS_MODELS[family]}:{_AWS_COUNTS[family[0]].get(size, 1)}"
    google = re.fullmatch(r"(.+)-([0-9]{1,2})g", machine.lower())
    if google and google[1] in _GOOGLE_MODELS:
        return f"{_GOOGLE_MODELS[google[1]]}:{google[2]}"
    return None


def may_have_accelerators(machine: str) -> bool:
    pattern = r"^(p|g|gr|dl|trn|inf)\d|^a[2-9]x?-|^standard_n|gpu|tpu|^\d+x_|[abhv][12]00"
    return bool(re.search(pattern, machine, re.IGNORECASE))
