"""A task's `resources`: what the job asks for, its image, its retries and its priority."""

import re
from contextlib import suppress
from math import ceil
from typing import Any

from skerry.formats.skypilot.fields import Field, Outcomes, StoppedError, left_out, stops
from skerry.formats.skypilot.machines import accelerators_of, may_have_accelerators
from skerry.model.units import parse_size

_PLACE = left_out("Skerry picks among your clusters; `placement: {clusters: [NAME]}` narrows them")
_DISKS = left_out("a job uses the disks that its cluster has")
_HOOK = stops("Skerry runs no command at shutdown; put it at the end of `run`, or in a trap there")

_OUTCOMES: Outcomes = {
    **dict.fromkeys(("cloud", "infra", "region", "zone"), _PLACE),
    **dict.fromkeys(("disk_tier", "local_disk"), _DISKS),
    "use_spot": left_out("Skerry rents no machines"),
    "max_hourly_cost": left_out("`placement: {strategy: cheapest}` goes by the clusters' prices"),
    "network_tier": left_out("a job uses the network that its cluster has"),
    "accelerator_args": left_out("the cluster sets up its own devices"),
    "ports": left_out("Skerry opens no firewall; the program listens on its node as before"),
    "labels": left_out("these tag cloud machines, and Skerry makes none"),
    "priority_class": left_out("give `priority` a number from -1000 to 1000"),
    "autostop": lambda field: _autostop(field),
    "hooks": _HOOK,
    "volumes": stops("Skerry attaches no disks; read from `inputs`, and write to $SKERRY_OUTPUT"),
}
_RECOVERY_OUTCOMES: Outcomes = {
    "strategy": left_out("Skerry always starts a job again when its node is lost"),
    "recover_on_exit_codes": left_out("`retries` counts every failure alike"),
}
_SIZES = {"memory": "memory", "disk_size": "disk", "ephemeral_storage": "disk"}
_CARRIED = {
    *_SIZES,
    *("cpus", "accelerators", "instance_type", "image_id"),
    *("job_recovery", "spot_recovery", "priority"),
}
_CHOICES = ("any_of", "ordered")
_NO_ORDER = "the order of preference is not kept: the job goes where it would finish soonest"


def translate_resources(resources: Field) -> dict[str, Any]:
    """The job's keys."""
    shared = resources.settings(_CARRIED | set(_CHOICES), _OUTCOMES)
    choices = [shared.pop(key) for key in _CHOICES if key in shared]
    options = [shared | item.settings(_CARRIED, _OUTCOMES) for c in choices for item in c.items()]
    wishes = [_wishes(option) for option in options or [shared]]
    for choice in choices:
        if choice.path.endswith("ordered"):
            choice.note(_NO_ORDER)
    chosen = _one_for_all(choices[0], wishes) if choices else wishes[0]
    keys = {key: chosen.pop(key) for key in ("image", "retries", "priority") if key in chosen}
    if len(chosen.get("accelerators", ())) == 1:
        [chosen["accelerators"]] = chosen["accelerators"]
    return keys | ({"resources": chosen} if chosen else {})


def _wishes(fields: dict[str, Field]) -> dict[str, Any]:
    wishes: dict[str, Any] = {}
    for key in sorted(fields):  # so that accelerators and cpus come before what depends on them
        with suppress(StoppedError):
            wishes |= _wish(key, fields[key], wishes)
    return wishes


def _wish(key: str, field: Field, earlier: dict[str, Any]) -> dict[str, Any]:
    if key == "image_id":
        return _image(field)
    if key.endswith("_recovery"):
        return _recovery(field)
    if key == "priority":
        field.require_valid(priority=field.text())
        return {key: field.text()}
    wish: dict[str, Any]
    if key == "accelerators":
        wish = {key: listed} if (listed := _accelerators(field)) else {}
    elif key == "instance_type":
        wish = _machine(field, "accelerators" in earlier)
    elif key == "cpus":
        wish = {key: field.text().strip().removesuffix("+")}
    else:
        wish = {_SIZES[key]: _size(field, earlier.get("cpus"))}
    field.require_valid(resources=wish)
    return wish


def _one_for_all(choice: Field, wishes: list[dict[str, Any]]) -> dict[str, Any]:
    """A job has alternatives only for its accelerators. Of the rest it needs the most."""
    chosen: dict[str, Any] = {}
    for key in dict.fromkeys(key for wish in wishes for key in wish):
        values = [wish[key] for wish in wishes if key in wish]
        alike = values == values[:1] * len(wishes)
        if key == "accelerators":
            chosen[key] = list(dict.fromkeys(one for value in values for one in value))
            if len(values) < len(wishes):
                choice.note("the choices without an accelerator are left out")
        elif key == "image" and not alike:
            choice.stop("the choices differ in image; keep one, and set others in `per_cluster`")
        elif alike:
            chosen[key] = values[0]
        else:
            chosen[key] = max(values, key=parse_size if key in _SIZES.values() else float)
            choice.note(f"the choices differ in {key}, so the job asks for the most: {chosen[key]}")
    return chosen


def _size(field: Field, cpus: str | None) -> str:
    """SkyPilot's units are all powers of two, and its `4x` is GiB for each CPU."""
    text = field.text().strip().removesuffix("+")
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)\s*(?:(x)|([kmgtp])(?:b|ib?)?)?", text, re.I)
    if not match:
        return text  # the job's model says what is wrong with it
    number, per_cpu, unit = match.groups()
    if per_cpu and not cpus:
        field.stop(f"{text} is for each CPU, and no `cpus` is given; write a size such as 32GB")
    if per_cpu and cpus:
        number = f"{float(number) * float(cpus):.10g}"
    return f"{number}{(unit or 'g').upper()}iB"


def _accelerators(field: Field) -> list[str]:
    if isinstance(field.value, dict):  # in {H100:8, A100:8} the counts are part of the keys
        entries = field.entries().items()
        typed = [key if count.is_empty else f"{key}:{count.text()}" for key, count in entries]
    elif isinstance(field.value, list):
        typed = [item.text() for item in field.items()]
        if len(typed) > 1:
            field.note(_NO_ORDER)
    else:
        typed = [field.text()]
    return list(dict.fromkeys(filter(None, (_accelerator(field, text) for text in typed))))


def _accelerator(field: Field, text: str) -> str | None:
    if re.search(r"(^|:)\s*[0-9.]+[GMT]B\+?\s*(:|$)", text, re.IGNORECASE):
        field.stop(f"{text!r} goes by memory; name the models, such as [A100:1, H100:1]")
    match = re.fullmatch(r"([^:]+?)\s*(?::\s*([0-9]{1,9}\.?[0-9]*|\.[0-9]+))?", text.strip())
    if not match:
        field.stop(f"{text!r} names no accelerator; write it like A100:4")
    model, count = match[1], float(match[2] or 1)
    if count != ceil(count):
        field.note(f"{text} is rounded up, since Skerry gives whole devices")
    if model.lower().startswith("tpu-"):
        field.note(f"Skerry makes no TPU slice; a cluster must have a device named {model}")
    return f"{model}:{ceil(count)}" if count else None


def _machine(field: Field, accelerators_given: bool) -> dict[str, Any]:
    name = field.text().strip()
    advice = "set `cpus` and `memory` to what the job needs"
    if not accelerators_given and (accelerators := accelerators_of(name)):
        field.note(f"only its {accelerators} is kept; {advice}")
        return {"accelerators": [accelerators]}
    if not accelerators_given and may_have_accelerators(name):
        field.stop(
            "Skerry rents no machines; name this one's devices, as in `accelerators: A100:8`"
        )
    field.note(f"left out: Skerry rents no machines; {advice}")
    return {}


def _image(field: Field) -> dict[str, Any]:
    regions = field.entries().values() if isinstance(field.value, dict) else [field]
    names = {region.text().strip() for region in regions}
    if not any(name.startswith("docker:") for name in names):
        field.note(
            "left out: Skerry starts no virtual machine; the job gets its cluster's software, "
            "or that of a container named in `image`"
        )
        return {}
    if len(names) > 1:
        field.stop("the regions differ in image; keep one, and set others in `per_cluster`")
    image = names.pop().removeprefix("docker:")
    field.require_valid(image=image)
    return {"image": image}


def _recovery(field: Field) -> dict[str, Any]:
    if isinstance(field.value, str):
        _RECOVERY_OUTCOMES["strategy"](field)
    elif restarts := field.settings({"max_restarts_on_errors"}, _RECOVERY_OUTCOMES):
        [count] = restarts.values()
        count.require_valid(retries=count.text())
        return {"retries": count.text()}
    return {}


def _autostop(field: Field) -> None:
    if isinstance(field.value, dict) and (hook := field.entries().get("hook")):
        _HOOK(hook)
    field.note("left out: a job frees its nodes when it ends")
