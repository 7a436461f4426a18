"""Rank tables for running submissions, from the devices that their nodes say they got."""

from collections.abc import Collection, Sequence

from skerry.control.records import Submission
from skerry.engines.engine import Engine, folder_of, needs_rank_table
from skerry.engines.wrapper import read_gate
from skerry.model.errors import SkerryError
from skerry.ranktable import Node, RankTableError, Server, generate, servers_of, serving, to_text
from skerry.sites.site import try_each

OWN_TABLE, GLOBAL_TABLE = "rank_table.json", "global_rank_table.json"
NOT_READY = '{"status": "initializing"}\n'
MAX_FACTS = 1024**2


def of_job(engine: Engine, submission: Submission) -> dict[str, str]:
    """Its table, by its path at each of its sites; nothing if it has no Ascend devices."""
    if not needs_rank_table(submission.slots):
        return {}
    return {_path(submission, OWN_TABLE): generate(read_nodes(engine, submission))}


def of_service(
    engine: Engine, dialect: str, instances: Collection[Submission], entry: Submission | None
) -> tuple[dict[Submission, str], str]:
    """The own table of each of these instances with devices, and that of them all."""
    found: dict[Submission, list[Node]] = {one: [] for one in instances}  # in their order
    try_each(instances, lambda one: found.update({one: read_nodes(engine, one)}))
    if dialect == "hccl":
        own = {submission: generate(nodes) for submission, nodes in found.items()}
        every = [node for nodes in found.values() for node in nodes]
        hosts = list(dict.fromkeys(node.server_id for node in every))
        # HCCL needs each host's ranks in an unbroken run.
        return own, generate(sorted(every, key=lambda node: hosts.index(node.server_id)))
    hardware = serving.Hardware(dialect.removeprefix("modelarts-"))
    pods = {submission: _pods(submission, nodes) for submission, nodes in found.items()}
    own = {one: to_text(serving.local_table(pods[one], hardware)) for one in pods}
    address = read_gate((entry or next(iter(instances))).gate)[1][0]
    scheduler = Server(address, pod_ip=address)
    return own, to_text(serving.global_table(scheduler, list(pods.values()), hardware))


def read_nodes(engine: Engine, submission: Submission) -> list[Node]:
    """What extensions/ascend.sh wrote on each of them, in one call to each site."""
    files: dict[str, list[str]] = {}
    folder = _path(submission, "facts")
    try_each(engine.sites_of(submission.slots), lambda site: files.update(site.read_folder(folder)))
    nodes = []
    for rank in range(len(submission.slots)):
        if not (lines := files.get(str(rank))):
            raise SkerryError(f"rank {rank} has not described its devices yet")
        heading, facts = lines[0], "\n".join(lines[1:])
        host, _, listed = heading.partition(" ")
        ids = [int(word) for word in listed.split(",") if word.isdecimal()]
        is_annotation = facts.lstrip().startswith("{")  # which lists the pod's devices alone
        if not ids and not is_annotation:
            raise RankTableError(f"nothing on {host} tells which devices rank {rank} was given")
        nodes.append(Node(host, None if is_annotation else ids, facts))
    return nodes


def _path(submission: Submission, name: str) -> str:
    return f"{folder_of(submission.name)}/{name}"


def _pods(submission: Submission, nodes: Sequence[Node]) -> list[Server]:
    addresses = read_gate(submission.gate)[1]
    return [
        server._replace(pod_ip=address)
        for node, address in zip(nodes, addresses, strict=True)
        for server in servers_of(node)
    ]
