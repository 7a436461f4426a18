import json
import os
import stat

import pytest

from skerry.ranktable.modelarts import PATH_VARIABLE, RankTableTools
from tests.ranktable.tables import changed, hccl, hccn_conf, lab, platform, ranks, super_pods


def table_of(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_validate_prints_each_fault_with_its_path_and_code(rank_table):
    result = rank_table("validate", "-", stdin=json.dumps(hccl() | {"server_count": 2}))
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "standard input: invalid, 1 fault (HCCL 1.0, 2 servers, 4 devices)",
        '  $.server_count: HCCL reads only strings: write "2", not 2 [EI0014]',
    ]


def test_the_default_file_is_the_jobs_own(rank_table, saved, monkeypatch):
    monkeypatch.setenv("RANK_TABLE_FILE", str(saved("t.json", hccl())))
    assert table_of(rank_table("validate", "--json"))["devices"] == 4


def test_generate_names_servers_after_their_files(rank_table, saved):
    names = ["a.conf", "b/hccn.conf", "hccn_10.0.0.3.conf", "hccn.conf.d"]
    files = [saved(name, hccn_conf(n)) for n, name in enumerate(names)]
    table = table_of(rank_table("generate", *files, "--devices", "3"))
    assert ranks(table) == [("a", 3, 0), ("b", 3, 1), ("10.0.0.3", 3, 2), ("d", 3, 3)]


def test_generate_again_gives_the_present_addresses(rank_table, saved, tmp_path):
    for host in (1, 2):
        options = ["--server-id", "a", "--host-ip", "10.0.0.1", "-o", "t.json"]
        assert rank_table("generate", saved("x", hccn_conf(host, 2)), *options).exit_code == 0
        assert rank_table("hosts", "t.json", "--devices", "--separator", ",").stdout == (
            f"10.1.{host}.1,10.1.{host}.2\n"
        )
    assert rank_table("hosts", "t.json").stdout == "10.0.0.1\n"
    assert sorted(os.listdir(tmp_path)) == ["t.json", "x"]


def test_output_goes_through_a_pipe_without_replacing_it(rank_table, saved, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    rank_table("convert", saved("t.json", hccl()), "-o", pipe)
    assert json.loads(os.read(reader, 9999)) == hccl()
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    os.close(reader)


def test_merge_ranks_anew_in_the_order_of_its_files(rank_table, saved):
    for n in (1, 2):
        rank_table("generate", saved(f"n{n}.conf", hccn_conf(n, 2)), "-o", f"{n}.json")
    merged = table_of(rank_table("merge", "2.json", "1.json"))
    assert ranks(merged) == [("n2", 0, 0), ("n2", 1, 1), ("n1", 0, 2), ("n1", 1, 3)]


def test_merge_makes_the_tables_of_the_modelarts_class(rank_table, saved, monkeypatch):
    monkeypatch.setenv(PATH_VARIABLE, str(saved("p.json", platform())))
    tools = RankTableTools("a2")
    for options, expected in {
        "--scheduler 0 --prefill 1 --prefill 2 --decode 3,4": tools.gen_global_merged_rank_table(
            0, 2, [1, 2], 1, [3, 4]
        ),
        "--pods 4,3": tools.gen_local_merged_rank_table([4, 3]),
        "--scheduler 0": tools.gen_local_scheduler_rank_table(0),
    }.items():
        result = rank_table("merge", "p.json", "--to", "modelarts-a2", *options.split())
        assert table_of(result) == expected


def test_merge_makes_an_instances_table_for_hccl(rank_table, saved):
    table = table_of(rank_table("merge", saved("p.json", platform()), "--pods", "2-4"))
    assert table["server_count"] == "2"
    assert ranks(table)[1:3] == [("n1", 3, 1), ("n2", 0, 2)]


def test_convert_keeps_ranks_and_names_what_it_leaves_out(rank_table, saved):
    result = rank_table("convert", saved("t.json", lab()))
    assert ranks(table_of(result)) == [("n0", 0, 0), ("n0", 1, 1), ("n1", 2, 2), ("n1", 3, 3)]
    assert "deploy_mode" in result.stderr
    result = rank_table("convert", saved("t.json", super_pods((0, 1))), "--to", "hccl-1.0")
    assert table_of(result) == hccl()
    assert "super_pod_list" in result.stderr


def test_convert_mends_bare_numbers_and_keeps_ports(rank_table, saved):
    table = changed(super_pods((0, 1)), "$.server_list[0].device[0].device_port", "16666")
    bare = json.dumps(table).replace('"16666"', "16666").replace('"2"', "2")
    result = rank_table("convert", saved("t.json", bare))
    assert (table_of(result), result.stderr) == (table, "")


def test_show_draws_ranks_by_server_and_device(rank_table, saved):
    table = changed(super_pods((0,), (1,)), "$.server_list[1].device[1].device_id", "7")
    assert rank_table("show", saved("t.json", table)).stdout.splitlines()[2:] == [
        "super pod  server  d0  d1  d7",
        "0          n0       0   1   .",
        "1          n1       2   .   3",
    ]
    assert rank_table("show", "t.json", "--addresses").stdout.splitlines()[-1].split() == (
        ["1", "n1", "7", "3", "10.1.1.2"]
    )
    [group] = table_of(rank_table("show", "t.json", "--json"))["groups"]
    assert group["servers"][1]["devices"][1] == {"id": 7, "ip": "10.1.1.2", "rank": 3}


def test_a_tables_text_cannot_steer_the_terminal(rank_table, saved):
    saved("t.json", changed(hccl(), "$.server_list[0].server_id", "a\x1b[2J\nb"))
    assert rank_table("hosts", "t.json").stdout == '"a\\u001b[2J\\nb"\nn1\n'
    assert len(rank_table("show", "t.json").stdout.splitlines()) == 5


def test_hosts_follow_ranks_and_prefer_the_pods_address(rank_table, saved):
    table = hccl()
    table["server_list"].reverse()
    assert rank_table("hosts", saved("t.json", table)).stdout == "n0\nn1\n"
    result = rank_table("hosts", saved("p.json", platform()), "--group", 2, "--json")
    assert table_of(result) == ["172.16.0.3"]


@pytest.mark.parametrize(
    ("table", "status", "verdict"),
    [
        (hccl(), 0, "valid"),
        (hccl() | {"server_count": "1"}, 1, "invalid"),
        ({"status": "initializing"}, 1, "not-ready"),
    ],
)
def test_wait_exits_as_validate_does(table, status, verdict, rank_table, saved):
    for command in (["wait", "--timeout", 0], ["validate"]):
        result = rank_table(*command, saved("t.json", table), "--json")
        assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (status, verdict)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("validate absent.json", "absent.json: No such file"),
        ("validate .", "Is a directory"),
        ("generate a.conf --devices 3-1", "not a list of numbers"),
        ("generate a.conf --devices 8", "a.conf: it has no device 8"),
        ("generate a.conf a.conf --server-id a", "once for each file"),
        ("generate a.conf -o no/folder/t.json", "cannot write no/folder/t.json"),
        ("generate t.json", "not the device plug-in's annotation"),
        ("merge t.json t.json", "not next to each other"),
        ("merge p.json --prefill 1", "both --prefill and --decode"),
        ("merge p.json --prefill 1 --decode 3", "--to modelarts-a2"),
        ("merge p.json --prefill 1 --decode 3 --to modelarts-a2", "scheduler"),
        ("merge p.json --pods 1,2 --to modelarts-a3", '"n1" is listed twice'),
        ("convert p.json", "--group 1"),
        ("convert p.json --group 0", "at least one server"),
        ("convert t.json --to modelarts-a2", "use a3"),
        ("convert a.conf", "not JSON: line 1"),
        ("hosts p.json --group 9", "no group at position 9"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(line, cause, rank_table, saved):
    saved("a.conf", hccn_conf(1)), saved("t.json", hccl()), saved("p.json", platform())
    result = rank_table(*line.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
