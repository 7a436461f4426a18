"""The arithmetic behind the charts."""

from contextlib import closing
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.control.database import Database, open_sqlite
from skerry.control.postgres import Postgres
from skerry.control.records import JobRecord, Submission
from skerry.control.schema.accounts import usage
from skerry.model.room import Devices, Node, Room, Slot
from skerry.server.dashboard import graph, text
from skerry.server.dashboard.node_map import ClusterMap, Standing
from skerry.server.dashboard.usage import STEPS, means

NOW, HOUR, STEP = 1_800_000_025.5, 3600, 60


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        opened = open_sqlite(tmp_path / "skerry.db")
    else:
        engine = Postgres(request.getfixturevalue("postgres").new_database()).engine()
        opened = Database(engine, engine, "the test's")
    with closing(opened):
        yield opened


def test_use_over_time_is_the_mean_of_what_was_held(database):
    random, rows = Random(0), []
    for job in range(300):
        start = NOW - random.uniform(0, 2 * HOUR)
        end = start + random.choice([0, 0.3, 20, 200, 5000]) * random.random()
        rows.append(
            {"job": job, "instance": 0, "attempt": 1, "user": "", "model": "", "price": None}
            | {"tenant": random.choice("xy"), "cluster": random.choice("ab")}
            | {"accelerators": random.choice([0, 1, 64]), "cpus": random.choice([0.5, 8])}
            | {"started_at": start, "ended_at": end if end < NOW else None}
        )
    with database.write() as connection:
        connection.execute(usage.insert(), rows)

    def mean(chosen, unit, step):
        since = NOW // STEP * STEP - (STEPS - 1 - step) * STEP
        until = min(since + STEP, NOW)
        spans = [min(r["ended_at"] or NOW, until) - max(r["started_at"], since) for r in chosen]
        return sum(r[unit] * max(s, 0) for r, s in zip(chosen, spans, strict=True)) / (
            until - since
        )

    for tenant in (None, "x"):
        found = means(database, tenant, HOUR, NOW)
        assert found.keys() == {"a", "b"}
        for cluster, series in found.items():
            chosen = [r for r in rows if r["cluster"] == cluster and tenant in (None, r["tenant"])]
            for unit, values in series._asdict().items():
                assert values == pytest.approx([mean(chosen, unit, n) for n in range(STEPS)])


@given(st.lists(st.sets(st.integers(0, 20), max_size=3), min_size=1, max_size=20))
def test_in_a_graph_no_boxes_overlap_and_arrows_point_right(wishes):
    needs = {one: [other for other in others if other < one] for one, others in enumerate(wishes)}
    places = graph.lay_out(needs)
    for one, (x, y) in places.items():
        assert all(places[other][0] + graph.WIDTH < x for other in needs[one])
        rivals = [place for other, place in places.items() if other != one]
        assert all(abs(x - a) > graph.WIDTH or abs(y - b) > graph.HEIGHT for a, b in rivals)


@pytest.mark.parametrize(
    ("state", "has_queue", "expected"),
    [
        ("ready", False, ["free 0", "job 1", "busy 2", "other 3"]),
        ("ready", True, ["busy 1 2 3", "free 0"]),
        ("unreachable", False, ["unknown 0", "job 1", "busy 2", "unknown 3"]),
    ],
)
def test_the_map_claims_no_more_than_is_known(state, has_queue, expected):
    def devices(*ids):
        return Devices("nvidia", "A100", ids)

    def holding(tenant, device):
        job = JobRecord(device, tenant, "", None, 0)
        return Standing(job, Submission("", "east", (Slot("n0", devices(device)),)))

    driver = SimpleNamespace(name="east", survey=None, health=lambda: (state, ""))
    driver.cluster = driver.engine = SimpleNamespace(type="any", has_queue=has_queue)
    node = Node("n0", Room(devices=(devices(0, 1, 2, 3),)), Room(devices=(devices(0),)))
    drawn = ClusterMap(driver, [node], "ours", [holding("ours", 1), holding("theirs", 2)])
    assert [" ".join([b.use, *map(str, b.ids)]) for b in drawn.blocks(node)] == expected


def test_words():
    assert text.id_ranges([0, 1, 2, 5, 7, 8]) == "0\N{EN DASH}2, 5, 7\N{EN DASH}8"
    assert text.prose("run `a <b>` \x1b&") == "run <code>a &lt;b&gt;</code> \\x1b&amp;"
