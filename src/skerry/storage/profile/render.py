"""A job's profile as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from skerry.storage.profile.figures import Figures, format_duration, format_size
from skerry.storage.profile.summary import Summary
from skerry.storage.profile.verdicts import verdicts

_NAMES = ("RANK", "BACK END", "OPERATION")
_NUMBERS = ("CALLS", "HIT", "MISS", "ERROR", "BYTES", "TIME", "P50", "P99")


def to_json(summary: Summary) -> dict[str, Any]:
    def entry(backend: str, operation: str, figures: Figures) -> dict[str, Any]:
        quantiles = {"p50": figures.quantile(0.5), "p99": figures.quantile(0.99)}
        names = {"backend": backend, "operation": operation, "total": figures.total}
        return names | figures.to_json() | quantiles

    slowest = summary.slowest_rank
    return {
        "seconds": dict(summary.seconds),
        "totals": [entry(*names, figures) for names, figures in summary.totals.items()],
        "ranks": [
            line.rank._asdict() | entry(line.backend, line.operation, figures)
            for line, figures in summary.lines.items()
        ],
        "slowest_rank": slowest and slowest._asdict() | {"waited": summary.waits[slowest]},
        "verdicts": verdicts(summary),
        "unreadable_reports": summary.unreadable_reports,
    }


def to_text(summary: Summary) -> str:
    phases = (f"{phase} {format_duration(seconds)}" for phase, seconds in summary.seconds.items())
    paragraphs = [[", ".join(phases)]]
    if summary.lines:
        paragraphs += [_table(summary), _notes(summary)]
    else:
        paragraphs.append(
            ["No I/O has been reported. Only skerry.storage and petrel_client report."]
        )
    if summary.unreadable_reports:
        paragraphs.append([f"Unreadable reports, left out: {summary.unreadable_reports}"])
    paragraphs.append(verdicts(summary))
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _table(summary: Summary) -> list[str]:
    rows: list[tuple[str, ...]] = [(*_NAMES, *_NUMBERS)]
    rows += [(*map(str, line), *_cells(figures)) for line, figures in summary.lines.items()]
    if len(summary.waits) > 1:
        rows += [("all", *names, *_cells(figures)) for names, figures in summary.totals.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [_aligned(row, widths) for row in rows]


def _aligned(row: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join(
        cell.ljust(width) if column < len(_NAMES) else cell.rjust(width)
        for column, (cell, width) in enumerate(zip(row, widths, strict=True))
    )


def _cells(figures: Figures) -> list[str]:
    counts = figures.total, figures.hits, figures.misses, figures.errors.total()
    quantiles = figures.quantile(0.5), figures.quantile(0.99)
    return [
        *(f"{count:,}" for count in counts),
        format_size(figures.bytes),
        format_duration(figures.seconds),
        *("-" if seconds is None else format_duration(seconds) for seconds in quantiles),
    ]


def _notes(summary: Summary) -> list[str]:
    notes = [
        f"Errors in {backend} {operation}: "
        + ", ".join(f"{error} {count:,}" for error, count in figures.errors.most_common())
        for (backend, operation), figures in summary.totals.items()
        if figures.errors
    ]
    if len(summary.waits) > 1 and (slowest := summary.slowest_rank):
        wait = format_duration(summary.waits[slowest])
        notes.append(f"Slowest: {slowest}, whose average thread or worker waited {wait}")
    return notes
