"""What HCCL asks of a table's values. Tables that are read and tables that are made pass here."""

from collections import Counter
from itertools import groupby, islice

from skerry.ranktable.addresses import check_addresses, name_of
from skerry.ranktable.faults import MISSING_FIELD, Findings, RankTableError, counted, quoted
from skerry.ranktable.model import UNREADABLE, Device, Dialect, Group, RankTable, Server

HIGHEST_DEVICE_ID = 15
_LONGEST_SERVER_ID = 64
_RANKS_NAMED = 8


def check(table: RankTable, findings: Findings) -> None:
    for group in table.groups:
        _check_server_ids(group, findings)
        for server in group.servers:
            _check_device_ids(server, findings)
        _check_ranks(group, table.dialect, findings)
        _check_super_pods(group, findings)
    check_addresses(table, findings)
    if len(table.groups) > 1:
        _check_groups_share_no_device(table, findings)


def require_valid(table: RankTable) -> None:
    findings = Findings()
    check(table, findings)
    if findings.faults:
        raise RankTableError("the rank table would not be valid", findings.faults)


def _check_server_ids(group: Group, findings: Findings) -> None:
    seen = set()
    for server in group.servers:
        if not 0 < len(server.id) <= _LONGEST_SERVER_ID:
            message = f"the id {quoted(server.id)} must have 1 to {_LONGEST_SERVER_ID} characters"
            findings.fault(f"{server.path}.server_id", message)
        elif server.id in seen:
            message = f"server {quoted(server.id)} is listed twice; list its devices together"
            findings.fault(f"{server.path}.server_id", message)
        seen.add(server.id)


def _check_device_ids(server: Server, findings: Findings) -> None:
    seen = set()
    for device in server.devices:
        if not 0 <= device.id <= HIGHEST_DEVICE_ID:
            message = f"{name_of(server, device)} cannot be: ids go from 0 to {HIGHEST_DEVICE_ID}"
            findings.fault(f"{device.path}.device_id", message)
        elif device.id in seen:
            findings.fault(f"{device.path}.device_id", f"{name_of(server, device)} is listed twice")
        seen.add(device.id)


def _rank_path(device: Device) -> str:
    return f"{device.rank_owner or device.path}.rank_id"


def _check_ranks(group: Group, dialect: Dialect, findings: Findings) -> None:
    ranks = [device.rank for server in group.servers for device in server.devices]
    if all(rank is None for rank in ranks):
        return
    if set(ranks) != set(range(len(ranks))):
        # Where devices could not be read, the ranks that seem to be unused may be theirs.
        whole = dialect.is_for_serving or all(server.devices for server in group.servers)
        _blame_ranks(group, ranks, whole, findings)
    elif dialect is not Dialect.GROUP_LIST:
        for server in group.servers:
            own = sorted(device.rank or 0 for device in server.devices)
            if own and own[-1] - own[0] >= len(own):
                listed = ", ".join(map(str, own[: HIGHEST_DEVICE_ID + 1]))
                message = f"the ranks of {quoted(server.id)} are {listed}, not an unbroken run"
                findings.fault(f"{server.path}.device", message)


def _blame_ranks(group: Group, ranks: list[int | None], whole: bool, findings: Findings) -> None:
    unused = sorted(set(range(len(ranks))).difference(ranks))
    hint = ", ".join(map(str, islice(unused, _RANKS_NAMED)))
    hint = f"; no device has {hint}{', ...' * (len(unused) > _RANKS_NAMED)}" if whole else ""
    owners: dict[int, tuple[Server, Device]] = {}
    for owner in group.devices():
        device = owner[1]
        if device.rank is None:
            message = f"{name_of(*owner)} has no rank, though others in its group have"
            findings.fault(_rank_path(device), message, MISSING_FIELD)
        elif device.rank == UNREADABLE:
            continue
        elif (first := owners.setdefault(device.rank, owner)) is not owner:
            message = f"rank {device.rank} belongs to {name_of(*first)} as well{hint}"
            findings.fault(_rank_path(device), message)
        elif whole and device.rank >= len(ranks):
            message = f"rank {device.rank} is too high for {counted(len(ranks), 'device')}{hint}"
            findings.fault(_rank_path(device), message)


def _check_super_pods(group: Group, findings: Findings) -> None:
    members = [server for server in group.servers if server.super_pod is not None]
    if not members:
        return
    for server in group.servers:
        if server.super_pod is None:
            message = f"server {quoted(server.id)} is in no super pod, though others are"
            findings.fault(server.path, message, MISSING_FIELD)
    begun = set()
    for pod, run in groupby(members, key=lambda server: server.super_pod):
        if pod in begun:
            server = next(run)
            findings.fault(
                server.path,
                f"server {quoted(server.id)} is apart from the rest of super pod {quoted(pod)}; "
                "list a super pod's servers together",
            )
        begun.add(pod)
    _check_super_device_ids(members, findings)
    sizes = Counter(server.super_pod for server in members for _ in server.devices)
    if len(set(sizes.values())) > 1:
        message = "the super pods differ in size, which HCCL's 2024 releases refuse"
        findings.warn(f"{group.path}.super_pod_list", message)


def _check_super_device_ids(members: list[Server], findings: Findings) -> None:
    owners: dict[tuple[str | None, int], tuple[Server, Device]] = {}
    for owner in Group(tuple(members)).devices():
        server, device = owner
        if device.super_id is None:
            message = f"{name_of(*owner)} is in a super pod, and has no super_device_id"
            findings.fault(f"{device.path}.super_device_id", message, MISSING_FIELD)
        elif (first := owners.setdefault((server.super_pod, device.super_id), owner)) is not owner:
            message = f"{name_of(*owner)} has the super_device_id of {name_of(*first)}"
            findings.fault(f"{device.path}.super_device_id", message)


def _check_groups_share_no_device(table: RankTable, findings: Findings) -> None:
    owners: dict[tuple[str, int], tuple[Group, Device]] = {}
    for group in table.groups:
        for server, device in group.devices():
            first_group, first = owners.setdefault((server.id, device.id), (group, device))
            if first_group is group or device.id == UNREADABLE:
                continue
            message = f"{name_of(server, device)} is in group {quoted(first_group.id)} as well"
            if first.ip == device.ip:
                findings.fault(f"{device.path}.device_id", message)
            else:
                hint = "with another address; are these the containers' own numbers?"
                findings.warn(f"{device.path}.device_id", f"{message}, {hint}")
