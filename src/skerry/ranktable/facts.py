"""What a host says of its devices: /etc/hccn.conf, or the device plug-in's pod annotation."""

import re
from typing import Any

from skerry.ranktable.faults import Findings, RankTableError, quoted
from skerry.ranktable.fields import Fields, is_number, parse_json
from skerry.ranktable.model import Device, Server

ANNOTATIONS = (
    "ascend.kubectl.kubernetes.io/ascend-910-configuration",
    "ascend.kubectl.kubernetes.io/ascend-npu-configuration",
)
_RANK_ANNOTATION = "hccl/rankIndex"

_ADDRESS_LINE = re.compile(r"^[^\S\n]*address_([0-9]{1,9})[^\S\n]*(=?)([^\n#]*)", re.I | re.M)


def read_facts(text: str) -> list[Server]:
    """The servers that a text describes, without ranks. That of an hccn.conf has no id.

    The text is an hccn.conf, an annotation, or what `kubectl get pods -o json` prints.
    """
    text = text.removeprefix("\ufeff")
    if not text.lstrip().startswith("{"):
        return [Server("", _hccn_devices(text))]
    document = parse_json(text)
    if isinstance(document.get("items"), list):
        return _pods(document["items"])
    return _pods([document]) if "metadata" in document else [_annotation(document)]


def _hccn_devices(text: str) -> tuple[Device, ...]:
    addresses: dict[int, str] = {}
    text = "\n".join(text.splitlines())
    for match in _ADDRESS_LINE.finditer(text):
        number, address = int(match[1]), match[3].strip().strip("\"'")
        if not match[2]:
            cause = f"should read address_{number}=IP"
        elif addresses.setdefault(number, address) != address:
            cause = (
                f"gives device {number} the address {quoted(address)}, and an earlier line "
                f"{quoted(addresses[number])}; keep what `hccn_tool -i {number} -ip -g` prints"
            )
        else:
            continue
        line = text.count("\n", 0, match.start()) + 1
        raise RankTableError(f"line {line} {cause}")
    return tuple(Device(number, addresses[number] or None) for number in sorted(addresses))


def _annotation(document: object) -> Server:
    if not isinstance(document, dict):
        raise RankTableError(f"the plug-in's annotation is an object, not {quoted(document)}")
    findings = Findings()
    root = Fields(document, "$", findings, bare_numbers=True)
    devices = [
        Device(
            device.number("device_id"),
            device.text("device_ip", required=False) or None,
            super_id=_known_number(device.values.get("super_device_id")),
        )
        for device in root.objects("devices")
    ]
    pod = _known_number(document.get("super_pod_id"))
    # Hosts outside any super pod report pod 0 too, or ids of devices beside pod -1.
    in_super_pod = pod is not None and any(device.super_id is not None for device in devices)
    server = Server(
        root.text("server_id", required=False) or "",
        tuple(sorted(devices, key=lambda device: device.id)),
        host_ip=root.text("host_ip", required=False) or None,
        super_pod=str(pod),
    )
    if findings.faults:
        raise RankTableError("this is not the device plug-in's annotation", findings.faults)
    return server if in_super_pod else server.outside_super_pods()


def _known_number(value: object) -> int | None:
    """The plug-in writes a negative number, or nothing, for what it does not know."""
    if is_number(text := "" if value is None else str(value)):
        return int(text)
    if text and not is_number(text.removeprefix("-")):
        raise RankTableError(f"the annotation has {quoted(value)} where a whole number should be")
    return None


def _object(holder: object, key: str) -> dict[str, Any]:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}


def _pods(pods: list[object]) -> list[Server]:
    servers, places = [], []
    for pod in pods:
        metadata = _object(pod, "metadata")
        annotations = _object(metadata, "annotations")
        text = next((annotations[key] for key in ANNOTATIONS if key in annotations), None)
        if not isinstance(text, str):
            raise RankTableError(
                f"pod {quoted(metadata.get('name'))} has no annotation {ANNOTATIONS[0]}: "
                "it holds no NPU, or has not started yet"
            )
        servers.append(_annotation(parse_json(text)))
        places.append(_known_number(annotations.get(_RANK_ANNOTATION)))
    if None in places:  # nobody has ranked the pods, so take an order that makes a valid table
        return sorted(servers, key=lambda server: (server.super_pod or "", server.id))
    return [servers[i] for i in sorted(range(len(servers)), key=lambda i: places[i] or 0)]
