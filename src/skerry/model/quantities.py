"""Amounts as Kubernetes spells them."""

import re
from fractions import Fraction

_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:[eE]([+-]?\d{1,2})|([numkMGTPE]|[KMGTPE]i))?",
    re.ASCII,
)
_SCALES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}


def quantity(value: object) -> Fraction:
    """`500m`, `2`, `1.5Gi` or `1e3`."""
    if not (match := _QUANTITY.fullmatch(str(value).strip())):
        raise ValueError(f"{value!r} is not a quantity; write it like 500m, 2 or 16Gi")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (_SCALES[suffix] if suffix else Fraction(10) ** int(exponent or 0))
