"""Picks a transfer's route: the site pulls from a source that it reaches, or the server relays."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import accumulate, islice, takewhile
from weakref import WeakKeyDictionary

from skerry.artifacts.archive import CHUNK
from skerry.artifacts.drafts import FILE_WORTH, Draft, batches, removal
from skerry.artifacts.manifest import Entry, Manifest
from skerry.artifacts.sources.source import Puller, Source, SourceChangedError
from skerry.model.errors import SkerryError, UnreachableError
from skerry.sites.shell import ScriptError
from skerry.sites.site import LONG_PATIENCE, Site

WORTH_PULLING = 4 * CHUNK  # less is relayed sooner than a site's reach is tried
WORTH_SPLITTING = 128 * CHUNK
MEMORY = 3600.0  # seconds until a source that a site could not reach is tried again


@dataclass(frozen=True)
class Route:
    source: Source
    puller: Puller | None = None

    def __str__(self) -> str:
        return _words(self.source, bool(self.puller))


class Router:
    """`sources` come in the order in which the server would rather relay from them."""

    def __init__(self) -> None:
        self._tried: WeakKeyDictionary[Site, dict[str, tuple[bool, float]]] = WeakKeyDictionary()

    def foresee(self, site: Site, sources: Sequence[Source], size: int) -> str:
        """With no I/O, from what earlier transfers found."""
        if not sources:
            return ""
        relayed = _words(sources[0], is_direct=False)
        for source in self._worth_trying(site, sources, size):
            is_known = self._tried.get(site, {}).get(source.name, (False, 0))[0]
            other = "relayed" if source is sources[0] else relayed
            return _words(source, True) + ("" if is_known else f" if in reach, else {other}")
        return relayed

    def send(
        self,
        sources: Sequence[Source],
        on_route: Callable[[Route, int], None],
        draft: Draft,
        missing: Manifest,
    ) -> None:
        if not missing.totals.entries:
            return
        route = self._choose(draft.site, sources, missing)
        on_route(route, missing.totals.size - sum(draft.begun.values()))
        try:
            if route.puller:
                self._pull(route, draft, missing)
            else:
                self._relay(route.source, draft, missing)
            route.source.check()
        except (SourceChangedError, ScriptError):
            _discard_if_changed(route.source, draft)
            raise

    def _worth_trying(self, site: Site, sources: Sequence[Source], size: int) -> list[Source]:
        """Other sites first, as they are seldom further off than a bucket and cost nothing."""
        tried = self._tried.get(site, {})
        failed = {name for name, (ok, at) in tried.items() if not ok and time.time() - at < MEMORY}
        open_to_it = [one for one in sources if one.may_be_pulled and one.name not in failed]
        return sorted(open_to_it, key=lambda one: not one.cluster) if size >= WORTH_PULLING else []

    def _choose(self, site: Site, sources: Sequence[Source], missing: Manifest) -> Route:
        for source in self._worth_trying(site, sources, missing.totals.size):
            try:
                puller = source.puller(site, next(entry for entry in missing if entry.size))
            except SkerryError:
                continue  # if it matters, the relay says why
            self._note(site, source, bool(puller))
            if puller:
                return Route(source, puller)
        errors = []
        for source in sources:
            try:
                source.check()
            except SkerryError as error:
                errors.append(error)
            else:
                return Route(source)
        away = [error for error in errors if isinstance(error, UnreachableError)]
        raise next(iter(away + errors), SkerryError("no cluster has it any more"))

    def _pull(self, route: Route, draft: Draft, missing: Manifest) -> None:
        assert route.puller
        draft.site.run(removal(draft.tree, draft.begun))
        try:
            for files in batches(entry for entry in missing if entry.size):
                draft.pull(route.puller(files), files)
        except ScriptError:
            self._note(draft.site, route.source, False)  # the next try is relayed
            raise
        draft.unpack(route.source.members(entry for entry in missing if not entry.size))
        bits = "u+w,a-s,a+r" if draft.writable else "a-ws,a+r"
        draft.site.run(f"find {draft.tree} -type f -exec chmod {bits} {{}} +", LONG_PATIENCE)

    def _relay(self, source: Source, draft: Draft, missing: Manifest) -> None:
        begun = [entry for entry in missing if entry.path in draft.begun] if draft.begun else []
        members = (member for entry in begun for member in source.members([entry]))
        whole = {entry.path for entry, chunks in members if draft.extend(entry, chunks)}
        errors: list[Exception] = []

        def stream(entries: Iterable[Entry]) -> None:
            left = takewhile(lambda _: not errors, entries)
            try:
                draft.unpack(source.members(e for e in left if e.path not in whole), missing.totals)
            except Exception as error:  # noqa: BLE001 - raised below, once both have stopped
                errors.append(error)

        # Each new file is waited for on a shared file system, so many go in two halves. A few
        # large ones seldom divide evenly, and a site that is far gives their stream two strands.
        totals, site = missing.totals, draft.site
        are_few = totals.entries <= (totals.size // CHUNK if site.is_held_back else 1)
        is_worth_two = not are_few and totals.weight(FILE_WORTH) >= WORTH_SPLITTING
        with site.shells.second_stream() if is_worth_two else nullcontext(False) as has_two:
            if has_two:
                first_half, second_half = _halves(missing)
                (thread := threading.Thread(target=stream, args=[second_half], daemon=True)).start()
                stream(first_half)
                thread.join()
            else:
                stream(missing)
        if errors:
            raise errors.pop(0)

    def _note(self, site: Site, source: Source, is_in_reach: bool) -> None:
        known = self._tried.get(site, {})
        self._tried[site] = known | {source.name: (is_in_reach, time.time())}


def _halves(manifest: Manifest) -> tuple[Iterator[Entry], Iterator[Entry]]:
    """Of about equal work, and in different folders."""
    half = manifest.totals.weight(FILE_WORTH) / 2
    work = accumulate(entry.size + FILE_WORTH for entry in manifest)
    middle = next(n for n, done in enumerate(work, 1) if done >= half)
    return islice(manifest, middle), islice(manifest, middle, None)


def _discard_if_changed(source: Source, draft: Draft) -> None:
    """What came from a folder that changed meanwhile may be wrong, and yet of the right size."""
    try:
        source.check()
    except SourceChangedError:
        draft.discard()


def _words(source: Source, is_direct: bool) -> str:
    if is_direct:
        return f"direct from {source.name}"
    return f"{'relayed ' if source.may_be_pulled else ''}from {source.name}"
