"""The figures for people: as a table, or as a picture with a panel for each."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from skerry.model.errors import InvalidError
from skerry.model.units import counted, format_duration, format_size
from skerry.simulator.figures import Figures
from skerry.simulator.scenario import Scenario

FORMATS = (".png", ".svg", ".pdf")
# The field, its heading, and how it is written.
COLUMNS = (
    ("mean_wait", "mean wait", format_duration),
    ("p99_wait", "p99 wait", format_duration),
    ("p99_wait_large", "p99 wait, 8 or more", format_duration),
    ("mean_jct", "mean time to finish", format_duration),
    ("bytes_moved", "moved", format_size),
    ("utilization", "in use", "{:.0%}".format),
)


def written(figures: Figures) -> list[str]:
    values = [(getattr(figures, field), write) for field, _, write in COLUMNS]
    return ["-" if value is None else write(value) for value, write in values]


def describe(scenario: Scenario) -> str:
    trace = scenario.trace
    sizes = ", ".join(f"{site} {n * scenario.node_size:,}" for site, n in scenario.nodes.items())
    left_out = f" ({trace.skipped:,} more did not run to an end)" if trace.skipped else ""
    return (
        f"{counted(len(trace.jobs), 'job')}{left_out} over "
        f"{format_duration(trace.jobs[-1].submitted_at)}, "
        f"on {counted(scenario.accelerators, trace.unit)}: {sizes}"
    )


def table(results: Mapping[str, Figures]) -> str:
    rows = [["strategy", *(heading for _, heading, _ in COLUMNS)]]
    rows += [[name, *written(figures)] for name, figures in results.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def check_can_plot(path: Path) -> None:
    """Before the replay, which may take minutes."""
    if path.suffix.lower() not in FORMATS:
        raise InvalidError(f"{path}: a plot's name ends in {', '.join(FORMATS)}")
    if not path.parent.is_dir():
        raise InvalidError(f"{path}: there is no folder {path.parent}")
    if find_spec("matplotlib") is None:
        raise InvalidError("--plot needs matplotlib: pip install matplotlib")


def plot(results: Mapping[str, Figures], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 2.4 + 0.7 * len(results)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    labels = [written(figures) for figures in results.values()]
    colours = [f"C{index}" for index in range(len(results))]
    for index, (field, heading, _) in enumerate(COLUMNS):
        axes = figure.add_subplot(2, 3, index + 1)
        values = [getattr(figures, field) or 0 for figures in results.values()]
        bars = axes.barh(list(results), values, color=colours)
        axes.bar_label(bars, [row[index] for row in labels], padding=3)
        axes.set(title=heading, xticks=[], xlim=(0, max(values) * 1.3 or 1))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    try:
        figure.savefig(path)
    except OSError as error:
        raise InvalidError(f"{path}: {error.strerror}") from None
