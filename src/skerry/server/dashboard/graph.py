"""A job's set as a drawing: each job stands to the right of those that it waits for."""

from collections import defaultdict, deque
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

import sqlalchemy as sa

from skerry.control import views
from skerry.control.schema import batches, jobs
from skerry.server.context import Call

MOST_JOBS = 30
WIDTH, HEIGHT, ACROSS, DOWN = 168, 46, 216, 58


class Box(NamedTuple):
    job: views.View
    x: float
    y: float
    needs: list[int]


class Graph(NamedTuple):
    boxes: list[Box]
    arrows: list[str]  # SVG paths
    width: float
    height: float
    left_out: int
    box_size: tuple[int, int] = WIDTH, HEIGHT


def graph_of(call: Call, job_id: int) -> Graph | None:
    """None for a job that stands alone."""
    after = _set_of(call, job_id)
    kin = _nearest_first(after, job_id)
    if len(kin) < 2:
        return None
    where = [jobs.c.id.in_(kin[:MOST_JOBS])]
    listed = views.listing(call.services.database, call.caller, where=where)
    shown = {int(job["id"]): job for job in reversed(listed)}
    needs = {one: [other for other in after.get(one, ()) if other in shown] for one in shown}
    boxes = {one: Box(shown[one], x, y, needs[one]) for one, (x, y) in lay_out(needs).items()}
    return Graph(
        list(boxes.values()),
        [_arrow(boxes[other], boxes[one]) for one in needs for other in needs[one]],
        max(box.x for box in boxes.values()) + WIDTH,
        max(box.y for box in boxes.values()) + HEIGHT,
        len(kin) - len(boxes),
    )


def lay_out(needs: dict[int, list[int]]) -> dict[int, tuple[float, float]]:
    """Within a column, each job is level with those that it needs, as far as there is room."""
    depths: dict[int, int] = {}
    columns: dict[int, list[int]] = defaultdict(list)
    for one in TopologicalSorter(needs).static_order():
        depths[one] = max((depths[other] + 1 for other in needs[one]), default=0)
        columns[depths[one]].append(one)
    tallest = max(map(len, columns.values()))
    places: dict[int, tuple[float, float]] = {}
    for depth, column in sorted(columns.items()):
        column.sort(key=lambda one: (fmean([places[o][1] for o in needs[one]] or [0]), one))
        for row, one in enumerate(column):
            places[one] = depth * ACROSS, (row + (tallest - len(column)) / 2) * DOWN
    return places


def _set_of(call: Call, job_id: int) -> dict[int, list[int]]:
    """The jobs that were submitted with it, and what each waits for."""
    database = call.services.database
    ends = sa.select(batches.c.first_job, batches.c.last_job).where(batches.c.last_job >= job_id)
    found = database.rows(ends.order_by(batches.c.last_job).limit(1))
    if not found or found[0].first_job > job_id:
        return {}
    is_in_set = jobs.c.id.between(found[0].first_job, found[0].last_job)
    rows = database.rows(sa.select(jobs.c.id, jobs.c.spec["after"].label("after")).where(is_in_set))
    return {row.id: [int(other) for other in row.after or ()] for row in rows}


def _nearest_first(after: dict[int, list[int]], job_id: int) -> list[int]:
    """Those tied to the job and, of a small set, the others too."""
    links = defaultdict(list, {one: list(others) for one, others in after.items()})
    for one, others in after.items():
        for other in others:
            links[other].append(one)
    found, frontier = {job_id: None}, deque([job_id])
    while frontier:
        new = dict.fromkeys(other for other in links[frontier.popleft()] if other not in found)
        found |= new
        frontier.extend(new)
    is_small_set = len(after) <= MOST_JOBS and any(after.values())
    return list(found | dict.fromkeys(after if is_small_set else ()))


def _arrow(source: Box, target: Box) -> str:
    x0, y0, x1, y1 = source.x + WIDTH, source.y + HEIGHT / 2, target.x - 2, target.y + HEIGHT / 2
    bend = (ACROSS - WIDTH) / 2
    return f"M{x0} {y0}H{x1 - 2 * bend}C{x1 - bend} {y0} {x1 - bend} {y1} {x1} {y1}m-5-4 5 4-5 4"
