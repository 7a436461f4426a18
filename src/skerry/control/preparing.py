"""A job's `prepare`: run once at each site, holding no accelerator, and kept for later jobs.

prepared/KEY         what it made, built in place because a virtual environment cannot move
prepared/KEY.done    how many files that was, which shows a purge of scratch space
"""

import re
import time
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

from blake3 import blake3

from skerry.artifacts.manifest import Entry
from skerry.artifacts.mentions import named_by
from skerry.artifacts.store import Store
from skerry.control.images import ImageSupply
from skerry.control.secrets import Mask
from skerry.control.supplies import Delivery, Supply
from skerry.control.trees import StoredTree
from skerry.engines.engine import Engine, Launch
from skerry.engines.reports import Rank, judge
from skerry.model.errors import SkerryError, UnreachableError
from skerry.model.job import Job
from skerry.model.states import Cause, Outcome
from skerry.scheduler import Need
from skerry.sites.site import LONG_PATIENCE, Site

LOOK_INTERVAL, POLL_INTERVAL = 0.1, 2.0
SHOWN_LINES, SHOWN_BYTES = 30, 8192


class Prepared(Supply):
    moves_bytes = False

    def __init__(
        self,
        spec: Job,
        tenant: str,
        store: Store,
        code: StoredTree | None,
        image: ImageSupply | None,
        open_secrets: Callable[[], Mapping[str, str]],
        search_path: str = "",
    ) -> None:
        """`search_path` is the submitter's PATH, which counts on this machine alone."""
        self._search_path = search_path
        assert spec.prepare
        self._spec, self._image, self._open_secrets = spec, image, open_secrets
        self._code = code.tree.path if code else ""
        try:
            files, words = _named(spec.prepare, store, code.tree.digest if code else "")
        except SkerryError:  # `explain` asks about a folder that it has not uploaded
            files, words = self._code, frozenset(spec.envs)
        envs = sorted(item for item in spec.envs.items() if item[0] in words)
        self._key = _digest([tenant, spec.prepare, spec.image, files, envs])[:24]
        self.path = f"prepared/{self._key}"
        self.need = Need("prepare", self.path, 0, "prepared folder")
        self.after = [supply for supply in (code, image) if supply]

    def is_at(self, site: Site) -> bool:
        used = f"touch -c {self.path}"  # for whoever clears the site
        return bool(site.run(f"! {self._is_whole} || {{ {used}; echo whole; }}", LONG_PATIENCE))

    def still_there(self, cluster: str) -> str:
        return self._is_whole

    def deliver(self, delivery: Delivery) -> str:
        # Even at one site, as another cluster's entry may have the same folder.
        self._provide_in_turns(delivery.driver.present_sites(), delivery)
        return ""

    def bring(self, site: Site, delivery: Delivery) -> None:
        engine = delivery.driver.engine.aside
        for supply in self.after:
            if not supply.is_at(site):
                supply.bring(site, delivery)
        run = _Run(engine, site, self._launch(engine, site, delivery))
        if not run.is_under_way():  # if it is, an earlier server started it
            site.remove(f"{self.path}.done", self.path, *run.files)
            engine.forget(run.launch.name)
            engine.submit(run.launch, may_exist=True)
        outcome = run.outcome(keep_going=partial(delivery.progress, 0))
        if outcome.is_success:
            draft, done = f"{self.path}.draft", f"{self.path}.done"
            site.run(f"{self._count} | wc -l >{draft} && mv {draft} {done}", LONG_PATIENCE)
        log = "" if outcome.is_success else run.last_lines()
        engine.forget(run.launch.name)
        site.remove(*run.files, *([] if outcome.is_success else [self.path]))
        if outcome.cause is Cause.LOST:
            raise UnreachableError(f"prepare was cut short: {outcome.reason}")
        if not outcome.is_success:
            raise SkerryError(f"prepare failed: {outcome.reason}{log}")

    @property
    def _count(self) -> str:
        return f"find {self.path} -type f ! -name '*.pyc'"  # Python rewrites those

    @property
    def _is_whole(self) -> str:
        done = f"{self.path}.done"
        left = f"$({self._count} ! -newer {done} | wc -l)"
        return f'{{ read -r made <{done} && [ -d {self.path} ] && [ "$made" -le {left} ]; }}'

    def _launch(self, engine: Engine, site: Site, delivery: Delivery) -> Launch:
        spec, secrets = self._spec, self._open_secrets()
        is_here = engine.cluster.type == "local"
        # What half failed must not be kept as if it were whole.
        job = Job(run=f"set -e; {spec.prepare}", image=spec.image, envs=spec.envs)
        return Launch(
            f"skerry-prepare-{_digest([self._key, site.root, site.name])[:20]}",
            job,
            (engine.slot_at(site),),
            {"PATH": self._search_path} if is_here and self._search_path else {},
            paths={"SKERRY_PREPARED": self.path, "SKERRY_OUTPUT": self.path},
            code=self._code,
            image=self._image.deliver(delivery) if self._image else "",
            secrets={name: secrets[name] for name in spec.secrets},
            is_aside=True,
        )


class _Run:
    """One launch of the script, at one site."""

    def __init__(self, engine: Engine, site: Site, launch: Launch) -> None:
        self._engine, self._site, self.launch = engine, site, launch
        self._report = f"news/{launch.name}.0"
        self.files = [launch.folder, self._report]

    def is_under_way(self) -> bool:
        """Or over and successful, with nobody there to see it."""
        poll = self._engine.poll(self._site)
        rank = Rank.of(self.launch.name, 0, self._lines(), poll)
        return not rank.is_gone or (rank.report.cause == "exit" and not rank.report.status)

    def outcome(self, keep_going: Callable[[], None]) -> Outcome:
        name, slots = self.launch.name, self.launch.slots
        poll, polled_at, was_stopped, broken = None, time.monotonic(), False, None
        while True:
            if time.monotonic() - polled_at > POLL_INTERVAL:
                poll, polled_at = self._engine.poll(self._site), time.monotonic()
            rank = Rank.of(name, 0, self._lines(), poll)
            verdict = judge([rank], was_stopped, self._engine.has_queue)
            if verdict and verdict.is_over:
                return broken or verdict.outcome
            if verdict and not was_stopped:
                self._engine.stop(name, slots)
                was_stopped, broken = True, verdict.outcome
            try:
                keep_going()
            except SkerryError:
                self._engine.stop(name, slots)
                raise
            time.sleep(LOOK_INTERVAL if poll is None else POLL_INTERVAL / 4)

    def last_lines(self) -> str:
        mask, path = Mask(self.launch.secrets.values()), f"{self.launch.folder}/log.0"
        start = max(self._site.sizes([path])[0] - SHOWN_BYTES - mask.reach, 0)
        tail = mask.apply(self._site.read(path, start, SHOWN_BYTES + mask.reach))[-SHOWN_BYTES:]
        lines = tail.decode(errors="replace").splitlines()[-SHOWN_LINES:]
        return "".join(f"\n  {line}" for line in lines)

    def _lines(self) -> list[str]:
        return self._site.read(self._report, 0, 4096).decode(errors="replace").split("\n")[:-1]


@lru_cache(maxsize=256)
def _named(script: str, store: Store, tree: str) -> tuple[str, frozenset[str]]:
    """A digest of the files that the script names, and all the words in it and in them."""
    texts = [script]

    def read(entry: Entry) -> str:
        (_, chunks), *_ = store.members([entry])
        texts.append(b"".join(chunks).decode(errors="replace"))
        return texts[-1]

    files = named_by(script, store.manifest(tree).entries if tree else [], read)
    return _digest(files), frozenset(re.findall(r"\w+", "\n".join(texts)))


def _digest(value: object) -> str:
    return blake3(ascii(value).encode()).hexdigest()
