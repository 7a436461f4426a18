"""A folder at another site, or at the same one, as long as its seal is what it was."""

from collections.abc import Iterable, Iterator, Sequence
from shlex import join, quote

from skerry.artifacts import listings
from skerry.artifacts.archive import TAR, HardLink, Member, read_archive
from skerry.artifacts.drafts import batches
from skerry.artifacts.folders import with_relative_links
from skerry.artifacts.listings import Watch
from skerry.artifacts.manifest import LINK, Entry, Manifest
from skerry.artifacts.sources import web
from skerry.artifacts.sources.source import Puller, Source, SourceChangedError
from skerry.model.errors import InvalidError
from skerry.sites.local import LocalSite
from skerry.sites.shell import ScriptError
from skerry.sites.site import LONG_PATIENCE, Site
from skerry.sites.ssh import SshSite

# With no known key for the host, ssh gives up before it tries to log in.
_SSH = "ssh -T -o BatchMode=yes -o ConnectTimeout=5 -o ServerAliveInterval=20"


def pin(site: Site, folder: str, watch: Watch, source: str) -> tuple[Manifest, str]:
    """Its listing and its seal. No file is read."""
    try:
        seal = listings.seal_of(site, folder, watch)
        manifest = Manifest.of(listings.entries(site, folder, watch), source).guarded()
    except ScriptError as error:
        raise InvalidError(f"cannot list {folder} at {site.name}: {error}") from None
    if listings.seal_of(site, folder, watch) != seal:
        raise SourceChangedError(f"{folder} at {site.name} is changing; wait until it is finished")
    return manifest, seal


class PeerSource(Source):
    def __init__(self, cluster: str, site: Site, folder: str, watch: Watch, seal: str = "") -> None:
        """With no `seal`, it is a tree of Skerry's, which has its own beside it."""
        self.name = self.cluster = cluster
        self.site, self._given_folder, self._seal = site, folder, seal
        self._watch: Watch = watch

    @property
    def _folder(self) -> str:
        given = self._given_folder
        return given if given.startswith("/") else f"{self.site.root}/{given}"

    def is_sound(self) -> bool:
        return listings.holds(self.site, self._sealed())

    def check(self) -> None:
        if not self.is_sound():
            where = f"{self._folder} at {self.site.name}"
            raise SourceChangedError(f"{where} was changed or removed since it was listed")

    def members(self, entries: Iterable[Entry]) -> Iterator[Member]:
        for batch in batches(entries):
            # A listing does not say where a link leads.
            asked = {e.path: e for e in batch if e.is_file or (e.kind == LINK and not e.content)}
            yield from ((entry, ()) for entry in batch if entry.path not in asked)
            if asked:
                yield from with_relative_links(self._read(asked), self._folder)

    def puller(self, site: Site, sample: Entry) -> Puller | None:
        """Over a file system that both have, or else by the site's own ssh access."""

        def through(shell: str, script: str) -> str:
            return f"printf '%s\\n' {quote(script)} | {shell}"

        def pull(files: Sequence[Entry]) -> str:
            # New times, or scratch space would be purged of it the same night.
            return f"{through(shell, self._packing(files))} | {TAR} -xomf -"

        for shell in self._shells(site):
            trial = through(shell, f"{self._sealed()} && echo sealed") + " 2>/dev/null; true"
            if site.run(trial, LONG_PATIENCE) == "sealed\n":
                return pull
        return None

    def _shells(self, site: Site) -> Iterator[str]:
        """Commands that may give the site a shell which sees the folder."""
        yield "sh"
        if isinstance(self.site, SshSite) and not isinstance(site, LocalSite):
            user, host, port = self.site.public_name()
            if host and not web.is_loopback(host):
                yield f"{_SSH} {join(['-l', user, '-p', port, '--', host])} sh"

    def _sealed(self) -> str:
        seal = quote(self._seal) if self._seal else f'"$(cat {quote(self._folder)}.seal)"'
        found = f"$( {listings.command(self._folder, self._watch)} 2>&1 | {listings.SEAL})"
        return f'[ -d {quote(self._folder)} ] && [ "{found}" = {seal} ]'

    def _packing(self, entries: Iterable[Entry]) -> str:
        options = "-chf" if self._watch == "targets" else "-cf"
        names = join(f"./{entry.path}" for entry in entries)
        return f"cd {quote(self._folder)} && {TAR} {options} - {names}"

    def _read(self, asked: dict[str, Entry]) -> Iterator[Member]:
        sent, size = set(), sum(entry.size for entry in asked.values())
        for found, chunks in read_archive(self.site.stream(self._packing(asked.values()), size)):
            entry = asked.pop(found.path, None)
            if entry and entry.is_file and isinstance(found, HardLink) and found.content in sent:
                yield found, ()
            elif entry and listings.shape(found) == listings.shape(entry) and type(found) is Entry:
                sent.update([found.path] if found.is_file else [])
                yield entry._replace(content=found.content), chunks
            else:
                raise SourceChangedError(f"{found.path!r} at {self.site.name} is not as listed")
