"""`skerry jobs`, `status` and `logs`."""

import time
from typing import Any

import click

from skerry.cli.options import connect, job_argument, jobs_argument, replica_option, role_option
from skerry.cli.streaming import LogPrinter, ending, show
from skerry.cli.terminal import json_option, print_json, print_table, say
from skerry.client.values import Status
from skerry.model.errors import NotFoundError
from skerry.model.states import State
from skerry.model.units import counted, format_duration, format_size

TABLE_ROWS = 30


@click.command()
@click.option("-a", "--all", "everything", is_flag=True, help="Every job, not just the latest.")
@click.option(
    "--state",
    "states",
    multiple=True,
    type=click.Choice([s.value for s in State], case_sensitive=False),
    metavar="STATE",
    help=f"Only jobs in this state: {', '.join(State)}.",
)
@click.option("--name", metavar="NAME", help="Only jobs with this name.")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="At most this many.")
@json_option
def jobs(
    everything: bool, states: tuple[str, ...], name: str | None, limit: int | None, as_json: bool
) -> None:
    """List jobs, the newest first. The table shows the latest; --json has all."""
    client = connect()
    if as_json or everything or limit:
        found, is_cut = client.jobs(states, name, limit), False
    else:
        found = client.jobs(states, name, TABLE_ROWS + 1)
        is_cut, found = len(found) > TABLE_ROWS, found[:TABLE_ROWS]
        if is_cut and not states:  # a long training must not drop off the list
            running = client.jobs([State.RUNNING], name, TABLE_ROWS)
            found += [job for job in running if int(job.id) < int(found[-1].id)]
    if as_json:
        print_json([job.to_json() for job in found])
    elif found:
        header = ("ID", "NAME", "STATE", "CLUSTER", "RESOURCES", "SUBMITTED", "TIME", "")
        print_table(header, [_row(job, time.time()) for job in found], state_column=2)
    else:
        say("no jobs match" if states or name else "no jobs yet; try `skerry run job.yaml`")
    if is_cut:
        say("there are older jobs; --all lists them")


@click.command()
@job_argument
@replica_option
@json_option
def status(job: str, replica: int | None, as_json: bool) -> None:
    """Show a job: where it is, why, and what has happened to it."""
    try:
        found = connect().job(job).status(replica)
    except NotFoundError:
        from skerry.cli.applying import show_if_applied

        if show_if_applied(job, as_json):
            return None
        raise
    if as_json:
        return print_json(found.to_json())
    facts: list[tuple[str, object]] = [
        ("job", f"{found.id}  {found.name}"),
        ("state", found.state),
        *(
            ("reason" if not index else "", line)
            for index, line in enumerate(found.reason.splitlines())
        ),
        ("cluster", found.cluster),
        ("address", found.address),
        ("resources", None if found.members else _resources(found)),
        ("exit code", found.exit_code),
        ("attempts", found.attempts or None),
    ]
    if found.replicas > 1:
        facts += [
            ("replicas", _counts(found.counts["states"])),
            ("clusters", _counts(found.counts["clusters"])),
        ]
    if len(found.instances) == 1:
        facts += _instance_facts(found.instances[0])
    facts += [("staging", _moving(one)) for one in getattr(found, "moving", ())]
    print_table((), [fact for fact in facts if fact[1] not in (None, "")], state_column=1)
    click.echo()
    if found.members:
        header: tuple[str, ...] = ("INSTANCE", "STATE", "HEALTH", "ADDRESS", "RESTARTS", "")
        print_table(header, [_member_row(one, found) for one in found.instances], state_column=1)
        click.echo()
    if found.members or len(found.instances) == 1:
        print_table((), [(_clock(event["at"]), event["text"]) for event in found.events])
    else:
        header = ("REPLICA", "STATE", "CLUSTER", "SETTINGS", "")
        print_table(header, [_replica_row(one) for one in found.instances], state_column=1)
        if found.replicas > len(found.instances):
            say(f"{found.replicas - len(found.instances):,} more; --replica N shows one")
    return None


@click.command()
@jobs_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.option(
    "-n",
    "--tail",
    type=click.IntRange(0),
    metavar="LINES",
    help="Start this many lines from the end.",
)
@click.option("--rank", type=click.IntRange(0), metavar="N", help="Only this node, without labels.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Only this attempt.")
@replica_option
@role_option
def logs(jobs: tuple[str, ...], follow: bool, role: str | None, **chosen: int | None) -> None:
    """Print a job's output. Lines are labelled where there are several nodes or replicas."""
    client = connect()
    found = client.wait(jobs, 0, may_time_out=True)
    for job in found:
        if (chosen["rank"] or 0) >= job.num_nodes and not job.members:
            raise click.BadParameter(
                f"job {job.id} has {counted(job.num_nodes, 'node')}", param_hint="--rank"
            )
    given = {key for key in ("rank", "replica") if chosen[key] is not None}
    given |= {"member"} if role in found[0].members else set()
    printer = LogPrinter(found, leave_out=given)
    news = client.stream([job.id for job in found], follow=follow, role=role, **chosen)
    for last in show(news, printer, since=time.time()):
        if follow:
            say(ending(last))
        elif not last.started_at and not last.state.is_final:
            say(f"job {last.id} is {last.state}, and has not started; -f waits for it")
        elif (chosen["attempt"] or 0) > last.attempts:
            say(f"job {last.id} has had {counted(last.attempts, 'attempt')}")


def _row(job: Status, now: float) -> tuple[object, ...]:
    ran = format_duration(max((job.ended_at or now) - job.started_at, 0)) if job.started_at else ""
    note = _counts(job.counts["states"]) if job.replicas > 1 else job.reason.partition("\n")[0]
    ago = f"{format_duration(max(round(now - job.submitted_at), 0))} ago"
    return (
        job.id,
        _cut(job.name, 40),
        job.state,
        job.cluster,
        _resources(job),
        ago,
        ran,
        _cut(note, 60),
    )


def _replica_row(instance: dict[str, Any]) -> tuple[object, ...]:
    return (
        instance["replica"],
        instance["state"],
        instance["cluster"],
        _settings(instance),
        instance["reason"],
    )


def _member_row(instance: dict[str, Any], job: Status) -> tuple[object, ...]:
    replica = f"{instance['replica']}/" if job.replicas > 1 else ""
    return (
        f"{replica}{instance['role']}-{instance['index']}",
        instance["state"],
        None if State(instance["state"]).is_final else instance["health"],
        instance["address"],
        max(len(instance["attempts"]) - 1, 0),
        instance["reason"],
    )


def _instance_facts(instance: dict[str, Any]) -> list[tuple[str, object]]:
    facts: list[tuple[str, object]] = [("settings", _settings(instance))]
    if instance["state"] == State.RUNNING:
        facts += [("health", instance["health"])]
    submissions = instance["attempts"][-1]["submissions"] if instance["attempts"] else []
    for submission in submissions[-1:]:
        facts += [("engine id", submission["engine_id"])]
        if not submission["engine_id"]:
            facts += [("nodes", ", ".join(map(_slot, submission["slots"])))]
    if output := instance["output"]:
        where = f", only copy at {output['only_copy']}" if output["only_copy"] else ""
        facts += [("output", format_size(output["size"]) + where)]
    return facts


def _slot(slot: dict[str, Any]) -> str:
    if not (devices := slot["devices"]):
        return str(slot["node"])
    return f"{slot['node']} ({devices['model'] or 'device'} {','.join(map(str, devices['ids']))})"


def _settings(instance: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in instance["variables"].items())


def _moving(transfer: dict[str, Any]) -> str:
    done = (
        f"{format_size(min(transfer['sent'], transfer['size']))} of {format_size(transfer['size'])}"
    )
    return f"{transfer['name']} to {transfer['cluster']}: {done}"


def _resources(job: Status) -> str:
    if job.members:
        return counted(len(job.members), "instance")
    return f"{job.num_nodes} x {job.resources}" if job.num_nodes > 1 else str(job.resources)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def _clock(at: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(at))


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
