"""A repository of the Hugging Face Hub, pinned to a commit. Each file is checked by its hash."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from shlex import quote
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from skerry.artifacts.archive import CHUNK, Member
from skerry.artifacts.manifest import FILE, Entry, Manifest, with_folders
from skerry.artifacts.sources import web
from skerry.artifacts.sources.source import Puller, Source, SourceChangedError
from skerry.model.errors import InvalidError, SkerryError, UnreachableError
from skerry.model.sources import HubAddress
from skerry.sites.site import Site

PATIENCE = 60.0


def pin(uri: str, with_token: bool) -> Manifest:
    address, api = HubAddress.parse(uri), hub.HfApi(token=None if with_token else False)
    name, kind, inside = address.repository, address.kind, f"{address.path}/".lstrip("/")
    with _hub_errors(uri):
        commit = api.repo_info(name, revision=address.revision or None, repo_type=kind).sha or ""
        files = [
            Entry(one.path, FILE, one.size, one.lfs.sha256 if one.lfs else one.blob_id)
            for one in api.list_repo_tree(name, recursive=True, revision=commit, repo_type=kind)
            if isinstance(one, RepoFile) and f"{one.path}/".startswith(inside)
        ]
    if not files:
        raise InvalidError(f"there is nothing at {uri}")
    return Manifest.of(with_folders(files), str(address._replace(revision=commit))).guarded()


class HubSource(Source):
    def __init__(self, uri: str, with_token: bool) -> None:
        self._address = HubAddress.parse(uri)
        self._token = None if with_token else False
        self.name = str(self._address._replace(revision="", path=""))

    def members(self, entries: Iterable[Entry]) -> Iterator[Member]:
        return ((entry, self._bytes(entry) if entry.size else ()) for entry in entries)

    def puller(self, site: Site, sample: Entry) -> Puller | None:
        """The token stays with the server, so a site pulls only what anyone could."""

        def pull(files: Sequence[Entry]) -> str:
            fetch = web.script(web.Download(self._url(e), f"../unchecked/{e.path}") for e in files)
            return "\n".join([f"{fetch} || exit", *map(_check_at_site, files)])

        has_tools = site.run("! command -v sha256sum >/dev/null || command -v sha1sum; true")
        trial = web.Download(self._url(sample), sample.path)
        return pull if has_tools and web.can_fetch(site, trial) else None

    def _url(self, entry: Entry) -> str:
        kind, repository, commit, _ = self._address
        return hub.hf_hub_url(repository, entry.path, repo_type=kind, revision=commit)

    def _bytes(self, entry: Entry) -> Iterator[bytes]:
        algorithm, prefix = _hashing(entry)
        hasher, left, url = hashlib.new(algorithm, prefix.encode()), entry.size, self._url(entry)
        with _hub_errors(f"{self.name}/{entry.path}"):
            request = Request(hub.get_hf_file_metadata(url, token=self._token).location)
            if urlsplit(request.full_url).netloc == urlsplit(url).netloc:
                for name, value in build_hf_headers(token=self._token).items():
                    request.add_unredirected_header(name, value)
            with urlopen(request, timeout=PATIENCE) as reply:
                while left:
                    if not (chunk := reply.read(min(left, CHUNK))):
                        raise UnreachableError(f"{self.name}/{entry.path} broke off")
                    hasher.update(chunk)
                    if not (left := left - len(chunk)) and hasher.hexdigest() != entry.content:
                        raise SourceChangedError(f"{self.name}/{entry.path} has the wrong hash")
                    yield chunk


def _hashing(entry: Entry) -> tuple[str, str]:
    """A large file goes by its SHA-256, and a small one by git's hash, which has a prefix."""
    return ("sha256", "") if len(entry.content) == 64 else ("sha1", f"blob {entry.size}\0")


def _check_at_site(entry: Entry) -> str:
    """It enters the draft only once it is checked, since a later try goes by sizes."""
    algorithm, prefix = _hashing(entry)
    fetched, file = quote(f"../unchecked/{entry.path}"), quote(f"./{entry.path}")
    folder, start = quote(posixpath.dirname(f"./{entry.path}")), prefix.replace("\0", "\\0")
    return (
        f"set -- $({{ printf '{start}'; cat {fetched}; }} | {algorithm}sum)\n"
        f'[ "$1" = {quote(entry.content)} ] || {{ echo {file} has the wrong hash >&2; exit 1; }}\n'
        f"mkdir -p {folder} && mv {fetched} {file} || exit"
    )


@contextmanager
def _hub_errors(what: str) -> Iterator[None]:
    try:
        yield
    except SkerryError:
        raise
    except HFValidationError as error:
        raise InvalidError(f"{what}: {error}") from None
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            advice = "for a private or gated one, run `hf auth login` where the server runs"
            raise InvalidError(f"the Hub has no {what} for us (HTTP {status}); {advice}") from None
        raise UnreachableError(f"the Hub answered HTTP {status} for {what}") from None
    except Exception as error:
        # The Hub's client has changed its HTTP library twice, and its errors with it.
        if isinstance(error, OSError | HTTPException) or "http" in type(error).__module__:
            raise UnreachableError(f"cannot reach the Hub for {what}: {error}") from None
        raise
