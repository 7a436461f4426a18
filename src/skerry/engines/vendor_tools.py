"""A host's accelerators, from what each vendor's own tool prints. No I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

# A display or the driver takes a little of the memory, and a container hides others' processes.
BUSY_MEMORY_SHARE = 0.15

SCRIPT = """\
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/opt/rocm/bin:/opt/hyhal/bin
ask() { key=$1; shift; ! command -v "$1" >/dev/null || "$@" 2>/dev/null | sed "s/^/$key /"; }
csv=--format=csv,noheader,nounits
ask nvidia nvidia-smi --query-gpu=index,uuid,memory.used,memory.total,name $csv
ask computing nvidia-smi --query-compute-apps=gpu_uuid $csv
if command -v hy-smi >/dev/null; then # Hygon's toolkit has a rocm-smi too, for the same devices
    ask hygon hy-smi --showproductname --showmeminfo vram
else
    ask amd rocm-smi --showproductname --showmeminfo vram
fi
ask ascend npu-smi info
"""


@dataclass(frozen=True)
class Device:
    vendor: str
    index: int
    model: str
    is_busy: bool


def parse(said: Mapping[str, Sequence[str]]) -> tuple[Device, ...]:
    """`said` has the script's lines by their first word."""
    found = (
        *_nvidia(said.get("nvidia", ()), said.get("computing", ())),
        *_rocm("amd", said.get("amd", ())),
        *_rocm("hygon", said.get("hygon", ())),
        *_ascend(said.get("ascend", ())),
    )
    # A container that holds one die of an Ascend card shows it twice.
    return tuple({(device.vendor, device.index): device for device in found}.values())


def _nvidia(lines: Sequence[str], computing: Sequence[str]) -> Iterator[Device]:
    for line in lines:
        match [field.strip() for field in line.split(",", 4)]:
            case [index, uuid, used, total, model] if _is_number(index):
                is_busy = uuid in computing or _is_full(used, total)
                yield Device("nvidia", int(index), model.removeprefix("NVIDIA "), is_busy)


def _rocm(vendor: str, lines: Sequence[str]) -> Iterator[Device]:
    """Lines like `GPU[0] : Card Series: AMD Instinct MI300X`. Hygon's begin with `HCU`."""
    facts: dict[int, dict[str, str]] = {}
    for line in lines:
        if fact := re.match(r"[A-Z]{3}\[([0-9]{1,4})\]\s*:([^:(]*)[^:]*:(.*)", line):
            facts.setdefault(int(fact[1]), {})[fact[2].strip().lower()] = fact[3].strip()
    for index, own in facts.items():
        used, total = own.get("vram total used memory", ""), own.get("vram total memory", "")
        model = own.get("card series", "").removeprefix("N/A") or own.get("gfx version", "")
        yield Device(vendor, index, model, _is_full(used, total))


def _ascend(lines: Sequence[str]) -> Iterator[Device]:
    """A table with two rows for each chip, and then one of processes:

    | 0     910B3   | OK           | 97.5   41          0    / 0     |   card, name | health
    | 0     [ID]    | 0000:C1:00.0 | 0      0    / 0    3379 / 65536 |   chip | bus | ... memory
    | 0     0       | 4242         | python             | 30512      |   card, chip | process
    """
    rows = [[cell.split() for cell in line.strip("|").split("|")] for line in lines]
    rows = [row for row in rows if len(row) >= 3 and row[0] and _is_number(row[0][0])]
    computing = [row[0] for row in rows if len(row) > 3]
    for above, row in pairwise(rows):
        match above, row:
            case [[card, name], [health], _], [[chip, *physical], [bus], figures] if ":" in bus:
                used, _, total = " ".join(figures).rpartition("/")
                is_full = _is_full("".join(used.split()[-1:]), total.strip())
                is_busy = is_full or [card, chip] in computing or health not in ("OK", "Warning")
                index = next(filter(_is_number, [*physical, card]))
                yield Device("ascend", int(index), f"Ascend{name.removeprefix('Ascend')}", is_busy)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,18}", text))


def _is_full(used: str, total: str) -> bool:
    return _is_number(used) and _is_number(total) and int(used) > BUSY_MEMORY_SHARE * int(total)
