import json

import pytest

from skerry.ranktable import validate, waiting
from skerry.ranktable.modelarts import PATH_VARIABLE, RankTableTools
from tests.ranktable.tables import REMOVED, changed, hccl, platform, ranks

GROUP = "$.server_group_list[1]"
POD = f"{GROUP}.server_list[0]"


@pytest.fixture
def tools(saved, monkeypatch):
    def make(device_type="a2", table=None, **options):
        monkeypatch.setenv(PATH_VARIABLE, str(saved("global.json", table or platform())))
        return RankTableTools(device_type, **options)

    return make


def test_a2_merges_an_instances_pods_behind_the_scheduler(tools):
    groups = tools().gen_global_merged_rank_table(0, 1, [2, 1], 2, [3, 4])["server_group_list"]
    assert groups[0]["server_list"] == [{"server_id": "n0", "server_ip": "172.16.0.1"}]
    assert [ranks(group) for group in groups[1:]] == [
        [("n1", 2, 0), ("n1", 3, 1), ("n1", 0, 2), ("n1", 1, 3)],
        [("n2", 0, 0), ("n2", 1, 1)],
        [("n2", 2, 0), ("n2", 3, 1)],
    ]


def test_the_device_type():
    assert RankTableTools().device_type == "a2"
    assert RankTableTools(device_type="A3").device_type == "a3"
    with pytest.raises(ValueError, match="'a2' or 'a3', not '910b'"):
        RankTableTools("910b")


def test_group_ids_are_positions_and_unused_pods_do_not_matter(tools):
    table = changed(platform(), f"{GROUP}.group_id", "4")
    table = changed(table, "$.server_group_list[4].server_list[0].device", "pending")
    made = tools(table=table).gen_local_merged_rank_table([1])
    assert ranks(made) == [("n1", 0, 0), ("n1", 1, 1)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((0, 2, [1, 2, 3], 1, [4]), "3 prefill pods cannot be shared equally among 2 instances"),
        ((0, 1, [1], 2, [3]), "1 decode pod cannot"),
        ((0, 1, [], 1, [3]), "0 prefill pods cannot"),
        ((0, 0, [1], 1, [3]), "at least one prefill instance"),
        ((0, 1, [1, 3], 1, [4]), 'on "n1" and "n2"'),
        ((0, 1, [1], 1, [1]), "position 1 is given twice"),
        ((0, 1, [0], 1, [1]), "has no devices"),
        ((0, 1, [5], 1, [1]), "no group at position 5"),
        ((-1, 1, [2], 1, [1]), "no group at position -1"),
    ],
)
def test_arguments_that_would_spoil_a_table(arguments, cause, tools):
    with pytest.raises(ValueError, match=cause):
        tools().gen_global_merged_rank_table(*arguments)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (changed(platform(), f"{GROUP}.server_list", hccl()["server_list"]), "has 2 servers"),
        (changed(platform(), f"{GROUP}.server_list", []), "has no server"),
        (changed(platform(), f"{POD}.device[0].device_id", REMOVED), "device_id"),
        (changed(platform(), f"{POD}.device[0].device_id", "2"), "both list device 2"),
        (changed(platform(), f"{POD}.device[0]", None), "must be an object"),
        (changed(platform(), "$.server_group_list[0]", None), "not a server_group_list"),
        (hccl(), "not a server_group_list"),
        (platform() | {"status": "failed"}, "status 'failed'"),
    ],
)
def test_platform_tables_that_would_lose_devices(table, cause, tools):
    with pytest.raises(ValueError, match=cause):
        tools(table=table).gen_local_merged_rank_table([1, 2])


def test_a_wrong_value_is_copied_but_not_in_silence(tools, caplog):
    table = changed(platform(), f"{POD}.device[0].device_ip", "10.*.*.1")
    made = tools(table=table).gen_local_merged_rank_table([1])
    assert made["server_list"][0]["device"][0]["device_ip"] == "10.*.*.1"
    assert "is not an IP address" in caplog.text


def test_a3_keeps_super_pod_fields_and_a2_has_none(tools):
    table = platform()
    for position in (1, 3):
        group = table["server_group_list"][position]
        [pod] = group["server_list"]
        members = [{"server_id": pod["server_id"]}]
        group["super_pod_list"] = [{"super_pod_id": "5", "server_list": members}]
        for number, device in enumerate(pod["device"]):
            device["super_device_id"] = f"{position}{number}"
    made = tools("a3", table).gen_local_merged_rank_table([1, 3])
    kept = [(s.super_pod, d.super_id) for s, d in validate(json.dumps(made)).table.devices()]
    assert (made["version"], kept) == ("1.2", [("5", 10), ("5", 11), ("5", 30), ("5", 31)])
    assert "super" not in json.dumps(tools("a2", table).gen_local_merged_rank_table([1]))


def test_it_waits_for_the_platforms_table(tools, saved, monkeypatch):
    waiter = tools(table={"status": "initializing"})
    monkeypatch.setattr(waiting.time, "sleep", lambda _: saved("global.json", platform()))
    waiter.wait_ki_global_rank_table_ready()
    assert waiter.get_ki_global_rank_table() == platform()
    assert waiter.load_rank_table_file(saved("other.json", hccl())) == hccl()


def test_the_wait_has_a_deadline_and_needs_its_variable(tools, monkeypatch):
    waiter = tools(table={"status": "initializing"}, timeout=0)
    with pytest.raises(TimeoutError):
        waiter.wait_ki_global_rank_table_ready()
    monkeypatch.delenv(PATH_VARIABLE)
    with pytest.raises(ValueError, match=PATH_VARIABLE):
        waiter.wait_ki_global_rank_table_ready()
