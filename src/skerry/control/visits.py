"""`skerry run --in`: a job's scripts, run inside an allocation after its work folder is updated."""

import secrets
import threading
from collections import defaultdict
from typing import Any
from weakref import WeakKeyDictionary

from skerry.artifacts import copies
from skerry.control.drafts import Draft
from skerry.control.records import JobRecord, Submission
from skerry.control.running import Running
from skerry.control.services import Services
from skerry.engines import wrapper
from skerry.engines.engine import folder_of
from skerry.model.errors import InvalidError
from skerry.model.job import Job
from skerry.model.sources import scheme_of, split_source
from skerry.sites.site import Site, try_each

MAX_NOTE = 64 * 1024
NO_TREE = "nothing"


def fixed_parts(spec: Job) -> dict[str, Any]:
    """What was brought for an allocation once, as its file named it."""
    return spec.model_dump(mode="json", include={"image", "inputs", "prepare", "secrets"})


class Visits:
    def __init__(self, services: Services, running: Running) -> None:
        self._services, self._running = services, running
        self._updating: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by cluster
        # The tree that each rank is known to hold.
        self._whole: WeakKeyDictionary[Submission, dict[int, str]] = WeakKeyDictionary()

    def prepare(self, job_id: int, draft: Draft) -> list[dict[str, list[str]]]:
        """For each rank, what to run beside it to start the job there, and to end it."""
        instance, submission = self._running.find(job_id)
        job, engine = instance.job, self._services.fleet[submission.cluster].engine
        spec = draft.spec.on(submission.cluster)
        self._check(job, submission, draft)
        folder = f"{folder_of(submission.name)}/visit.{secrets.token_hex(4)}"
        ranks = [dict[str, list[str]]() for _ in range(spec.num_nodes)]

        def make_ready(rank: int) -> None:
            site = engine.site_of(submission.slots[rank])
            with site.together():
                ranks[rank] = wrapper.write_visit(site, folder, spec, engine.cluster)
                if spec.workdir:
                    self._update(site, job, submission, rank, split_source(spec.workdir)[0])

        with self._updating[submission.cluster]:
            try_each(range(spec.num_nodes), make_ready)
        return ranks

    def _check(self, job: JobRecord, submission: Submission, draft: Draft) -> None:
        spec, devices = draft.spec.on(submission.cluster), submission.slots[0].devices
        if job.spec.kind != "allocation" or job.given is None:
            raise InvalidError(f"job {job.id} is not an allocation; `skerry alloc` makes one")
        if spec.kind != "job" or spec.num_replicas > 1 or spec.after or spec.publish:
            raise draft.fault("", "--in runs a plain job: no service, replicas, after or publish")
        if spec.num_nodes > len(submission.slots):
            raise draft.fault("num_nodes", f"allocation {job.id} has too few nodes")
        if spec.resources.accelerators and not any(
            devices and one.accepts(devices.kind, devices.model) and one.count <= len(devices.ids)
            for one in spec.resources.accelerators
        ):
            raise draft.fault(
                "resources", f"allocation {job.id} has {devices or 'no accelerators'}"
            )
        held = fixed_parts(Job.model_validate(job.given).on(submission.cluster))
        for key, value in fixed_parts(spec).items():
            if value and value != held[key]:
                problem = f"allocation {job.id} was made with other {key}; make a new one"
                raise draft.fault(key, problem)
        digest = split_source(spec.workdir or "")[0]
        if spec.workdir and not (
            scheme_of(spec.workdir) == "tree"
            and self._services.catalogue.is_uploaded(job.tenant, digest)
        ):
            raise draft.fault("workdir", f"{spec.workdir!r} has not been uploaded")

    def _update(
        self, site: Site, job: JobRecord, submission: Submission, rank: int, digest: str
    ) -> None:
        """A note lists the trees that the folder may hold files of: several, after a cut.

        It goes ahead of the update, and nothing follows, which would cost a round trip.
        """
        catalogue, folder = self._services.catalogue, folder_of(submission.name)
        note, first = f"{folder}/trees.{rank}", job.spec.on(submission.cluster).workdir
        known = self._whole.setdefault(submission, {})
        if whole := known.pop(rank, None):
            held = [whole]
        else:
            held = site.read(note, 0, MAX_NOTE).decode(errors="replace").split()
            held = held or [split_source(first)[0] if first else NO_TREE]
        if held != [digest]:
            site.replace({note: " ".join(dict.fromkeys([*held, digest]))})
            for old in held:
                old = old if catalogue.tree(job.tenant, old) else ""
                store, work = catalogue.store(job.tenant), f"{folder}/work.{rank}"
                copies.update(site, store, work, old, digest, lambda size: None)
        known[rank] = digest
