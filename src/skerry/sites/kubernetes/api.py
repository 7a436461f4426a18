"""The Kubernetes API as plain JSON. The official client signs in; its typed models are too slow."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import urllib3
from kubernetes import client, config

from skerry.model.cluster import Cluster
from skerry.model.errors import NeedsLoginError, SkerryError, UnreachableError
from skerry.sites.kubernetes.specs import Object

CONNECT_PATIENCE, PATIENCE = 5.0, 30.0
WATCH_SECONDS = 120  # a watch that is silent for longer has lost its connection
PAGE = 500


class ApiError(SkerryError):
    """The API server understood the request, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Session:
    """What one reading of the kubeconfig gave."""

    def __init__(self, cluster: Cluster) -> None:
        self.settings = settings = client.Configuration()
        try:
            config.load_kube_config(  # type: ignore[no-untyped-call]
                cluster.kubeconfig, cluster.context, settings, persist_config=False
            )
            settings.connection_pool_maxsize = 16
            self.pool = client.rest.RESTClientObject(settings).pool_manager
        except Exception as error:  # noqa: BLE001 - a malformed file can raise anything
            raise UnreachableError(
                f"cannot use {cluster.kubeconfig or 'the kubeconfig'}: {error}"
            ) from None
        self.server = urlsplit(settings.host).netloc
        self._lock = threading.Lock()

    def credentials(self) -> dict[str, str]:
        with self._lock:  # a token that has expired is renewed once
            bearer = self.settings.auth_settings().get("BearerToken")
        return {"authorization": str(bearer["value"])} if bearer else {}

    def url(self, path: str, query: dict[str, Any]) -> str:
        return f"{self.settings.host}{path}?{urlencode(query, doseq=True)}"


class Api:
    """Raises `UnreachableError` where a call's effect is unknown, and `ApiError` for a refusal."""

    def __init__(self, cluster: Cluster) -> None:
        self.namespace = cluster.namespace or "default"
        self._cluster = cluster
        self._session: Session | None = None
        self._lock = threading.Lock()

    @property
    def session(self) -> Session:
        with self._lock:
            self._session = self._session or Session(self._cluster)
            return self._session

    def path(self, resource: str, name: str = "", group: str = "") -> str:
        """In the cluster's namespace. Jobs and core resources need no `group`."""
        group = group or ("/apis/batch/v1" if resource == "jobs" else "/api/v1")
        parts = [group, "namespaces", quote(self.namespace, safe=""), resource]
        return "/".join([*parts, quote(name, safe="")] if name else parts)

    def get(self, path: str, **query: Any) -> Object:
        return self._call("GET", path, query)

    def find(self, path: str) -> Object | None:
        try:
            return self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def pages(self, path: str, **query: Any) -> Iterator[Object]:
        yield (page := self.get(path, limit=PAGE, **query))
        while token := page["metadata"].get("continue"):
            yield (page := self.get(path, limit=PAGE, **query, **{"continue": token}))

    def items(self, path: str, **query: Any) -> list[Object]:
        return [item for page in self.pages(path, **query) for item in page["items"] or ()]

    def create(self, path: str, body: Object, **query: Any) -> Object:
        return self._call("POST", path, {"fieldValidation": "Strict", **query}, body)

    def apply(self, path: str, body: Object, manager: str, **query: Any) -> Object:
        """Server-side apply."""
        query |= {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        return self._call("PATCH", path, query, body, "application/apply-patch+yaml")

    def delete(self, path: str, uid: str = "", **query: Any) -> None:
        """One object or a selection. Without the policy, a Job's pods would be left running."""
        options: Object = {"propagationPolicy": "Background"}
        if uid:
            options["preconditions"] = {"uid": uid}
        try:
            self._call("DELETE", path, query, options)
        except ApiError as error:
            if error.status != 404:
                raise

    def watch(self, path: str, version: str, **query: Any) -> Iterator[tuple[str, Object]]:
        query |= {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        query["timeoutSeconds"] = WATCH_SECONDS
        with self._request("GET", path, query, patience=WATCH_SECONDS + 10) as reply:
            for line in reply:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise self.refusal(event["object"]["code"], json.dumps(event["object"]))
                yield event["type"], event["object"]

    def may(self, verb: str, resource: str, group: str, is_namespaced: bool) -> bool:
        resource, _, part = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": part}
        asked["namespace"] = self.namespace if is_namespaced else ""
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self.create(path, {"spec": {"resourceAttributes": asked}})["status"]["allowed"])

    def refusal(self, status: int, body: str) -> SkerryError:
        try:
            message = str(json.loads(body)["message"])
        except (ValueError, KeyError, TypeError):
            message = f"HTTP {status} {body[:200]}".strip()
        if status == 401 or "system:anonymous" in message:
            self._session = None  # the file may have newer credentials by the next call
            return NeedsLoginError("Kubernetes refuses the credentials; renew the kubeconfig")
        # It answers with a 500 to a field that no schema has, too.
        if status in (408, 429) or (status >= 500 and "typed patch object" not in message):
            return UnreachableError(f"Kubernetes cannot answer now: {message}")
        if status == 403 and "forbidden: User" in message:
            message += "; Skerry's deploy/kubernetes has the roles that it needs"
        return ApiError(status, message)

    def _call(
        self, method: str, path: str, query: Object, body: Object | None = None, kind: str = ""
    ) -> Object:
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        with self._request(method, path, query, data, kind) as reply:
            return dict(json.loads(reply.read()))

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        query: Object,
        data: bytes | None = None,
        kind: str = "",
        patience: float = PATIENCE,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        session = self.session
        headers = {"content-type": kind or "application/json", "user-agent": "skerry"}
        try:
            reply = session.pool.urlopen(
                method,
                session.url(path, query),
                body=data,
                headers=headers | session.credentials(),
                timeout=urllib3.Timeout(connect=CONNECT_PATIENCE, read=patience),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            with reply:
                if reply.status >= 300:
                    raise self.refusal(reply.status, reply.read().decode(errors="replace"))
                yield reply
        except (urllib3.exceptions.HTTPError, OSError, json.JSONDecodeError) as error:
            raise no_answer(session, error) from None


def no_answer(session: Session, error: BaseException) -> UnreachableError:
    cause = error.__cause__ or error
    why = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
    return UnreachableError(f"no answer from Kubernetes at {session.server}: {why}")
