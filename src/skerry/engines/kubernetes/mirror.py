"""A copy of one collection that a watch keeps up to date, so that reading it costs no request."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from skerry.model.errors import SkerryError, UnreachableError
from skerry.sites.kubernetes.api import Api
from skerry.sites.kubernetes.specs import Object

Item = TypeVar("Item")


class Mirror(Generic[Item]):
    """It lists on first use. When its watch breaks, the next reader lists again, or is told why."""

    def __init__(
        self,
        api: Api,
        path: str,
        digest: Callable[[Object], Item],
        on_change: Callable[[Item | None], None] = lambda item: None,
        **selectors: str,
    ) -> None:
        """`digest` keeps what matters of an object. `on_change(None)` says that the watch broke."""
        self._api, self._path, self._selectors = api, path, selectors
        self._digest, self._on_change = digest, on_change
        self._items: dict[str, Item] | None = None
        self._listing = threading.Lock()

    def read(self) -> list[Item]:
        with self._listing:
            items = self._items
            if items is None:
                items, version = {}, ""
                for page in self._api.pages(self._path, **self._selectors):
                    version = page["metadata"]["resourceVersion"]
                    items |= {o["metadata"]["uid"]: self._digest(o) for o in page["items"] or ()}
                self._items = items
                follow = threading.Thread(target=self._follow, args=[items, version], daemon=True)
                follow.name = "kubernetes watch"
                follow.start()
            return list(items.values())

    def drop(self) -> None:
        """Its watch ends at its next event."""
        self._items = None

    def _follow(self, items: dict[str, Item], version: str) -> None:
        try:
            with suppress(SkerryError):
                while self._items is items:
                    version = self._watch(items, version)
        finally:
            if self._items is items:
                time.sleep(0.5)  # where watches fail at once, readers must not list without pause
                self._items = None
                self._on_change(None)

    def _watch(self, items: dict[str, Item], version: str) -> str:
        began_at = time.monotonic()
        for change, thing in self._api.watch(self._path, version, **self._selectors):
            if self._items is not items:
                break
            version = thing["metadata"]["resourceVersion"]
            if change == "BOOKMARK":
                continue
            items[thing["metadata"]["uid"]] = item = self._digest(thing)
            if change == "DELETED":
                del items[thing["metadata"]["uid"]]
            self._on_change(item)
        if time.monotonic() - began_at < 1:
            raise UnreachableError("the watch ended at once")
        return version
