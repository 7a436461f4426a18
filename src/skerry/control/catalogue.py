"""What the store holds, in the database: each tenant's blobs and trees."""

import json
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from skerry.artifacts.manifest import DIGEST, Manifest
from skerry.artifacts.shelves import FolderShelf, Shelf
from skerry.artifacts.store import Place, Store
from skerry.artifacts.sweeping import sweep
from skerry.control import bulk
from skerry.control.database import Database, upsert
from skerry.control.datasets import Datasets
from skerry.control.schema import installation, instances, jobs
from skerry.control.schema.files import blobs, datasets, publications, trees
from skerry.model.states import State

GRACE = 3600.0  # for a tree between its upload and the submit that names it
KEPT_FOR = 30 * 86400.0  # what a retry, or the next edit of a folder, may yet want

# As one text: SQLite's driver hands the interpreter to another thread at each row.
_PLACE = sa.literal_column("""digest || ' ' || pack || ' ' || "offset" || ' ' || size""", sa.Text)
_FIND = sa.select(sa.func.aggregate_strings(_PLACE, " ")).where(
    blobs.c.tenant == sa.bindparam("owner"),
    blobs.c.digest.in_(sa.bindparam("digests", expanding=True)),
)
_TREE = trees.select().where(
    trees.c.tenant == sa.bindparam("owner"), trees.c.digest == sa.bindparam("wanted")
)


class TreeFacts(NamedTuple):
    size: int
    files: int = 0
    origin: str = ""
    source: str = ""
    is_whole: bool = False
    used_at: float = 0.0


class Catalogue:
    def __init__(self, database: Database, folder: Path, bucket: str | None = None) -> None:
        self.folder, self.datasets = folder, Datasets(database)
        self.sweeping = threading.Lock()
        self._database, self._bucket = database, bucket
        self._stores: dict[str, Store] = {}
        self._opening = threading.Lock()

    @cached_property
    def installation(self) -> str:
        return str(self._database.rows(sa.select(installation.c.id))[0].id)

    def store(self, tenant: str) -> Store:
        with self._opening:
            if tenant not in self._stores:
                self._stores[tenant] = Store(self._shelf(tenant), _Index(self._database, tenant))
            return self._stores[tenant]

    def tree(self, tenant: str, digest: str) -> TreeFacts | None:
        rows = self._database.rows(_TREE, owner=tenant, wanted=digest)
        return next((TreeFacts(*(getattr(r, f) for f in TreeFacts._fields)) for r in rows), None)

    def is_uploaded(self, tenant: str, digest: str) -> bool:
        """A listing is not: by its digest it would get past its grant or its dataset's bounds."""
        facts = self.tree(tenant, digest)
        return bool(facts and facts.is_whole and not facts.source)

    def mark_used(self, tenant: str, digest: str, at: float) -> None:
        with self._database.write() as connection:
            chosen = trees.update().filter_by(tenant=tenant, digest=digest)
            connection.execute(chosen.values(used_at=at))

    def sweep(self, tenant: str) -> int:
        """Returns the bytes freed."""
        with self.sweeping:
            return sweep(self.store(tenant), lambda: set(self._wanted(tenant)))

    def _wanted(self, tenant: str) -> Iterator[str]:
        now, ours = time.time(), jobs.c.tenant == tenant
        may_be_retried = (jobs.c.state != State.SUCCEEDED) & (jobs.c.ended_at > now - KEPT_FOR)
        recent = trees.select().filter_by(tenant=tenant).where(trees.c.used_at > now - KEPT_FOR)
        queries = (
            sa.select(datasets.c.tree).filter_by(tenant=tenant, is_removed=False),
            sa.select(jobs.c.spec).where(ours, (jobs.c.is_settled == sa.false()) | may_be_retried),
            *(
                sa.select(table.c.output).join(jobs).where(ours, table.c.output.is_not(None))
                for table in (instances, publications)
            ),
        )
        with self._database.read() as connection:
            for query in queries:
                for value in connection.scalars(query):
                    yield from DIGEST.findall(json.dumps(value))
            rows = connection.execute(recent.order_by("used_at")).all()
        yield from (row.digest for row in rows if row.used_at > now - GRACE)
        yield from {row.origin: row.digest for row in rows if row.origin and row.is_whole}.values()

    def _shelf(self, tenant: str) -> Shelf:
        if not self._bucket:
            return FolderShelf(self.folder / tenant)
        from skerry.artifacts.buckets import BucketShelf  # libcurl is slow to load

        return BucketShelf(f"{self._bucket.rstrip('/')}/{self.installation}/{tenant}")


class _Index:
    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant

    def find(self, digests: Collection[str]) -> dict[str, Place]:
        [[found]] = self._database.rows(_FIND, owner=self._tenant, digests=sorted(digests))
        words = iter((found or "").split())
        return {
            digest: Place(pack, int(offset), int(size))
            for digest, pack, offset, size in zip(words, words, words, words, strict=True)
        }

    def add(self, places: Mapping[str, Place]) -> None:
        rows = [
            {"tenant": self._tenant, "digest": digest, "pack": pack, "offset": offset, "size": size}
            for digest, (pack, offset, size) in sorted(places.items())
        ]
        with self._database.write() as connection:
            bulk.write(connection, [bulk.Rows("upsert", blobs, rows)])

    def in_pack(self, pack: str) -> dict[str, Place]:
        rows = self._database.rows(blobs.select().filter_by(tenant=self._tenant, pack=pack))
        return {row.digest: Place(row.pack, row.offset, row.size) for row in rows}

    def packs(self) -> list[str]:
        query = sa.select(blobs.c.pack).filter_by(tenant=self._tenant).distinct()
        return [row.pack for row in self._database.rows(query)]

    def forget(self, digests: Collection[str]) -> None:
        doubted = trees.update().filter_by(tenant=self._tenant, source="").values(is_whole=False)
        with self._database.write() as connection:
            connection.execute(doubted)
            self._delete(connection, blobs, digests)

    def drop(self, digests: Collection[str], unwanted_trees: Collection[str]) -> None:
        if digests or unwanted_trees:
            with self._database.write() as connection:
                self._delete(connection, trees, unwanted_trees)
                self._delete(connection, blobs, digests)

    def add_tree(self, manifest: Manifest, origin: str, is_whole: bool) -> None:
        size, files, _ = manifest.totals
        facts = TreeFacts(size, files, origin, manifest.source, is_whole, time.time())
        row = {"tenant": self._tenant, "digest": manifest.digest, **facts._asdict()}
        with self._database.write() as connection:
            connection.execute(upsert(trees), row)

    def latest(self, origin: str) -> str | None:
        whole = sa.select(trees.c.digest).filter_by(
            tenant=self._tenant, origin=origin, source="", is_whole=True
        )
        rows = self._database.rows(whole.order_by(trees.c.used_at.desc()).limit(1))
        return rows[0].digest if rows else None

    def trees(self) -> set[str]:
        query = sa.select(trees.c.digest).filter_by(tenant=self._tenant)
        return {row.digest for row in self._database.rows(query)}

    def _delete(self, connection: sa.Connection, table: sa.Table, digests: Collection[str]) -> None:
        if digests:
            one = table.delete().filter_by(tenant=self._tenant, digest=sa.bindparam("gone"))
            connection.execute(one, [{"gone": digest} for digest in digests])
