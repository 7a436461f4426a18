"""Sizes and durations, as people type them and as Skerry prints them."""

import re

GIB = 1024**3

_NUMBER = r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})"
_SIZE = re.compile(rf"{_NUMBER}\s*(b|[kmgtp](?:ib|i|b)?)?\s*\+?", re.IGNORECASE | re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}):([0-5]\d):([0-5]\d)", re.ASCII)
_SPAN = re.compile(rf"{_NUMBER}\s*([a-z]+)\s*", re.ASCII)
_SECONDS_IN = {
    word: seconds
    for seconds, words in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for word in words.split()
}


def parse_size(text: str) -> int:
    """Bytes. A bare number is GiB; `GB` is decimal, while `GiB`, `Gi` and `G` are binary."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 32GiB, 500MB or 1.5TB")
    number, unit = match[1], (match[2] or "gib").lower()
    base = 1000 if len(unit) == 2 and unit.endswith("b") else 1024
    scale: int = base ** "bkmgtp".index(unit[0])
    return int(number) * scale if number.isdigit() else round(float(number) * scale)


def parse_duration(text: str) -> float:
    """Seconds. A bare number is refused: Slurm means minutes by it, and most others seconds."""
    spelled = text.strip().lower()
    if clock := _CLOCK.fullmatch(spelled):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    spans = _SPAN.findall(spelled)
    if not spans or _SPAN.sub("", spelled) or any(unit not in _SECONDS_IN for _, unit in spans):
        raise ValueError(f"{text!r} is not a duration; write it like 90s, 30m, 1h30m or 2d")
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in spans)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.1f}".removesuffix(".0") + f" {unit}"


def format_duration(seconds: float) -> str:
    """The two largest units, such as `3h 20m`."""
    if seconds < 10:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (rest, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def counted(number: float, noun: str) -> str:
    """`1 node`, `2 nodes`."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"
