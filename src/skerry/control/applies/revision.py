"""One apply's plan as records, and its trial at the clusters before anything is recorded."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence

from skerry.control.applies.division import Shares
from skerry.control.applies.records import Record, at_each, objects_at, owner_at
from skerry.control.fleet import Fleet
from skerry.control.secrets import Vault
from skerry.model.errors import SkerryError, UnreachableError
from skerry.model.manifests import SCALED, Manifest, Object


class Revision:
    def __init__(
        self, which: str, manifests: Sequence[Manifest], plan: Mapping[str, Shares]
    ) -> None:
        self._which, self._plan = which, plan
        # What pods need comes ahead of them.
        self._manifests = sorted(manifests, key=lambda one: one.pod_spec is not None)
        self._clusters = sorted({cluster for shares in plan.values() for cluster in shares})

    def try_out(self, fleet: Fleet) -> dict[str, str]:
        """Raises if a cluster refuses an object. Returns the clusters that are away, and why."""
        for cluster in self._clusters:
            home = fleet[cluster].cluster.namespace or "default"
            for manifest, body in self._bodies(cluster):
                if (named := body["metadata"].get("namespace")) not in (None, "", home):
                    problem = f"it is for the namespace {named!r}, and {cluster} stays in {home!r}"
                    raise manifest.fault(problem, ("metadata", "namespace"))
        answers = at_each(self._clusters, lambda name: self._try(fleet, name), len(self._manifests))
        return {cluster: str(error) for cluster, error in answers.items() if error}

    def records(self, vault: Vault, old: Sequence[Record]) -> list[Record]:
        """With the removal of what the last revision had besides."""
        revision = secrets.token_hex(8)
        positions = {one.key: index for index, one in enumerate(self._manifests)}
        new = [
            Record(
                self._which,
                cluster,
                manifest.key,
                body["apiVersion"],
                position=positions[manifest.key],
                replicas=self._plan[manifest.key][cluster] if manifest.type in SCALED else None,
                body=vault.seal({"json": json.dumps(body)}),
                revision=revision,
            )
            for cluster in self._clusters
            for manifest, body in self._bodies(cluster)
        ]
        # A cluster that merely loses its share keeps its claims, and so its data.
        claims = {one.key for one in self._manifests if one.type == "/PersistentVolumeClaim"}
        left = [record for record in old if record.cluster not in self._plan.get(record.key, ())]
        return new + [r if r.key in claims and r.body else r.removal() for r in left]

    def _bodies(self, cluster: str) -> Iterator[tuple[Manifest, Object]]:
        for manifest in self._manifests:
            body, share = manifest.body, self._plan[manifest.key].get(cluster)
            # A count that the file leaves out is an autoscaler's to set.
            if manifest.type in SCALED and body["spec"].get("replicas") is not None:
                body = body | {"spec": body["spec"] | {"replicas": share}}
            if share is not None:
                yield manifest, body

    def _try(self, fleet: Fleet, cluster: str) -> None:
        objects, owner = objects_at(fleet, cluster), owner_at(self._which, cluster)
        for manifest, body in self._bodies(cluster):
            try:
                objects.put(body, owner, is_trial=True)
            except UnreachableError:
                raise
            except SkerryError as error:
                # A trial makes nothing, so a Pod does not find the account that comes with it.
                account = (manifest.pod_spec or {}).get("serviceAccountName")
                is_coming = f"/ServiceAccount/{account}" in self._plan
                if not (is_coming and f'serviceaccount "{account}" not found' in str(error)):
                    raise manifest.fault(f"on {cluster}: {error}") from None
