"""What a route asks of a source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

from skerry.artifacts.archive import Member
from skerry.artifacts.manifest import Entry
from skerry.artifacts.store import Store
from skerry.model.errors import SkerryError
from skerry.sites.site import Site

Puller = Callable[[Sequence[Entry]], str]  # a script with which a site fetches these files itself


class SourceChangedError(SkerryError):
    """It no longer holds the version that was pinned."""


class Source(ABC):
    name: str  # for people; also what it is remembered by, whether a site can reach it
    cluster: str | None = None
    may_be_pulled = True

    @abstractmethod
    def members(self, entries: Iterable[Entry]) -> Iterator[Member]:
        """Through the server. A file that is wrong raises before its last bytes."""

    def puller(self, site: Site, sample: Entry) -> Puller | None:
        """None unless the site, on trying, reaches this source."""
        return None

    def check(self) -> None:  # noqa: B027 - most sources are checked file by file
        """Before and after a transfer."""


class StoreSource(Source):
    name = "the server's store"
    may_be_pulled = False  # a site has no means to check a pack's files

    def __init__(self, store: Store) -> None:
        self._store = store

    def members(self, entries: Iterable[Entry]) -> Iterator[Member]:
        return self._store.members(entries)
