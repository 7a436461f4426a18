"""Users' own objects in the cluster's namespace. Only those that bear our label are changed."""

from skerry.model.errors import SkerryError
from skerry.model.manifests import OWNER
from skerry.model.privileges import CLUSTER_WIDE
from skerry.sites.kubernetes.api import Api
from skerry.sites.kubernetes.specs import Object

MANAGER = "skerry"


class Objects:
    """An `owner` is a label's value. Any error but `UnreachableError` is the cluster's refusal."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._resources: dict[tuple[str, str], Object] = {}

    def find(self, version: str, kind: str, name: str, owner: str) -> Object | None:
        """None if it is not there, or is someone else's."""
        path = self._path(version, kind, name)
        there = self._api.find(path) if path else None
        return there if there and _owner(there) == owner else None

    def put(self, body: Object, owner: str, is_trial: bool = False) -> None:
        version, kind, metadata = body["apiVersion"], body["kind"], body["metadata"]
        if not (path := self._path(version, kind, metadata["name"])):
            raise SkerryError(f"it knows no kind {kind} in {version}")
        there = self._api.find(path)
        if there and _owner(there) != owner:
            maker = "another apply" if _owner(there) else "someone else"
            raise SkerryError(f"it exists already, and {maker} made it")
        if there and "deletionTimestamp" in there["metadata"]:
            raise SkerryError(f"the last {kind} of this name is still being deleted")
        # Either one makes the call fail if someone else's object has come in between.
        guard = {"uid": there["metadata"]["uid"]} if there else {"resourceVersion": "1"}
        ours = metadata | guard | {"labels": metadata["labels"] | {OWNER: owner}}
        trial = {"dryRun": "All"} if is_trial else {}
        self._api.apply(path, body | {"metadata": ours}, MANAGER, **trial)

    def remove(self, version: str, kind: str, name: str, owner: str) -> None:
        path, there = self._path(version, kind, name), self.find(version, kind, name, owner)
        if path and there:
            self._api.delete(path, uid=there["metadata"]["uid"])

    def _path(self, version: str, kind: str, name: str) -> str | None:
        group = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._resources:
            served = (self._api.find(group) or {}).get("resources") or ()
            whole = [one for one in served if "/" not in one["name"]]
            self._resources |= {(version, one["kind"]): one for one in whole}
        if not (resource := self._resources.get((version, kind))):
            return None
        if not resource["namespaced"]:
            raise SkerryError(CLUSTER_WIDE)
        return self._api.path(resource["name"], name, group)


def _owner(thing: Object) -> str | None:
    return (thing["metadata"].get("labels") or {}).get(OWNER)
