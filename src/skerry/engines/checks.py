"""`skerry clusters check`: each thing that a job will need, in the order that it needs them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from shlex import quote

from skerry.artifacts.copies import free_disk
from skerry.engines.engine import Engine, Finding, Survey
from skerry.engines.init import after_init
from skerry.model.cluster import Cluster
from skerry.model.errors import NeedsLoginError, SkerryError, UnreachableError
from skerry.model.units import GIB, counted, format_size
from skerry.sites.shell import ScriptError
from skerry.sites.site import AT_ONCE, Site

TOOLS = "tar find xargs stat awk sed grep head tail tr sort wc df cp mv rm mkdir sleep env"
LITTLE_DISK = GIB

_WRITE_AND_RUN = """\
file=check-$$; trap 'rm -f $file' EXIT
echo '#!/bin/sh' >$file && chmod +x $file && ./$file"""


def findings(engine: Engine) -> Iterator[Finding]:
    """It stops where the rest could only fail for the same reason."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        by_site = list(pool.map(lambda site: list(_of_site(site, engine.cluster)), engine.sites))
    for site, found in zip(engine.sites, by_site, strict=True):
        where = f"{site.name}: " if len(by_site) > 1 else ""
        yield from (replace(one, what=where + one.what) for one in found)
    if all(found[0].problem for found in by_site):
        return
    try:
        yield from _of_survey(engine.survey())
        yield from engine.check()
    except SkerryError as error:
        yield Finding("its engine answers", str(error))


def _of_site(site: Site, cluster: Cluster) -> Iterator[Finding]:
    what = "a shell opens in its folder"
    try:
        site.run(":")
    except NeedsLoginError as error:
        yield Finding(what, str(error))
        return
    except UnreachableError as error:
        is_ssh = cluster.type == "ssh" or cluster.ssh
        advice = f"see whether `ssh {cluster.ssh or site.name}` works by hand" if is_ssh else ""
        yield Finding(what, str(error), advice)
        return
    except SkerryError as error:
        yield Finding(what, str(error), "set `root` to a folder that you may write to")
        return
    yield Finding(f"a shell opens in {site.root}")

    def tried(what: str, script: str, advice: str) -> Finding:
        try:
            site.run(script)
        except (ScriptError, UnreachableError) as error:
            return Finding(what, str(error), advice)
        return Finding(what)

    advice = "set `root` to a folder that is writable, within quota and not mounted noexec"
    yield tried("programs can be written and run there", _WRITE_AND_RUN, advice)
    lacks = f'for tool in {TOOLS}; do command -v $tool || {{ echo "no $tool" >&2; exit 1; }}; done'
    yield tried("the usual file tools are there", lacks, "install it, or busybox")
    if cluster.init:
        script = after_init(":", f"eval {quote(cluster.init)}")
        yield tried(
            "`init` succeeds", script, "mend it, unless it is meant for compute nodes alone"
        )
    if (free := free_disk(site)) is not None:
        problem = "that is little" if free < LITTLE_DISK else ""
        yield Finding(f"{format_size(free)} of disk is free", problem, "run `skerry data gc`")


def _of_survey(survey: Survey) -> Iterator[Finding]:
    yield Finding(f"it shows {counted(len(survey.nodes), 'node')}")
    if survey.image_runtime:
        yield Finding(f"images run with {survey.image_runtime}")
    else:
        yield Finding("it has no apptainer, podman or docker, so jobs with an image go elsewhere")
