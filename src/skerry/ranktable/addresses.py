"""The rules for addresses and ports."""

import socket
from collections import Counter

from skerry.ranktable.faults import MISSING_FIELD, Findings, quoted
from skerry.ranktable.fields import is_number
from skerry.ranktable.model import Device, Group, RankTable, Server

_PORTS = range(1, 65536)
_FAMILY_BY_LENGTH = {4: "IPv4", 16: "IPv6"}
_UNSET = (bytes(4), bytes(16), b"\xff" * 4)


def packed(address: str) -> bytes | None:
    """An address's bytes, so that two spellings of it are equal; None if it is no address."""
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return None


def name_of(server: Server, device: Device) -> str:
    return f"device {device.id} of {quoted(server.id)}"


def check_addresses(table: RankTable, findings: Findings) -> None:
    owners: dict[bytes, tuple[Server, Device]] = {}
    for group in table.groups:
        _check_device_ips(group, owners, findings)
        _check_host_ips(group, findings)
        for server in group.servers:
            _check_options(server, findings)
    families = Counter(map(len, owners))
    if len(families) > 1:
        usual = families.most_common()[0][0]
        for address, (server, device) in owners.items():
            if len(address) != usual:
                findings.fault(
                    f"{device.path}.device_ip",
                    f"{name_of(server, device)} has an {_FAMILY_BY_LENGTH[len(address)]} address, "
                    f"and others have {_FAMILY_BY_LENGTH[usual]}; a table uses one family",
                )


def _check_device_ips(
    group: Group, owners: dict[bytes, tuple[Server, Device]], findings: Findings
) -> None:
    # Devices talk without their NICs inside one server, or inside one super pod.
    islands = {(s.super_pod, None if s.super_pod else s.id) for s in group.servers if s.devices}
    needed = len(islands) > 1
    for owner in group.devices():
        device = owner[1]
        if device.ip is None:
            if needed:
                message = f"{name_of(*owner)} has no address, which it needs to reach other servers"
                findings.fault(f"{device.path}.device_ip", message, MISSING_FIELD)
            continue
        address = packed(device.ip)
        if address is None or address in _UNSET:
            cause = "is not an IP address" if address is None else "is a placeholder"
        elif (first := owners.setdefault(address, owner)) is not owner:
            cause = f"belongs to {name_of(*first)} as well"
        else:
            continue
        message = f"{quoted(device.ip)}, the address of {name_of(*owner)}, {cause}"
        findings.fault(f"{device.path}.device_ip", message)


def _check_host_ips(group: Group, findings: Findings) -> None:
    if not any(server.host_ip for server in group.servers):
        return
    family = None
    for server in group.servers:
        path = f"{server.path}.host_ip"
        if server.host_ip is None:
            message = f"server {quoted(server.id)} has no host_ip; give one to all servers or none"
            findings.fault(path, message, MISSING_FIELD)
        elif (address := packed(server.host_ip)) is None:
            findings.fault(path, f"the host_ip {quoted(server.host_ip)} is not an IP address")
        elif len(address) != (family := family or len(address)):
            message = (
                f"{quoted(server.host_ip)} is not {_FAMILY_BY_LENGTH[family]}, as the first is"
            )
            findings.fault(path, message)


def _check_options(server: Server, findings: Findings) -> None:
    host_ports: dict[int, Device] = {}
    for device in server.devices:
        for key, value in device.options:
            path = f"{device.path}.{key}"
            if key.endswith("_ip"):
                if value and packed(value) is None:
                    findings.fault(path, f"{quoted(value)} is not an IP address")
            elif not is_number(value) or int(value) not in _PORTS:
                findings.fault(path, f"{quoted(value)} is not a port from 1 to 65535")
            elif key == "host_port" and host_ports.setdefault(int(value), device) is not device:
                other = name_of(server, host_ports[int(value)])
                findings.fault(path, f"{other} listens on host port {value} as well")
