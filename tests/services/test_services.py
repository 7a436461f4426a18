"""Services on this machine."""

import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.driver import is_alive, until
from tests.services.ascend import add_cluster, devices_of
from tests.services.small import FIRST, await_healthy, chat, forwarded, lives, tables_validate


def alone(skerry, **more):
    job = chat(skerry, **more)
    del job["roles"]
    return job


@pytest.mark.parametrize("dialect", ["hccl", "modelarts-a3"])
def test_a_dead_decode_node_restarts_that_instance_alone(skerry, dialect):
    add_cluster(skerry, nodes=2)
    skerry.submit(chat(skerry, rank_table=dialect))
    await_healthy(skerry, FIRST)
    with forwarded(skerry) as ask:
        before = json.loads(ask())
        tables_validate(skerry, before)
        engines = [*before["prefill"], *before["decode"]]
        devices = [d[:2] for one in engines for d in devices_of(one["table"]["server_list"])]
        assert len(devices) == len(set(devices)) == 16
        ports = [
            v
            for one in engines
            for k, v in one["environment"].items()
            if "_PORT" in k and k.startswith(("SKERRY", "MASTER"))
        ]
        assert len(ports) == len(set(ports)) == 8
        assert [one["environment"]["SKERRY_INSTANCE"] for one in engines] == ["0", "1", "0"]
        kv = [f"127.0.0.1:{one['environment']['SKERRY_PORT_KV']}" for one in before["prefill"]]
        assert engines[2]["endpoints"]["prefill.kv"] == kv

        pids = [skerry.logs("chat", role="decode", rank=rank).split()[1] for rank in (0, 1)]
        os.kill(int(pids[1]), signal.SIGKILL)
        await_healthy(skerry, FIRST | {"decode-0": 2, "router-0": 2})
        assert not is_alive(pids[0])
        after = json.loads(ask())
    tables_validate(skerry, after)
    assert after["prefill"][0]["environment"] == before["prefill"][0]["environment"]
    moved = f"127.0.0.1:{after['decode'][0]['environment']['SKERRY_PORT']}"
    assert after["prefill"][0]["endpoints"]["decode"] == [moved]
    assert "[decode-0 rank 1] process" in skerry("logs", "chat").stdout
    assert moved in skerry("status", "chat").stdout


def test_it_outlives_the_server_and_a_cancel_frees_everything(skerry):
    add_cluster(skerry, nodes=2)
    skerry.submit(chat(skerry))
    until(lambda: skerry.status("chat").state == "running")
    skerry.kill_server()
    await_healthy(skerry, FIRST)
    with forwarded(skerry) as ask:
        skerry.kill_server()
        assert len(json.loads(ask())["prefill"]) == 2
    assert lives(skerry) == dict.fromkeys(FIRST, ("healthy", 1))
    skerry("cancel", "chat")
    assert skerry.wait("chat").state == "cancelled"
    (cluster,) = skerry.client.clusters
    assert cluster["free"] == cluster["total"]


def test_all_roles_get_room_or_none(skerry):
    add_cluster(skerry, nodes=2)
    assert "no cluster can fit" in skerry.run(chat(skerry, decode=8), code=2).stderr
    other = skerry.submit({"resources": {"accelerators": "npu:1"}, "run": "sleep 300"})
    skerry.await_state(other, "running")
    skerry.submit(chat(skerry))
    until(
        lambda: "others still running" in skerry.status("chat").reason,
        what=lambda: skerry.status("chat"),
    )
    assert skerry.status("chat").attempts == 0
    skerry("cancel", other)
    await_healthy(skerry, FIRST)


def test_one_role_needs_no_roles_and_forward_carries_any_bytes(skerry):
    skerry.submit(alone(skerry))
    await_healthy(skerry, {"main-0": 1})
    assert skerry.json("status", "chat")["address"].startswith("127.0.0.1:")
    bodies = [random.Random(size).randbytes(size) for size in (*range(1, 20), 20_000_000)]
    with forwarded(skerry) as ask, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, bodies)) == bodies


def test_an_instance_that_falls_ill_is_restarted(skerry):
    skerry.submit(alone(skerry, health_timeout="1s"))
    await_healthy(skerry, {"main-0": 1})
    skerry("exec", "chat", "touch", "ill")
    await_healthy(skerry, {"main-0": 2})
    assert "unhealthy: /health answered 503" in skerry.history("chat")


def test_a_role_that_never_works_fails_the_service(skerry):
    add_cluster(skerry, nodes=2)
    job = chat(skerry, retries=1)
    job["roles"]["decode"] |= {"run": "sleep 300", "start_timeout": "1s"}
    done = skerry.run(job, code=1)
    assert "decode-0: it was not healthy for 1s" in done.stderr.splitlines()[-1]
    assert lives(skerry)["decode-0"] == ("starting", 2)
    assert skerry.logs("chat", role="router") == ""


def test_replicas_are_whole_copies_with_their_own_peers(skerry):
    add_cluster(skerry, nodes=4)
    skerry.submit(chat(skerry, replicas=2))
    until(lambda: [i["health"] for i in skerry.status("chat").instances] == ["healthy"] * 8, 90)
    skerry("cancel", "chat", "--replica", "0")
    until(lambda: skerry.status("chat").counts["states"] == {"running": 4, "cancelled": 4})
    with forwarded(skerry) as ask:
        assert {one["environment"]["SKERRY_REPLICA"] for one in json.loads(ask())["prefill"]} == {
            "1"
        }


def test_forward_says_why_it_cannot(skerry):
    assert "is no service" in skerry("forward", skerry.submit("run: sleep 300"), code=2).stderr


def test_a_variable_on_the_command_line_outranks_a_roles_own(skerry):
    roles = {"web": {"envs": {"A": "role", "B": "role"}}}
    service = {"kind": "service", "roles": roles, "run": "echo $A $B.; sleep 600"}
    assert skerry.await_log(skerry.submit(service, "-e", "A=typed"), ".") == "typed role.\n"
