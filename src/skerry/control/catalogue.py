"""What the store holds, in the database: each tenant's blobs and trees."""

import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from skerry.artifacts.manifest import Manifest
from skerry.artifacts.store import Place, Store
from skerry.control.database import Database, upsert
from skerry.control.schema import blobs, trees

_FIND = blobs.select().where(
    blobs.c.tenant == sa.bindparam("owner"),
    blobs.c.digest.in_(sa.bindparam("digests", expanding=True)),
)
_TREE = trees.select().where(
    trees.c.tenant == sa.bindparam("owner"), trees.c.digest == sa.bindparam("wanted")
)


class TreeFacts(NamedTuple):
    size: int
    files: int
    origin: str
    is_whole: bool


class Catalogue:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder
        self._stores: dict[str, Store] = {}
        self._opening = threading.Lock()

    def store(self, tenant: str) -> Store:
        with self._opening:
            if tenant not in self._stores:
                self._stores[tenant] = Store(self._folder / tenant, _Index(self._database, tenant))
            return self._stores[tenant]

    def tree(self, tenant: str, digest: str) -> TreeFacts | None:
        rows = self._database.rows(_TREE, owner=tenant, wanted=digest)
        return next((TreeFacts(r.size, r.files, r.origin, r.is_whole) for r in rows), None)


class _Index:
    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant

    def find(self, digests: Collection[str]) -> dict[str, Place]:
        rows = self._database.rows(_FIND, owner=self._tenant, digests=list(digests))
        return {row.digest: Place(row.pack, row.offset, row.size) for row in rows}

    def add(self, places: Mapping[str, Place]) -> None:
        rows = [{"tenant": self._tenant, "digest": key, **places[key]._asdict()} for key in places]
        with self._database.write() as connection:
            connection.execute(upsert(blobs), rows)

    def in_pack(self, pack: str) -> dict[str, Place]:
        rows = self._database.rows(blobs.select().filter_by(tenant=self._tenant, pack=pack))
        return {row.digest: Place(row.pack, row.offset, row.size) for row in rows}

    def forget(self, digests: Collection[str]) -> None:
        with self._database.write() as connection:
            for digest in digests:
                connection.execute(blobs.delete().filter_by(tenant=self._tenant, digest=digest))
            connection.execute(trees.update().filter_by(tenant=self._tenant).values(is_whole=False))

    def add_tree(self, manifest: Manifest, origin: str) -> None:
        facts = TreeFacts(manifest.size, len(manifest.files), origin, is_whole=True)
        row = {"tenant": self._tenant, "digest": manifest.digest, **facts._asdict()}
        with self._database.write() as connection:
            connection.execute(upsert(trees), row)
