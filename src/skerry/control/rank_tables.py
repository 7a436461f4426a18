"""Rank tables for running submissions, from the devices that their nodes say they got."""

from collections.abc import Sequence

from skerry.control.records import Submission
from skerry.engines.engine import Engine, folder_of
from skerry.engines.wrapper import read_gate
from skerry.model.errors import SkerryError
from skerry.ranktable import Node, RankTableError, Server, generate, servers_of, serving, to_text

OWN_TABLE, GLOBAL_TABLE = "rank_table.json", "global_rank_table.json"
NOT_READY = '{"status": "initializing"}\n'
MAX_FACTS = 1024**2


def read_nodes(engine: Engine, submission: Submission) -> list[Node]:
    """What extensions/ascend.sh wrote on each of them."""
    nodes = []
    for rank, slot in enumerate(submission.slots):
        path = f"{folder_of(submission.name)}/facts.{rank}"
        text = engine.site_of(slot).read(path, 0, MAX_FACTS).decode(errors="replace")
        heading, has_ended, facts = text.partition("\n")
        if not has_ended:
            raise SkerryError(f"rank {rank} has not described its devices yet")
        host, _, listed = heading.partition(" ")
        ids = [int(word) for word in listed.split(",") if word.isdecimal()]
        is_annotation = facts.lstrip().startswith("{")  # which lists the pod's devices alone
        if not ids and not is_annotation:
            raise RankTableError(f"nothing on {host} tells which devices rank {rank} was given")
        nodes.append(Node(host, None if is_annotation else ids, facts))
    return nodes


def service_tables(
    dialect: str, instances: dict[Submission, list[Node]], entry: Submission | None
) -> tuple[dict[Submission, str], str]:
    """Each instance's own table, and that of them all."""
    if dialect == "hccl":
        own = {submission: generate(nodes) for submission, nodes in instances.items()}
        every = [node for nodes in instances.values() for node in nodes]
        hosts = list(dict.fromkeys(node.server_id for node in every))
        # HCCL needs each host's ranks in an unbroken run.
        return own, generate(sorted(every, key=lambda node: hosts.index(node.server_id)))
    hardware = serving.Hardware(dialect.removeprefix("modelarts-"))
    pods = {submission: _pods(submission, nodes) for submission, nodes in instances.items()}
    own = {one: to_text(serving.local_table(pods[one], hardware)) for one in pods}
    address = read_gate((entry or next(iter(instances))).gate)[1][0]
    scheduler = Server(address, pod_ip=address)
    return own, to_text(serving.global_table(scheduler, list(pods.values()), hardware))


def _pods(submission: Submission, nodes: Sequence[Node]) -> list[Server]:
    addresses = read_gate(submission.gate)[1]
    return [
        server._replace(pod_ip=address)
        for node, address in zip(nodes, addresses, strict=True)
        for server in servers_of(node)
    ]
