"""The reader of the old form, which lists instances: pods ("cloud") or single devices ("lab")."""

from collections import defaultdict

from skerry.ranktable.faults import quoted
from skerry.ranktable.fields import Fields
from skerry.ranktable.model import Device, Group, Server


def read_group_list(root: Fields) -> Group:
    """All of the file's groups share one run of ranks, so the model has a single group."""
    if "version" in root.values:
        root.fault("version", "with a version HCCL looks for a server_list; remove this key")
    lab = "deploy_mode" in root.values
    if lab and (location := root.text("para_plane_nic_location")) != "device":
        root.fault("para_plane_nic_location", f'must be "device", not {quoted(location)}')
    groups = root.objects("group_list")
    root.count("group_count", len(groups), "group")
    _check_unique(groups, "group_name")

    instances = [(group, group.objects("instance_list")) for group in groups]
    if not lab:
        _check_unique([pod for _, pods in instances for pod in pods], "pod_name")
    servers = _by_server([part for group, items in instances for part in _read(group, items, lab)])
    return Group(servers if lab else _ranked_as_hccl_does(servers), path=root.path)


def _read(group: Fields, instances: list[Fields], lab: bool) -> list[Server]:
    parts = [
        Server(instance.text("server_id") or "", _devices(instance, lab), path=instance.path)
        for instance in instances
    ]
    devices = sum(len(part.devices) for part in parts) if all(p.devices for p in parts) else 0
    group.count("instance_count", len(instances), "instance")
    group.count("device_num" if lab else "device_count", devices, "device")
    if lab:
        group.count("server_num", len({part.id for part in parts}), "server")
    return parts


def _devices(instance: Fields, lab: bool) -> tuple[Device, ...]:
    devices = instance.objects("devices")
    rank = instance.number("rank_id") if lab else None
    if lab and len(devices) > 1:
        instance.fault("devices", "with a deploy_mode, each instance has exactly one device")
    return tuple(
        Device(
            device.number("device_id"),
            device.text("device_ip", required=False) or None,
            rank,
            path=device.path,
            rank_owner=instance.path,
        )
        for device in devices
    )


def _check_unique(objects: list[Fields], key: str) -> None:
    first_use: dict[str, str] = {}
    for item in objects:
        name = item.text(key)
        if name is not None and first_use.setdefault(name, item.path) != item.path:
            item.fault(key, f"{quoted(name)} is also the name of {first_use[name]}")


def _by_server(parts: list[Server]) -> tuple[Server, ...]:
    together = defaultdict(list)
    for part in parts:
        together[part.id].append(part)
    return tuple(
        same[0]._replace(devices=tuple(device for part in same for device in part.devices))
        for same in together.values()
    )


def _ranked_as_hccl_does(servers: tuple[Server, ...]) -> tuple[Server, ...]:
    """The cloud form has no ranks. HCCL sorts servers by their id as text, and devices by id."""
    result = []
    first = 0
    for server in sorted(servers, key=lambda server: server.id):
        devices = enumerate(sorted(server.devices, key=lambda device: device.id), first)
        result.append(server._replace(devices=tuple(d._replace(rank=n) for n, d in devices)))
        first += len(server.devices)
    return tuple(result)
