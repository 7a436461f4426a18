"""Pins a submit's inputs to the versions of today, and keeps jobs where their data must stay."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from skerry.artifacts.manifest import Manifest
from skerry.control.datasets import narrowest
from skerry.control.drafts import Draft
from skerry.control.origins import Origins
from skerry.control.services import Services
from skerry.model.accounts import Caller
from skerry.model.errors import ForbiddenError, InvalidError, SkerryError
from skerry.model.job import Job, Variant
from skerry.model.sources import (
    normalized,
    scheme_of,
    split_s3,
    split_source,
    split_version,
    tree_source,
)

Bounds = list[str] | None  # None for anywhere
Part = TypeVar("Part", bound=Variant)


class Inputs:
    def __init__(self, services: Services, caller: Caller, unsent: Mapping[str, int]) -> None:
        self._services, self._caller, self._unsent = services, caller, unsent
        self._catalogue, self._tenant = services.catalogue, caller.tenant
        self._pinned: dict[str, tuple[str, Bounds]] = {}  # so that a set's jobs all read the same

    def pin(self, draft: Draft, others: Mapping[str, Bounds]) -> tuple[Job, Bounds]:
        """`others` has the jobs that it waits for, by the names that it gives them."""
        spec, bounds = draft.spec, list[Bounds]()
        if not (spec.workdir or spec.inputs or spec.per_cluster or spec.publish):
            return spec, None

        def pin_own(part: Part) -> Part:
            with _blaming(draft, "workdir"):
                if part.workdir and scheme_of(part.workdir) != "tree":
                    raise InvalidError("the workdir must be a folder on the submitter's machine")
                if part.workdir:
                    self._pin_one(part.workdir)
            with _blaming(draft, "inputs"):
                found = {name: self._input(one, others) for name, one in part.inputs.items()}
            bounds.extend(within for _, within in found.values())
            inputs = {name: source for name, (source, _) in found.items()}
            return part.model_copy(update={"inputs": inputs}) if inputs else part

        spec = pin_own(spec)
        if special := {name: pin_own(part) for name, part in spec.per_cluster.items()}:
            spec = spec.model_copy(update={"per_cluster": special})
        if spec.publish:
            with _blaming(draft, "publish"):
                bounds.append(self._check_publish(spec, spec.publish, narrowest(bounds)))
        if (within := narrowest(bounds)) is None:
            return spec, None
        with _blaming(draft, "inputs"):
            return self._confined(spec, within), within

    def _input(self, source: str, others: Mapping[str, Bounds]) -> tuple[str, Bounds]:
        source, scheme = normalized(source), scheme_of(source)
        if scheme != "s3" and ".." in split_source(source)[1].split("/"):
            raise InvalidError(f"{source!r} leads out of its folder")
        if scheme == "job":
            return source, others[split_source(source)[0]]
        if scheme == "s3" and others:  # they may yet write there, so it is listed when they have
            split_s3(source)
            self._services.accounts.check_grant(self._tenant, source)
            return source, None
        return self._pin_one(source)

    def _pin_one(self, source: str) -> tuple[str, Bounds]:
        if source not in self._pinned:
            self._pinned[source] = self._look_up(source)
        return self._pinned[source]

    def _look_up(self, source: str) -> tuple[str, Bounds]:
        which, path = split_source(source)
        match scheme_of(source):
            case "tree":
                if not (which in self._unsent or self._catalogue.is_uploaded(self._tenant, which)):
                    raise InvalidError(f"{source!r} has not been uploaded")
                return source, None
            case "dataset":
                version = self._catalogue.datasets.find(self._tenant, which)[-1]
                if path:
                    manifest = self._catalogue.store(self._tenant).manifest(version.tree)
                    _require(manifest, f"{version.path}/{path}".lstrip("/"), str(version))
                return f"dataset:{version}/{path}".rstrip("/"), version.clusters
            case "s3" | "hf":
                manifest, path = Origins(self._services).pin(self._tenant, source)
                return tree_source(manifest.digest, path), None
        raise InvalidError(
            f"Skerry cannot read {source!r}; give a path, dataset:NAME, job:NAME, s3:// or hf://"
        )

    def _check_publish(self, spec: Job, target: str, within: Bounds) -> Bounds:
        """Returns the bounds of the dataset that it adds to."""
        if scheme_of(target) == "s3":
            split_s3(target)
            self._services.accounts.check_grant(self._tenant, normalized(target))
            if within is not None:
                raise InvalidError(
                    f"its output must stay within {', '.join(within)}, and not in S3"
                )
            return None
        name, number = split_version(target)
        if number is not None:
            raise InvalidError(f"publish takes a name alone, such as {name}; Skerry numbers it")
        last = self._catalogue.datasets.latest(self._tenant, name)
        bounds = last.clusters if last else None
        if spec.num_replicas > 1 and narrowest([within, bounds]) is not None:
            raise InvalidError("replicas of a confined job cannot publish; add a job to join them")
        return bounds

    def _confined(self, spec: Job, within: list[str]) -> Job:
        fleet, placement = self._services.fleet.seen_by(self._caller), spec.placement
        shares = [name for name, count in placement.assign.items() if count]
        allowed = narrowest([within, fleet, placement.clusters or None, shares or None]) or []
        # What hosts with no common folder write is merged at the server, outside the clusters.
        allowed = [
            c for c in allowed if spec.on(c).num_nodes == 1 or len(fleet[c].engine.sites) == 1
        ]
        if not allowed or set(shares).difference(allowed):
            where = f"within {', '.join(within)}" if within else "in clusters that do not overlap"
            raise InvalidError(f"its data must stay {where}, and it cannot run there as it asks")
        placement = placement.model_copy(update={"clusters": tuple(allowed)})
        return spec.model_copy(update={"placement": placement})


def _require(manifest: Manifest, path: str, name: str) -> None:
    if not any(entry.path == path for entry in manifest):
        raise InvalidError(f"there is no {path!r} in {name}")


@contextmanager
def _blaming(draft: Draft, key: str) -> Iterator[None]:
    try:
        yield
    except ForbiddenError:
        raise
    except SkerryError as error:
        raise draft.fault(key, str(error)) from None
