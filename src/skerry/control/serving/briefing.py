"""The files that tell a service's instances of one another: endpoints and rank tables."""

import json
from collections import defaultdict
from collections.abc import Mapping

from skerry.control import rank_tables
from skerry.control.records import Instance, Submission
from skerry.engines.engine import Engine, folder_of, needs_rank_table
from skerry.engines.wrapper import read_gate
from skerry.sites.site import Site, try_each

ENDPOINTS = "endpoints.json"

Standing = Mapping[Instance, Submission]  # instances whose nodes have told their addresses


def brief(engine: Engine, standing: Standing, is_complete: bool) -> None:
    """While one is missing the global table is not ready, so it never shows a past address."""
    spec = next(iter(standing)).job.spec
    own, for_all = dict[Submission, str](), {ENDPOINTS: _endpoints(standing)}
    if with_devices := [one for one in standing.values() if needs_rank_table(one.slots)]:
        shared = rank_tables.NOT_READY
        if is_complete:
            entry = next((s for i, s in standing.items() if spec.cast[i.role].entry), None)
            own, shared = rank_tables.of_service(engine, spec.rank_table, with_devices, entry)
        for_all[rank_tables.GLOBAL_TABLE] = shared
    files: dict[Site, dict[str, str]] = defaultdict(dict)
    for one in standing.values():
        texts = for_all | ({rank_tables.OWN_TABLE: own[one]} if one in own else {})
        for site in engine.sites_of(one.slots):
            files[site] |= {f"{folder_of(one.name)}/{name}": text for name, text in texts.items()}
    try_each(files, lambda site: site.replace(files[site]))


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
