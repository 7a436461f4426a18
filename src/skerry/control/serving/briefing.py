"""The files that tell a service's instances of one another: endpoints and rank tables."""

import json
from collections import defaultdict
from collections.abc import Mapping

from skerry.control import rank_tables
from skerry.control.records import Instance, Submission
from skerry.engines.engine import Engine, folder_of, needs_rank_table
from skerry.engines.wrapper import read_gate
from skerry.sites.site import try_each

ENDPOINTS = "endpoints.json"

Standing = Mapping[Instance, Submission]  # instances whose nodes have told their addresses


def brief(engine: Engine, standing: Standing, is_complete: bool) -> None:
    """While one is missing the global table is not ready, so it never shows a past address."""
    spec = next(iter(standing)).job.spec
    files = {submission: {ENDPOINTS: _endpoints(standing)} for submission in standing.values()}
    if with_devices := [one for one in files if needs_rank_table(one.slots)]:
        own, shared = dict[Submission, str](), rank_tables.NOT_READY
        if is_complete:
            nodes = {one: rank_tables.read_nodes(engine, one) for one in with_devices}
            entry = next((s for i, s in standing.items() if spec.cast[i.role].entry), None)
            own, shared = rank_tables.service_tables(spec.rank_table, nodes, entry)
        for submission, texts in files.items():
            texts[rank_tables.GLOBAL_TABLE] = shared
            if submission in own:
                texts[rank_tables.OWN_TABLE] = own[submission]

    def write(submission: Submission) -> None:
        folder, texts = folder_of(submission.name), files[submission]
        for site in engine.sites_of(submission.slots):
            site.replace({f"{folder}/{name}": text for name, text in texts.items()})

    try_each(files, write)


def address_of(gate: str, port: int = 0) -> str:
    """Where an instance listens: on its first port, or on a further one."""
    ports, addresses = read_gate(gate)
    host = f"[{addresses[0]}]" if ":" in addresses[0] else addresses[0]
    return f"{host}:{ports[1 + port]}"


def _endpoints(standing: Standing) -> str:
    spec = next(iter(standing)).job.spec
    found: dict[str, list[str]] = defaultdict(list, {role: [] for role in spec.cast})
    for instance, submission in standing.items():
        names = (f"{instance.role}.{name}" for name in spec.as_role(instance.role).ports)
        for port, key in enumerate([instance.role, *names]):
            found[key].append(address_of(submission.gate, port))
    return json.dumps(found) + "\n"
