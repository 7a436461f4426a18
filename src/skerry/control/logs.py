"""Logs and I/O profiles: read at the site while a rank runs, and from the server's copy after."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from skerry.control import schema
from skerry.control.database import Database
from skerry.control.fleet import Fleet
from skerry.control.records import Phase, Submission
from skerry.control.rows import read_submission
from skerry.control.secrets import Mask, Vault
from skerry.engines.engine import Engine, folder_of
from skerry.model.errors import SkerryError
from skerry.model.units import GIB, format_size
from skerry.sites.site import Site

CHUNK = 1024**2
KEPT_TAIL = 16 * CHUNK


@dataclass(frozen=True)
class Stream:
    """One rank's log in one attempt."""

    submission: Submission
    replica: int
    attempt: int
    rank: int

    @property
    def name(self) -> str:
        return f"{self.submission.name}.{self.rank}"

    @property
    def is_live(self) -> bool:
        return self.submission.phase < Phase.COLLECTED


class Logs:
    def __init__(
        self, folder: Path, database: Database, fleet: Fleet, vault: Vault, limit: int = GIB
    ) -> None:
        self._folder, self._database, self._fleet, self._vault = folder, database, fleet, vault
        self._limit = limit

    def collect(self, job_id: int, engine: Engine, submission: Submission, mask: Mask) -> None:
        for site, ranks in _ranks_by_site(engine, submission).items():
            paths = [_log_path(submission, rank) for rank in ranks]
            for rank, path, size in zip(ranks, paths, site.sizes(paths), strict=True):
                if size:
                    chunks = self._within_limit(site, path, size, mask)
                    self._keep(job_id, f"{submission.name}.{rank}", chunks)
        if reports := _profile_at(engine, submission):
            text = json.dumps(reports).encode()
            self._keep(job_id, f"{submission.name}.profile", mask.stream([text]))

    def streams(self, job_id: int, position: int | None = None) -> tuple[list[Stream], Mask]:
        chosen = _SUBMISSIONS
        if position is not None:
            chosen = chosen.where(schema.submissions.c.instance == position)
        with self._database.read() as connection:
            # The secrets first: they are erased only after every log has been collected.
            sealed = connection.scalar(_SECRETS, {"wanted": job_id})
            rows = list(connection.execute(chosen, {"wanted": job_id}))
        streams = []
        for row in rows:
            submission = read_submission(row)
            if submission.phase > Phase.SUBMITTED or row.started_at:
                ranks = range(len(submission.slots))
                streams += [Stream(submission, row.instance, row.attempt, rank) for rank in ranks]
        return streams, Mask(self._vault.open(sealed).values())

    def sizes(self, job_id: int, streams: list[Stream]) -> dict[Stream, int]:
        """One call for each site. A site that is away is left out."""
        sizes: dict[Stream, int] = {}
        live: dict[Site, list[Stream]] = defaultdict(list)
        for stream in streams:
            if not stream.is_live:
                with suppress(FileNotFoundError):
                    sizes[stream] = self._kept(job_id, stream.name).stat().st_size
            elif site := self._site_of(stream):
                live[site].append(stream)
        for site, there in live.items():
            with suppress(SkerryError):
                found = site.sizes([_log_path(one.submission, one.rank) for one in there])
                sizes.update(zip(there, found, strict=True))
        return sizes

    def read(
        self, job_id: int, stream: Stream, offset: int, mask: Mask, size: int = CHUNK
    ) -> bytes:
        if not stream.is_live:
            with self._kept(job_id, stream.name).open("rb") as file:
                return os.pread(file.fileno(), size, offset)
        start, site = max(offset - mask.reach, 0), self._site_of(stream)
        path = _log_path(stream.submission, stream.rank)
        try:
            window = site.read(path, start, size + 2 * mask.reach) if site else b""
        except SkerryError:
            return b""
        return mask.apply(window)[offset - start : len(window) - mask.unfinished(window)]

    def profile(self, job_id: int) -> list[Any]:
        streams, mask = self.streams(job_id)
        reports: list[Any] = []
        for stream in (stream for stream in streams if stream.rank == 0):
            submission = stream.submission
            with suppress(FileNotFoundError, ValueError):
                if stream.is_live and submission.cluster in self._fleet:
                    found = _profile_at(self._fleet[submission.cluster].engine, submission)
                    reports += json.loads(mask.apply(json.dumps(found).encode()))
                else:
                    reports += json.loads(
                        self._kept(job_id, f"{submission.name}.profile").read_bytes()
                    )
        return reports

    def _within_limit(self, site: Site, path: str, size: int, mask: Mask) -> Iterator[bytes]:
        """Of a log past the limit, its start and its end, where the cause of a failure is."""
        if size <= self._limit:
            yield from mask.stream(site.download(path, size))
            return
        tail = min(self._limit // 2, KEPT_TAIL)
        head = self._limit - tail
        for start in range(0, head, KEPT_TAIL):
            yield _masked_part(site, path, start, min(KEPT_TAIL, head - start), mask)
        cut = f"{format_size(size - self._limit)} of this log are left out here"
        yield f"\nskerry: {cut}; the server's log_limit is {format_size(self._limit)}\n".encode()
        yield _masked_part(site, path, size - tail, tail, mask)

    def _site_of(self, stream: Stream) -> Site | None:
        if stream.submission.cluster not in self._fleet:
            return None
        driver = self._fleet[stream.submission.cluster]
        site = driver.engine.site_of(stream.submission.slots[stream.rank])
        return None if site in driver.away else site

    def _kept(self, job_id: int, name: str) -> Path:
        return self._folder / str(job_id) / name

    def _keep(self, job_id: int, name: str, chunks: Iterator[bytes]) -> None:
        file = self._kept(job_id, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f"{name}.{os.getpid()}.draft")
        with draft.open("wb") as writer:
            writer.writelines(chunks)
            writer.flush()
            os.fsync(writer.fileno())  # the site's copy is about to go
        # A deposed leader may get here late, with what was left after the tidying.
        draft.unlink() if file.exists() else draft.rename(file)


_SECRETS = sa.select(schema.jobs.c.secrets).where(schema.jobs.c.id == sa.bindparam("wanted"))
_SUBMISSIONS = (
    sa.select(schema.submissions, schema.attempts.c.started_at)
    .where(
        schema.submissions.c.job == sa.bindparam("wanted"),
        schema.attempts.c.job == schema.submissions.c.job,
        schema.attempts.c.instance == schema.submissions.c.instance,
        schema.attempts.c.number == schema.submissions.c.attempt,
    )
    .order_by(*schema.submissions.primary_key)
)


def _masked_part(site: Site, path: str, offset: int, size: int, mask: Mask) -> bytes:
    """Read with margins, so that a secret which the cut divides is masked too."""
    margin = min(offset, mask.reach)
    window = site.read(path, offset - margin, margin + size + mask.reach)
    return mask.apply(window)[margin : margin + size]


def _log_path(submission: Submission, rank: int) -> str:
    return f"{folder_of(submission.name)}/log.{rank}"


def _ranks_by_site(engine: Engine, submission: Submission) -> dict[Site, list[int]]:
    ranks: dict[Site, list[int]] = defaultdict(list)
    for rank, slot in enumerate(submission.slots):
        ranks[engine.site_of(slot)].append(rank)
    return ranks


def _profile_at(engine: Engine, submission: Submission) -> list[Any]:
    reports = []
    for site in engine.sites_of(submission.slots):
        for name, lines in site.read_folder(f"{folder_of(submission.name)}/profile").items():
            if name.endswith(".json") and lines:
                with suppress(ValueError, RecursionError):
                    reports.append(json.loads(lines[0], parse_constant=lambda _: None))
    return reports
