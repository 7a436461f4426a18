"""Makes a job's output a dataset, or copies it to S3. Every step is safe to repeat."""

import posixpath
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import sqlalchemy as sa

from skerry.artifacts import folders
from skerry.artifacts.archive import CHUNK, HardLink, Member
from skerry.artifacts.manifest import LINK, Manifest
from skerry.artifacts.sources import peer
from skerry.control import events as ev
from skerry.control.database import upsert
from skerry.control.datasets import Place, Version, narrowest
from skerry.control.origins import version_of
from skerry.control.outputs import Part
from skerry.control.records import Instance, Output
from skerry.control.schema.files import publications
from skerry.control.services import Services
from skerry.model.accounts import Caller
from skerry.model.errors import InvalidError, SkerryError, UnreachableError
from skerry.model.sources import normalized, scheme_of, split_version
from skerry.model.units import counted

UPLOADS_AT_ONCE = 16


def published(services: Services, instance: Instance, collected: ev.Collected) -> ev.Collected:
    """The last step of collecting, so that a job reads as succeeded only once it has published."""
    outcome = collected.submission.outcome
    if not (instance.job.spec.publish and collected.submission.counts):
        return collected
    if not (outcome and outcome.is_success):
        return collected
    try:
        note = _publish(services, instance, collected.output)
    except SkerryError as error:
        if isinstance(error, UnreachableError) and not instance.is_cancelled:
            raise
        return replace(collected, failure=f"it ran, but cannot publish: {error}")
    return replace(collected, note="; ".join(filter(None, [collected.note, note])))


def _publish(services: Services, instance: Instance, output: Output | None) -> str:
    """The last replica to succeed publishes them all. Returns a line for the job's history."""
    job, ours = instance.job, publications.c.job == instance.job.id
    own = {"job": job.id, "position": instance.position, "output": output and output._asdict()}
    with services.database.write() as connection:
        if note := connection.scalar(sa.select(sa.func.max(publications.c.note)).where(ours)):
            return str(note)
        connection.execute(upsert(publications), own | {"note": ""})
        if connection.scalar(sa.select(sa.func.count()).where(ours)) != len(job.instances):
            return ""
        rows = connection.execute(publications.select().where(ours)).all()
    outputs = {row.position: row.output and Output(**row.output) for row in rows}
    if not (parts := services.outputs.parts(job.id, newer=outputs)):
        raise InvalidError("it wrote nothing to $SKERRY_OUTPUT")
    target = normalized(job.spec.publish or "")
    if scheme_of(target) == "s3":
        services.accounts.check_grant(job.tenant, target)
        note = _upload(services.outputs.members(job.tenant, parts), target.rstrip("/"))
    else:
        caller, name = Caller(job.tenant, job.user), split_version(target)[0]
        version = version_from_output(services, caller, name, job.id, parts)._replace(job=job.id)
        note = f"published as dataset:{services.catalogue.datasets.add(version)[0]}"
    with services.database.write() as connection:
        connection.execute(publications.update().filter_by(job=job.id, position=0), {"note": note})
    return note


def version_from_output(
    services: Services, caller: Caller, name: str, job_id: int, parts: Sequence[Part]
) -> Version:
    """An output that stayed at its cluster is registered where it lies."""
    tenant, outputs, datasets = caller.tenant, services.outputs, services.catalogue.datasets
    store, last = services.catalogue.store(tenant), datasets.latest(tenant, name)
    bounds = narrowest([datasets.bounds_of_job(job_id), last.clusters if last else None])
    if bounds == []:
        raise InvalidError(f"{name} and job {job_id} must stay in clusters that do not overlap")
    places: dict[str, Place] = {}
    if all(part.output.digest for part in parts):
        manifest = Manifest.of(outputs.entries(tenant, parts))
        if store.add_tree(manifest):
            raise InvalidError(f"the stored output of job {job_id} is damaged")
    elif not parts[0].prefix:
        site = outputs.site_with(parts[0])
        folder = f"{site.root}/{parts[0].path}"
        manifest, seal = peer.pin(site, folder, "targets", f"at://{tenant}/{name}")
        places[parts[0].output.cluster] = {"folder": folder, "seals": {site.name: seal}}
        store.add_tree(manifest)
    elif bounds:
        raise InvalidError("replicas of a confined job cannot publish; add a job to join them")
    else:
        manifest = folders.absorb(store, [outputs.members(tenant, parts)])
    version = version_of(tenant, caller.user, name, f"job:{job_id}", manifest)
    return version._replace(places=places, clusters=bounds)


def _upload(members: Iterable[Member], prefix: str) -> str:
    from skerry.artifacts import buckets  # libcurl is slow to load

    client, files, links = buckets.connect(), 0, 0
    under_way: deque[Future[None]] = deque()
    with ThreadPoolExecutor(UPLOADS_AT_ONCE) as threads:
        for entry, chunks in members:
            uri = posixpath.join(prefix, entry.path)
            files, links = files + entry.is_file, links + (entry.kind == LINK)
            while under_way and (len(under_way) > UPLOADS_AT_ONCE or isinstance(entry, HardLink)):
                under_way.popleft().result()
            if isinstance(entry, HardLink):
                with buckets.s3_errors(), client.open(f"{prefix}/{entry.content}") as first:
                    client.put(uri, first)
            elif entry.size > 2 * CHUNK:
                buckets.put_chunks(client, uri, chunks)
            elif entry.is_file:
                under_way.append(threads.submit(buckets.put_chunks, client, uri, list(chunks)))
        for upload in under_way:
            upload.result()
    left_out = f", without {counted(links, 'link')}, which S3 cannot hold" if links else ""
    return f"published {counted(files, 'file')} to {prefix}{left_out}"
