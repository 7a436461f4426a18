"""Images: a tag is pinned once, at submit, and the image is at a cluster before its job is."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from skerry.control.driver import Driver
from skerry.control.fleet import Fleet
from skerry.control.supplies import Delivery, Supply
from skerry.engines.engine import Finding
from skerry.model.cluster import Cluster
from skerry.model.errors import NotFoundError, SkerryError, UnreachableError
from skerry.model.images import Reference
from skerry.model.job import Job, Role, Variant
from skerry.scheduler import Need
from skerry.sites.shell import ScriptError
from skerry.sites.site import LONG_PATIENCE, Site

Part = TypeVar("Part", bound=Variant | Role)


class Pins:
    """The tags of one submit, so that all its jobs, nodes and attempts run the same image."""

    def __init__(self, drivers: Iterable[Driver]) -> None:
        self._drivers = list(drivers)
        self._pinned: dict[str, str] = {}

    def pin(self, spec: Job) -> Job:
        """Raises `NotFoundError` for an image that its registry does not have."""
        changes = {
            key: {name: self._pin_own(part) for name, part in parts.items()}
            for key in ("per_cluster", "roles")
            if (parts := getattr(spec, key))
        }
        return self._pin_own(spec.model_copy(update=changes) if changes else spec)

    def _pin_own(self, part: Part) -> Part:
        if not part.image:
            return part
        if part.image not in self._pinned:
            self._pinned[part.image] = self._resolved(part.image)
        return part.model_copy(update={"image": self._pinned[part.image]})  # type: ignore[return-value]

    def _resolved(self, given: str) -> str:
        """A registry may answer a cluster and not this machine. Then the tag has to do."""
        image = Reference.parse(given)
        if not image.digest and any(not d.survey or d.survey.image_runtime for d in self._drivers):
            with suppress(UnreachableError):
                image = replace(image, digest=_digest_of(image, self._drivers))
        return str(image) if image.digest else given.removeprefix("docker://")


class ImageSupply(Supply):
    moves_bytes = False  # the site pulls it

    def __init__(self, reference: str, job_id: int, fleet: Fleet) -> None:
        self._reference, self._fleet = reference, fleet
        self._image = Reference.parse(reference)
        if self._image.digest:
            self.need = Need("image", f"image/{reference}", 0, "image")
        else:  # the tag may have moved since another job pulled it
            name = f"image {reference} (not pinned, as its registry did not answer this machine)"
            self.need = Need("image", f"image/{reference}/{job_id}", 0, name)

    def is_at(self, site: Site) -> bool:
        owners = (driver for driver in self._fleet if site in driver.engine.sites)
        return all(owner.engine.has_image(site, self._name_at(owner)) for owner in owners)

    def bring(self, site: Site, delivery: Delivery) -> None:
        self.deliver(delivery)

    def deliver(self, delivery: Delivery) -> str:
        there = self._name_at(delivery.driver)
        if there != self._reference:
            self._copy(Reference.parse(there))
        return delivery.driver.engine.load_image(there)

    def _name_at(self, driver: Driver) -> str:
        registry, _, folder = driver.cluster.registry_path.partition("/")
        if registry in ("", self._image.registry) or not self._image.digest:
            return self._reference
        repository = f"{folder}/{self._image.repository}".lstrip("/")
        return str(Reference(registry, repository, digest=self._image.digest))

    def _copy(self, copy: Reference) -> None:
        with suppress(NotFoundError, UnreachableError):
            _digest_of(copy, self._fleet)
            return
        # Under a tag, since registries clear out what has none.
        tagged = Reference(copy.registry, copy.repository, tag=copy.digest.replace(":", "-"))
        command = ["skopeo", "--insecure-policy", "copy", "-q", "--all", "--preserve-digests"]
        for end, image in (("src", self._image), ("dest", tagged)):
            command += [f"--{end}-tls-verify=false"] * _is_plain(image, self._fleet)
        command += ["--retry-times=2", f"docker://{self._image}", f"docker://{tagged}"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=LONG_PATIENCE)
        except FileNotFoundError:
            raise SkerryError(f"install skopeo here, to copy it to {copy.registry}") from None
        except subprocess.TimeoutExpired:
            raise UnreachableError(f"its copy to {copy.registry} took too long") from None
        if done.returncode:
            said = re.sub(r'^time=.*? msg="(.*)"$', r"\1", done.stderr.strip(), flags=re.M)
            is_outage = re.search(r"dial tcp|i/o timeout|connection reset", said)
            raise (UnreachableError if is_outage else ScriptError)(f"skopeo: {said}")


def registry_findings(cluster: Cluster) -> Iterator[Finding]:
    """For `skerry clusters check`."""
    from skerry.control.registries import digest_of

    if not cluster.registry:
        return
    trial = Reference.parse(f"{cluster.registry_path}/skerry-check")
    problem = ""
    try:
        with suppress(NotFoundError):
            digest_of(trial, bool(cluster.plain_registry))
    except UnreachableError as error:
        problem = "" if "answered 40" in str(error) else str(error)
    advice = "a registry without TLS is written with http://"
    yield Finding(f"{trial.registry} answers this machine", problem, advice)
    problem = "" if shutil.which("skopeo") else "skopeo is not on the server's PATH"
    yield Finding("images can be copied there", problem, "install skopeo")


def _digest_of(image: Reference, drivers: Iterable[Driver]) -> str:
    from skerry.control.registries import digest_of  # most servers never need urllib

    return digest_of(image, _is_plain(image, drivers))


def _is_plain(image: Reference, drivers: Iterable[Driver]) -> bool:
    """HTTPS, unless a cluster's entry gives that very registry with http://."""
    return any(driver.cluster.plain_registry == image.registry for driver in drivers)
