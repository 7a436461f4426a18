"""Kubernetes manifests as users have them: YAML or JSON, many documents, and lists."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_REPLICAS
from skerry.model.pods import check_shape
from skerry.model.yaml_text import Document, read_documents
from skerry.model.yaml_types import typed

Object = dict[str, Any]
Path = tuple[str | int, ...]

MAX_OBJECTS = 1000
OWNER = "skerry/applied"  # the label by which Skerry knows what it has made
SCALED = ("apps/Deployment", "apps/StatefulSet")
# Where each kind that runs pods keeps their spec.
_POD_SPECS = {
    **dict.fromkeys((*SCALED, "apps/DaemonSet", "batch/Job"), ("spec", "template", "spec")),
    "batch/CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
    "/Pod": ("spec",),
}
_SHAPE = {"apiVersion": str, "kind": str, "metadata": {"name": str, "labels": dict}}
_CONTAINERS = [{"resources": {"requests": dict, "limits": dict}}]
_POD = {
    "containers": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "overhead": dict,
    **_CONTAINERS[0],
}
# What `kubectl get -o yaml` adds is of the cluster that it came from.
_EXPORTED = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


@dataclass(frozen=True)
class Manifest:
    body: Object
    filename: str
    source: Document  # for its lines

    @property
    def type(self) -> str:
        """Its group and kind, such as `apps/Deployment` or `/Service`."""
        return f"{self.body['apiVersion'].rpartition('/')[0]}/{self.body['kind']}"

    @property
    def key(self) -> str:
        return f"{self.type}/{self.body['metadata']['name']}"

    @property
    def replicas(self) -> int:
        given = self.body["spec"].get("replicas") if self.type in SCALED else None
        return 1 if given is None else int(given)

    @property
    def pod_spec(self) -> Object | None:
        if self.type not in _POD_SPECS:
            return None
        spec = self.body
        for key in _POD_SPECS[self.type]:
            spec = spec.get(key) or {}
        return spec

    def fault(self, problem: object, path: Path = ()) -> InvalidError:
        line = self.source.line_of(path)
        return InvalidError(f"{self.filename}:{line}: {shown(self.key)}: {problem}")


def shown(key: str) -> str:
    return key.partition("/")[2]


def read_manifests(files: Sequence[tuple[str, str]]) -> list[Manifest]:
    """From each file's name and text."""
    found: dict[str, Manifest] = {}
    for filename, text in files:
        for document in _flattened(_documents(filename, text)):
            manifest = _manifest(filename, document)
            if first := found.get(manifest.key):
                raise manifest.fault(f"it is also at {first.filename}:{first.source.line}")
            found[manifest.key] = manifest
            if len(found) > MAX_OBJECTS:
                raise manifest.fault(f"one apply may have at most {MAX_OBJECTS:,} objects")
    if not found:  # or an empty file would remove everything
        raise InvalidError(f"{', '.join(name for name, _ in files)}: there is no object to apply")
    return list(found.values())


def _documents(filename: str, text: str) -> list[Document]:
    # JSON may have tabs, and several objects with nothing between them.
    if not re.match(r'\s*[\[{]\s*["{]', text) or len(text) > MAX_FILE_BYTES:
        return read_documents(text, filename)
    documents, at, start, line = [], 0, 0, 1
    decoder = json.JSONDecoder(parse_constant=str)
    try:
        while match := re.compile(r"\S").search(text, at):
            line, start = line + text.count("\n", start, match.start()), match.start()
            value, at = decoder.raw_decode(text, start)
            documents.append(Document(value, line))
    except (ValueError, RecursionError) as error:
        if filename.lower().endswith(".json") and isinstance(error, json.JSONDecodeError):
            raise InvalidError(f"{filename}:{error.lineno}: not valid JSON: {error.msg}") from None
        return read_documents(text, filename)
    return documents


def _flattened(documents: Sequence[Document]) -> Iterator[Document]:
    for document in documents:
        items = document.value
        if isinstance(items, dict) and str(items.get("kind")).endswith("List"):
            items = items.get("items", items)
        if isinstance(items, list):
            lines = getattr(items, "lines", [document.line] * len(items))
            yield from _flattened(list(map(Document, items, lines)))
        else:
            yield document


def _manifest(filename: str, document: Document) -> Manifest:
    where = f"{filename}:{document.line}"
    try:
        _check_values(document.value, depth=0)
        check_shape(body := typed(document.value), _SHAPE, "this document")
    except ValueError as error:
        raise InvalidError(f"{where}: {error}".replace("this document.", "")) from None
    metadata = body["metadata"] = body.get("metadata") or {}
    for key, value, pattern in (
        ("apiVersion", body.get("apiVersion"), r"([a-z0-9][a-z0-9.-]{0,252}/)?v[a-z0-9]{1,30}"),
        ("kind", body.get("kind"), r"[A-Za-z][A-Za-z0-9]{0,62}"),
        ("metadata.name", metadata.get("name"), r"[A-Za-z0-9][A-Za-z0-9.:_-]{0,252}"),
    ):
        if not value:
            hint = "; a job file is for `skerry run`" if "run" in body else ""
            raise InvalidError(f"{where}: a Kubernetes object needs {key}{hint}")
        if not re.fullmatch(pattern, value):
            line = document.line_of(key.split("."))
            raise InvalidError(f"{filename}:{line}: {value!r} is not a valid {key}")
    body.pop("status", None)
    for key in (*_EXPORTED, "selfLink", "ownerReferences"):
        metadata.pop(key, None)
    metadata["labels"] = {k: v for k, v in (metadata.get("labels") or {}).items() if k != OWNER}
    manifest = Manifest(body, filename, document)
    try:
        _check_workload(manifest)
    except ValueError as error:
        raise manifest.fault(error) from None
    return manifest


def _check_values(value: Any, depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"nested more than {MAX_NESTING} levels deep")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(item, depth + 1)
    elif isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise ValueError("it holds text that is not valid Unicode")
    elif isinstance(value, float) and math.isinf(value):
        raise ValueError("it holds a number that is too large")


def _check_workload(manifest: Manifest) -> None:
    """What Skerry itself reads of it. Kubernetes checks the rest."""
    if not (path := _POD_SPECS.get(manifest.type)):
        return
    shape: Object = _POD
    for key in reversed(path):
        shape = {key: shape}
    check_shape(manifest.body, shape)
    if not (manifest.pod_spec or {}).get("containers"):
        raise ValueError(f"{'.'.join(path)}.containers is required")
    check_shape(manifest.body, {"spec": {"replicas": int}})
    if not 0 <= manifest.replicas <= MAX_REPLICAS:
        raise ValueError(f"spec.replicas must be 0 to {MAX_REPLICAS:,}")
