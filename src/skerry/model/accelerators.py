"""The table of vendors, and how a request such as `A100:4` is matched with real devices."""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Vendor:
    name: str
    kind: str  # also its gres name on Slurm
    models: str  # a pattern that finds this vendor's model names
    visible_devices: str  # the variable that confines a process to some devices
    kubernetes_resources: tuple[str, ...]


# The first vendor of each kind gets the models that no pattern knows.
VENDORS = {
    vendor.name: vendor
    for vendor in (
        Vendor("nvidia", "gpu", "nvidia", "CUDA_VISIBLE_DEVICES", ("nvidia.com/gpu",)),
        Vendor(
            "amd", "gpu", r"amd|radeon|instinct|\bmi\d", "ROCR_VISIBLE_DEVICES", ("amd.com/gpu",)
        ),
        Vendor(
            "ascend",
            "npu",
            r"ascend|^[39]10[a-z]?\d?$",
            "ASCEND_RT_VISIBLE_DEVICES",
            (
                "huawei.com/Ascend910",
                "huawei.com/Ascend310P",
                "huawei.com/Ascend310",
                "huawei.com/npu",
            ),
        ),
        Vendor(
            "cambricon",
            "mlu",
            r"cambricon|mlu\d",
            "MLU_VISIBLE_DEVICES",
            ("cambricon.com/mlu", "cambricon.com/mlu370"),
        ),
        Vendor(
            "hygon",
            "dcu",
            r"hygon|\b[kz]100",
            "HIP_VISIBLE_DEVICES",
            ("hygon.com/dcu", "hygon.com/dcunum"),
        ),
        Vendor("enflame", "gcu", "enflame", "TOPS_VISIBLE_DEVICES", ("enflame.com/gcu",)),
        Vendor("google", "tpu", "tpu", "TPU_VISIBLE_CHIPS", ("google.com/tpu",)),
    )
}
KINDS = tuple(dict.fromkeys(vendor.kind for vendor in VENDORS.values()))
MAX_PER_NODE = 1024

_COUNT = re.compile(r"\d{1,9}", re.ASCII)
_MODEL = re.compile(r"(?=.*[A-Za-z])\w[\w.\- ]{0,63}", re.ASCII)


def vendor_of(model: str, kind: str = "") -> Vendor:
    of_kind = [vendor for vendor in VENDORS.values() if kind in ("", vendor.kind)]
    return next((v for v in of_kind if re.search(v.models, model, re.IGNORECASE)), of_kind[0])


@dataclass(frozen=True, slots=True)
class Accelerators:
    """So many devices of a kind, and of a model unless that is empty."""

    kind: str
    model: str
    count: int

    @classmethod
    def parse(cls, text: str) -> "Accelerators":
        """Read `A100:4`, `gpu:4`, `gpu:a100:4` or `A100`."""
        parts = [part.strip() for part in text.split(":")]
        count = int(parts.pop()) if len(parts) > 1 and _COUNT.fullmatch(parts[-1]) else 1
        kind = parts.pop(0).lower() if parts[0].lower() in KINDS else ""
        if len(parts) > 1 or not all(_MODEL.fullmatch(part) for part in parts):
            raise ValueError(f"{text!r} names no accelerator; write it like A100:4, gpu:1 or npu:8")
        if not 1 <= count <= MAX_PER_NODE:
            raise ValueError(f"{text!r}: the count must be 1 to {MAX_PER_NODE}")
        model = "".join(parts)
        return cls(kind or vendor_of(model).kind, model, count)

    def __str__(self) -> str:
        if self.model and vendor_of(self.model).kind != self.kind:
            return f"{self.kind}:{self.model}:{self.count}"
        return f"{self.model or self.kind}:{self.count}"

    def could_be_of(self, vendor: str) -> bool:
        return VENDORS[vendor].kind == self.kind and (
            not self.model or vendor_of(self.model, self.kind).name == vendor
        )

    def accepts(self, kind: str, model: str) -> bool:
        return kind == self.kind and _names_model(self.model, model)


@lru_cache(maxsize=4096)
def _names_model(wanted: str, actual: str) -> bool:
    """`A100` and `A100-80GB` both name `NVIDIA A100-SXM4-80GB`; `A10` does not."""
    words = _words(actual)
    # Runs of words, because people write `RTX4090` for `GeForce RTX 4090`.
    runs = {"".join(words[i:j]) for i in range(len(words)) for j in range(i + 1, len(words) + 1)}
    # An Ascend name is a family: `Ascend910` covers `Ascend910B3`.
    return all(
        word in runs or (word.startswith("ascend") and any(run.startswith(word) for run in runs))
        for word in _words(wanted)
    )


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())
