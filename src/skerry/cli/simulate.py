"""`skerry simulate`: replay a trace through the scheduler."""

from pathlib import Path
from typing import Literal

import click

from skerry.cli.terminal import print_json

DEFAULT_LOAD = 0.65


@click.command()
@click.argument("trace_file", metavar="TRACE", type=click.Path(path_type=Path))
@click.option(
    "--sites",
    default="40,30,20,10",
    show_default=True,
    help="Each site's share, or its name and number of accelerators: east=64,west=32.",
)
@click.option(
    "--load",
    type=float,
    help="Size the sites so that the trace keeps this part of them busy. "
    f"[default: {DEFAULT_LOAD}, unless the sites are named]",
)
@click.option("--add", metavar="SITE=N", multiple=True, help="What if it had N more accelerators?")
@click.option(
    "--node-size",
    type=click.IntRange(1, 1024),
    default=8,
    show_default=True,
    help="Accelerators on a node.",
)
@click.option(
    "--strategy",
    "strategies",
    default=["soonest,headroom"],
    multiple=True,
    show_default=True,
    help="The strategies to compare, or `all`.",
)
@click.option(
    "--order",
    type=click.Choice(["fair", "fifo"], case_sensitive=False),
    help="One order of the queue for all. [default: fair for soonest, fifo for the others]",
)
@click.option("--seed", default=0, show_default=True, help="Draws the datasets and links.")
@click.option("--no-data", is_flag=True, help="Jobs read no datasets.")
@click.option(
    "--plot",
    "picture",
    type=click.Path(path_type=Path),
    is_flag=False,
    flag_value="simulation.png",
    help="Draw the figures into this .png, .svg or .pdf file. [default: simulation.png]",
)
@click.option("--json", "as_json", is_flag=True, help="Print each strategy's figures as JSON.")
def simulate(
    trace_file: Path,
    sites: str,
    load: float | None,
    add: tuple[str, ...],
    node_size: int,
    strategies: tuple[str, ...],
    order: Literal["fair", "fifo"] | None,
    seed: int,
    no_data: bool,
    picture: Path | None,
    as_json: bool,
) -> None:
    """Replay a trace through the scheduler, and compare strategies.

    TRACE is the Philly CSV, a log in the Standard Workload Format, the output of sacct, or that of
    `skerry jobs --json --all`. It may be gzipped.
    """
    from dataclasses import asdict

    from skerry.scheduler import Policy
    from skerry.simulator import arguments, report, scenario
    from skerry.simulator.figures import figures_of
    from skerry.simulator.replay import replay
    from skerry.simulator.traces import read_trace

    if load is not None and not 0.001 <= load <= 10:
        raise click.BadParameter("give it as a fraction, such as 0.65", param_hint="--load")
    names = arguments.parse_strategies(",".join(strategies))
    sizes = arguments.parse_sites("--sites", sites)
    if picture:
        report.check_can_plot(picture)
    trace = read_trace(trace_file)
    if load is None and "=" in sites:
        nodes = arguments.whole_nodes("--sites", sizes, node_size)
    else:
        nodes = scenario.nodes_for_load(trace, sizes, load or DEFAULT_LOAD, node_size)
    added = arguments.parse_added(",".join(add), nodes, node_size) if add else {}
    setting = scenario.build(trace, nodes, node_size, seed, not no_data, added)

    click.echo(report.describe(setting), err=True)
    policy = Policy(order=order)
    results = {name: figures_of(setting, replay(setting, name, seed, policy)) for name in names}
    if as_json:
        print_json({name: asdict(each) for name, each in results.items()})
    else:
        click.echo(report.table(results))
    if shrunk := results[names[0]].jobs_shrunk:
        click.echo(f"Larger than every site, and run for longer on the largest: {shrunk}", err=True)
    if picture:
        report.plot(results, f"{trace_file.name}: {report.describe(setting)}", picture)
        click.echo(f"Drew {picture}", err=True)
