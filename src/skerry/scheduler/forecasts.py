"""When a gang should have room, and on which nodes, as the jobs there end."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from heapq import nsmallest
from math import inf
from typing import NamedTuple

from skerry.scheduler.bundles import Member, Space, pack
from skerry.scheduler.nodes import Fit, NodeRoom, Portion


class Forecast(NamedTuple):
    at: float
    stands_until: float
    fit: Fit


def forecast_on(
    nodes: Iterable[NodeRoom], portion: Portion, num_nodes: int, now: float
) -> Forecast:
    times: list[tuple[float, int, NodeRoom]] = []
    stands_until = inf
    for node in nodes:
        at, until = node.forecast(portion, now)
        if until < stands_until:
            stands_until = until
        if at < inf or node.could_hold(portion):
            times.append((at, len(times), node))
    first = nsmallest(num_nodes, times)
    return Forecast(first[-1][0], stands_until, Fit(portion, [node for _, _, node in first]))


def forecast_bundle(nodes: Collection[NodeRoom], members: Sequence[Member], now: float) -> Forecast:
    ends = {hold: hold.expected_end(now) for node in nodes for hold in node.holds}

    def fit_at(time: float) -> Fit | None:
        spaces = {
            node: Space.idle(node, plus=(h.portion for h in node.holds if ends[h][0] <= time))
            for node in nodes
        }
        return pack(members, spaces)

    times = sorted({-inf, *(end for end, _ in ends.values())} - {inf})
    first = bisect_left(times, True, key=lambda time: fit_at(time) is not None)
    if first < len(times):
        at, fit = times[first], fit_at(times[first])
    else:
        at, fit = inf, pack(members, {node: Space.whole(node) for node in nodes})
    assert fit
    return Forecast(at, min((until for _, until in ends.values()), default=inf), fit)


def fence_clears_at(node: NodeRoom, now: float) -> float:
    """When all that is fenced off on the node should be free."""
    space = Space.idle(node, less=node.fence)
    ends = {hold: hold.expected_end(now)[0] for hold in node.holds}
    at = -inf
    for hold in sorted(ends, key=ends.__getitem__):
        if not space.is_overdrawn:
            break
        space.add(hold.portion, +1)
        at = ends[hold]
    return inf if space.is_overdrawn else at
