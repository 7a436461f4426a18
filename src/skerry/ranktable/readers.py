"""From JSON to the model: one reader for each dialect. They check shapes; `rules` checks values."""

from skerry.ranktable.faults import MISSING_FIELD, quoted
from skerry.ranktable.fields import Fields, is_number
from skerry.ranktable.group_list import read_group_list
from skerry.ranktable.model import Device, Dialect, Group, RankTable, Server

_DEVICE_OPTIONS = ("device_port", "host_port", "backup_device_ip", "backup_device_port")


def dialect_of(root: Fields) -> Dialect:
    keys = root.values
    if "server_list" not in keys:
        if "server_group_list" in keys:
            return Dialect.SERVER_GROUP_LIST
        if "group_list" in keys or "group_count" in keys:
            return Dialect.GROUP_LIST
    if "group_id" in keys:
        return Dialect.MODELARTS_LOCAL
    return Dialect.HCCL_1_2 if keys.get("version") in ("1.2", 1.2) else Dialect.HCCL_1_0


def read(root: Fields, dialect: Dialect) -> RankTable:
    if dialect is Dialect.GROUP_LIST:
        return RankTable(dialect, (read_group_list(root),))
    version = root.text("version")
    if version == "2.0":
        root.fault("version", "version 2.0 is another format, which Skerry does not read")
        return RankTable(dialect, ())
    if version not in ("1.0", "1.2"):
        root.fault("version", f'must be "1.0" or "1.2", not {quoted(version)}')
    holders = root.objects("server_group_list") if dialect is Dialect.SERVER_GROUP_LIST else [root]
    table = RankTable(dialect, tuple(_group(holder, dialect) for holder in holders))
    if version == "1.0" and (
        any("super_pod_list" in holder.values for holder in holders)
        or any(device.super_id is not None for _, device in table.devices())
    ):
        root.warn("version", 'HCCL ignores super pod fields in 1.0; write "1.2" to use them')
    return table


def _group(holder: Fields, dialect: Dialect) -> Group:
    has_super_pods = dialect is not Dialect.HCCL_1_0 and bool(holder.values.get("super_pod_list"))
    servers = [_server(entry, dialect, has_super_pods) for entry in holder.objects("server_list")]
    _check_server_count(holder, len(servers), dialect)
    if has_super_pods:
        servers = _with_super_pods(holder, servers)
    return Group(tuple(servers), str(holder.values.get("group_id", "0")), holder.path)


def _check_server_count(holder: Fields, servers: int, dialect: Dialect) -> None:
    stated = holder.values.get("server_count")
    if dialect.is_for_serving and type(stated) is int:
        if dialect is Dialect.MODELARTS_LOCAL:
            holder.warn(
                "server_count",
                "a number, as ModelArts writes it, which HCCL itself would refuse; "
                "`skerry rank-table convert` makes a table for HCCL",
            )
        holder = Fields({"server_count": stated}, holder.path, holder.findings, bare_numbers=True)
    if "server_count" in holder.values:
        holder.count("server_count", servers, "server")
    elif dialect is Dialect.HCCL_1_0 and servers:
        holder.warn("server_count", "absent, though HCCL's guide asks for it in 1.0")


def _server(server: Fields, dialect: Dialect, in_super_pod: bool) -> Server:
    # A serving platform's scheduler has no devices, and its pods may have no ranks yet.
    strict = not dialect.is_for_serving
    server_id = server.text("server_id") or ""
    devices = tuple(_device(d, strict, in_super_pod) for d in server.objects("device", strict))
    pod_ip = server.values.get("server_ip") or server.values.get("container_ip")
    return Server(
        server_id,
        devices,
        host_ip=server.text("host_ip", required=False) or None,
        pod_ip=pod_ip if isinstance(pod_ip, str) else None,
        path=server.path,
    )


def _device(device: Fields, needs_rank: bool, in_super_pod: bool) -> Device:
    keys = device.values
    device_id = device.number("device_id")
    ip = device.text("device_ip", required=False) or None
    rank = device.number("rank_id") if needs_rank or "rank_id" in keys else None
    if len(keys) <= 1 + (ip is not None) + (rank is not None):  # the usual device has no more
        return Device(device_id, ip, rank, None, (), device.path)
    options = tuple(
        (key, value)
        for key in _DEVICE_OPTIONS
        if key in keys and (value := device.text(key)) is not None
    )
    # Outside a super pod this field is never read, and device plug-ins leave "-2" in it.
    written = keys.get("super_device_id")
    super_id = int(str(written)) if is_number(str(written)) else None
    if written is not None and in_super_pod:
        super_id = device.number("super_device_id")
    return Device(device_id, ip, rank, super_id, options, device.path)


def _with_super_pods(holder: Fields, servers: list[Server]) -> list[Server]:
    known = {server.id for server in servers}
    pod_of: dict[str, str] = {}
    pod_ids: set[str] = set()
    for pod in holder.objects("super_pod_list"):
        pod_id = pod.text("super_pod_id") or ""
        if not pod_id or pod_id in pod_ids:
            pod.fault("super_pod_id", f"{quoted(pod_id)} does not tell this super pod from others")
        pod_ids.add(pod_id)
        for member in pod.objects("server_list"):
            server_id = member.text("server_id") or ""
            if server_id not in known:
                member.fault("server_id", f"{quoted(server_id)} is not in the server_list")
            elif server_id in pod_of:
                pod_name = quoted(pod_of[server_id])
                member.fault("server_id", f"{quoted(server_id)} is in super pod {pod_name} already")
            pod_of.setdefault(server_id, pod_id)
    for server in servers:
        if server.id not in pod_of:
            message = f"server {quoted(server.id)} is in no super pod of the super_pod_list"
            holder.findings.fault(server.path, message, MISSING_FIELD)
    return [server._replace(super_pod=pod_of.get(server.id)) for server in servers]
