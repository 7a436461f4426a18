"""What an engine is handed for one submission."""

import time
from collections.abc import Callable, Mapping

from skerry.control import rank_tables
from skerry.control.actions import Errand
from skerry.control.packing import Luggage
from skerry.control.records import Instance
from skerry.control.serving.briefing import ENDPOINTS
from skerry.engines.engine import GATE_TIMEOUT, Launch


def launch_of(
    errand: Errand,
    luggage: Luggage,
    secrets: Mapping[str, str],
    handle_of: Callable[[str], str],
    max_time: float | None,
) -> Launch:
    instance, submission, job = errand.instance, errand.submission, errand.instance.job
    spec, time_left = luggage.spec, _time_left(instance)
    if instance.replica.variables:
        spec = spec.model_copy(update={"envs": spec.envs | instance.replica.variables})
    variables = {
        "SKERRY_JOB_ID": str(job.id),
        "SKERRY_ATTEMPT": str(len(instance.attempts)),
        "SKERRY_REPLICA": str(instance.replica.number),
        "SKERRY_NUM_REPLICAS": str(job.num_replicas),
    }
    paths = luggage.paths | {"SKERRY_OUTPUT": errand.output_path}
    if job.search_path and errand.engine.cluster.type == "local":
        variables["PATH"] = job.search_path
    if role := job.spec.cast.get(instance.role):
        variables |= {"SKERRY_ROLE": instance.role, "SKERRY_INSTANCE": str(instance.index)}
        paths["SKERRY_ENDPOINTS_FILE"] = f"{errand.folder}/{ENDPOINTS}"
        paths["GLOBAL_RANK_TABLE_FILE"] = f"{errand.folder}/{rank_tables.GLOBAL_TABLE}"
    images = [supply.need.key for supply in luggage.supplies if supply.need.kind == "image"]
    needs_segments = spec.resume and max_time and (time_left is None or time_left > max_time)
    return Launch(
        submission.name,
        spec,
        submission.slots,
        variables,
        paths,
        code=luggage.code,
        image=handle_of(images[0]) if images else "",
        still_there=tuple(
            filter(None, (supply.still_there(submission.cluster) for supply in luggage.supplies))
        ),
        secrets={name: secrets[name] for name in spec.secrets},
        time_limit=time_left,
        segment=max_time if needs_segments else None,
        gate_timeout=GATE_TIMEOUT + _time_for_others(instance),
        server_opens_gate=submission.server_opens_gate,
        is_one_of_many=job.num_replicas > 1,
        prefers_its_slots=bool(role) and not submission.waits,
        entry=_entry_name(instance, submission.name) if role and role.entry else "",
    )


def _time_left(instance: Instance) -> float | None:
    """A service's limit is for its whole life, and that of a job with `resume` for all segments."""
    job, used = instance.job, 0.0
    if instance.role and job.started_at:
        used = time.time() - job.started_at
    elif job.spec.resume:
        used = instance.time_used()
    return job.spec.time_limit and max(job.spec.time_limit - used, 1)


def _time_for_others(instance: Instance) -> float:
    """A role that is after others waits at its gate until they are healthy."""
    spec = instance.job.spec
    if not (instance.role and spec.cast[instance.role].after):
        return 0
    return sum(spec.as_role(role).start_timeout for role in spec.roles if role != instance.role)


def _entry_name(instance: Instance, submission: str) -> str:
    """The same for all instances and attempts of one replica's entry role."""
    return f"{submission.rsplit('-', 3)[0]}-{instance.replica.number}"
