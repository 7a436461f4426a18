"""A table as a grid: servers down, physical devices across, and a rank in each cell."""

from collections.abc import Iterator

from skerry.ranktable.faults import counted, quoted
from skerry.ranktable.model import UNREADABLE, Device, Dialect, Group, RankTable, Server
from skerry.ranktable.rules import HIGHEST_DEVICE_ID


def summary(table: RankTable) -> str:
    servers = list(table.servers())
    parts = [f"HCCL {table.dialect}" if table.dialect[0].isdigit() else table.dialect.value]
    if table.dialect is Dialect.SERVER_GROUP_LIST:
        parts.append(counted(len(table.groups), "group"))
    if pods := {server.super_pod for server in servers} - {None}:
        parts.append(counted(len(pods), "super pod"))
    parts.append(counted(len(servers), "server"))
    parts.append(counted(sum(len(server.devices) for server in servers), "device"))
    return ", ".join(parts)


def picture(table: RankTable, addresses: bool = False) -> str:
    """With `addresses`, each device has a row of its own."""
    columns = sorted({d.id for _, d in table.devices() if 0 <= d.id <= HIGHEST_DEVICE_ID})
    labels = ["group"] * (table.dialect is Dialect.SERVER_GROUP_LIST)
    labels += ["super pod"] * any(server.super_pod is not None for server in table.servers())
    labels.append("server")
    header = ["device", "rank", "address"] if addresses else [f"d{number}" for number in columns]
    rows = [labels + header]
    for position, group in enumerate(table.groups):
        for server in group.in_rank_order():
            names = _names(position, group, server)
            left = [names[label] for label in labels]
            for cells in _device_rows(server) if addresses else [_ranks(server, columns)]:
                rows.append(left + cells)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    numeric = range(len(labels), len(widths) - addresses)
    return "\n".join(
        "  ".join(
            cell.rjust(width) if index in numeric else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def printable(text: str) -> str:
    return text if text.isprintable() and len(text) <= 64 else quoted(text)


def _names(position: int, group: Group, server: Server) -> dict[str, str]:
    own_id = "" if group.id == str(position) else f" (id {printable(group.id)})"
    pod = f" ({printable(server.pod_ip)})" if server.pod_ip not in (None, server.id) else ""
    return {
        "group": f"{position}{own_id}",
        "super pod": printable(server.super_pod or "-"),
        "server": printable(server.id) + pod,
    }


def _rank(device: Device) -> str:
    return {None: "*", UNREADABLE: "?"}.get(device.rank, str(device.rank))


def _ranks(server: Server, columns: list[int]) -> list[str]:
    cells: dict[int, str] = {}
    for device in server.devices:
        cells[device.id] = "!" if device.id in cells else _rank(device)
    return [cells.get(number, ".") for number in columns]


def _device_rows(server: Server) -> Iterator[list[str]]:
    if not server.devices:
        yield [".", ".", ""]
    for device in server.devices:
        yield [str(device.id), _rank(device), printable(device.ip or "")]
