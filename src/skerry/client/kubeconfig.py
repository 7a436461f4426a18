"""Cluster entries from a kubeconfig. Only names are read from it, and never credentials."""

import os
import re
from collections.abc import Sequence
from typing import Any

from skerry.client.drafts import read_text
from skerry.model.errors import InvalidError
from skerry.model.fields import did_you_mean
from skerry.model.yaml_text import Null, read_documents

Entry = dict[str, Any]


class Kubeconfig:
    """One file, or several as in KUBECONFIG, of which the first to say a thing wins."""

    def __init__(self, given: str | None = None) -> None:
        listed = given or os.environ.get("KUBECONFIG") or "~/.kube/config"
        paths = [os.path.abspath(os.path.expanduser(p)) for p in listed.split(os.pathsep) if p]
        files = [path for path in paths if os.path.exists(path)]
        if not files:
            raise InvalidError(f"there is no kubeconfig at {listed}")
        self.path = os.pathsep.join(files)
        self.current = ""
        self.namespaces: dict[str, str] = {}  # by context
        for file in files:
            self._read(file)

    def chosen(self, context: str | None) -> str:
        name, known = context or self.current, ", ".join(self.namespaces) or "none"
        if not name:
            raise InvalidError(f"{self.path} has no current context; name one of: {known}")
        if name not in self.namespaces:
            hint = did_you_mean(name, self.namespaces) or f"; it has: {known}"
            raise InvalidError(f"{self.path} has no context {name!r}{hint}")
        return name

    def _read(self, file: str) -> None:
        for document in read_documents(read_text(file), file):
            try:
                self.current = self.current or _text(document.value.get("current-context"))
                contexts = document.value.get("contexts")
                for one in contexts if isinstance(contexts, list) else ():
                    namespace = _text(one["context"].get("namespace")) or "default"
                    self.namespaces.setdefault(_text(one["name"]), namespace)
            except (AttributeError, KeyError, TypeError):
                raise InvalidError(f"{file}:{document.line}: this is not a kubeconfig") from None


def pinned(entry: Entry) -> Entry:
    """The entry with what it leaves to chance filled in, as kubectl would take it now.

    Or else a later `kubectl config use-context` would send its jobs to another cluster.
    """
    if str(entry.get("type")).lower() != "kubernetes":
        return entry
    config = Kubeconfig(entry.get("kubeconfig"))
    context = config.chosen(entry.get("context"))
    namespace = entry.get("namespace") or config.namespaces[context]
    return entry | {"kubeconfig": config.path, "context": context, "namespace": namespace}


def entries(file: str | None, contexts: Sequence[str], settings: Entry) -> list[Entry]:
    """One for each context, or for the current one. `settings` are further keys, or a `name`."""
    if "name" in settings and len(contexts) > 1:
        raise InvalidError("a name can be given to one context only")
    if ("volume" in settings) == ("host_path" in settings):
        raise InvalidError(
            "say what all its nodes can mount: --volume CLAIM, or else --host-path PATH"
        )
    config = Kubeconfig(file)
    found = [
        {"name": _name_for(name), "type": "kubernetes", "kubeconfig": config.path, "context": name}
        for name in dict.fromkeys(map(config.chosen, contexts or [""]))
    ]
    if len({entry["name"] for entry in found}) < len(found):
        raise InvalidError("two of these contexts would get one name; add each with its own --name")
    return [pinned(entry | settings) for entry in found]


def _name_for(context: str) -> str:
    """`arn:aws:eks:eu-west-1:1:cluster/prod` and `admin@prod` are both `prod`."""
    last = re.split(r"[/@]", context.rstrip("/@"))[-1]
    return re.sub(r"[^A-Za-z0-9._-]+", "-", last).strip("._-")[:63] or "kubernetes"


def _text(value: object) -> str:
    return "" if value is None or isinstance(value, Null) else str(value)
