import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.ranktable import Node, RankTableError, generate, validate
from skerry.ranktable.facts import ANNOTATIONS
from tests.ranktable.tables import annotation, hccn_conf, ranks


def generated(*nodes):
    text = generate(nodes)
    report = validate(text, for_hccl=True)
    assert (report.verdict, report.warnings) == ("valid", [])
    return json.loads(text)


def test_the_whole_text():
    nodes = [Node("a", [2, 5], hccn_conf(1), "10.0.0.1"), Node("b", [0], hccn_conf(2), "10.0.0.2")]
    assert generate(nodes).splitlines() == [
        "{",
        '  "status": "completed",',
        '  "version": "1.0",',
        '  "server_count": "2",',
        '  "server_list": [',
        "    {",
        '      "server_id": "a",',
        '      "host_ip": "10.0.0.1",',
        '      "device": [',
        '        {"device_id": "2", "device_ip": "10.1.1.3", "rank_id": "0"},',
        '        {"device_id": "5", "device_ip": "10.1.1.6", "rank_id": "1"}',
        "      ]",
        "    },",
        "    {",
        '      "server_id": "b",',
        '      "host_ip": "10.0.0.2",',
        '      "device": [',
        '        {"device_id": "0", "device_ip": "10.1.2.1", "rank_id": "2"}',
        "      ]",
        "    }",
        "  ]",
        "}",
    ]


def test_server_id_names_the_host_so_its_pods_become_one_server():
    table = generated(
        Node(None, None, annotation(1, [4, 5])),
        Node(None, None, annotation(1, [0])),
        Node(None, None, annotation(2, [7])),
    )
    assert table["server_count"] == "2"
    one, two = "10.0.0.1", "10.0.0.2"
    assert ranks(table) == [(one, 4, 0), (one, 5, 1), (one, 0, 2), (two, 7, 3)]


def test_a_lone_server_needs_no_addresses():
    [server] = generated(Node("a", [3], ""))["server_list"]
    assert server["device"] == [{"device_id": "3", "rank_id": "0"}]


def test_host_addresses_are_written_for_all_servers_or_none():
    table = generated(Node("a", [0], hccn_conf(1), "10.0.0.1"), Node("b", [0], hccn_conf(2)))
    assert "host_ip" not in json.dumps(table)


def test_super_pods_give_version_1_2():
    table = generated(*(Node(None, None, annotation(n, [0], n // 2, [n % 2])) for n in range(4)))
    assert table["version"] == "1.2"
    assert table["server_list"][3]["device"][0]["super_device_id"] == "1"
    assert table["super_pod_list"][1] == {
        "super_pod_id": "1",
        "server_list": [{"server_id": "10.0.0.2"}, {"server_id": "10.0.0.3"}],
    }


@pytest.mark.parametrize("facts", [annotation(1, [0], 0), annotation(1, [0], -1, [4291821572])])
def test_a_host_outside_any_super_pod_gives_version_1_0(facts):
    assert "super" not in json.dumps(generated(Node(None, None, facts)))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffaddress_0=10.1.1.1\r\naddress_1=10.1.1.2\r\n",
        "address_0=10.1.1.1\raddress_1=10.1.1.2\r",
        "# host a\n\n  Address_1 = 10.1.1.2  # moved\n#address_0=10.9.9.9\naddress_0='10.1.1.1'",
        "address_0=10.1.1.1\nmac_address_0=aa\naddress_1=10.1.1.2\naddress_1=10.1.1.2\n",
    ],
)
def test_hccn_conf_as_people_save_it(text):
    assert generate([Node("a", None, text)]) == generate([Node("a", None, hccn_conf(1, 2))])


def pods(*placed):
    items = [
        {"metadata": {"annotations": {ANNOTATIONS[n % 2]: text, "hccl/rankIndex": rank}}}
        for n, (text, rank) in enumerate(placed)
    ]
    return Node(None, None, json.dumps({"kind": "List", "items": items}))


def test_pods_follow_their_rank_annotation():
    table = generated(pods((annotation(1, [0]), "10"), (annotation(2, [0]), "9")))
    assert ranks(table) == [("10.0.0.2", 0, 0), ("10.0.0.1", 0, 1)]


def test_pods_without_ranks_are_put_together_by_host():
    table = generated(pods(*((annotation(n % 2, [n]), None) for n in range(3))))
    assert ranks(table) == [("10.0.0.0", 0, 0), ("10.0.0.0", 2, 1), ("10.0.0.1", 1, 2)]


A, B = Node("a", [0], hccn_conf(1)), Node("b", [0], hccn_conf(2))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([], "at least one server"),
        ([A, Node("b", [], hccn_conf(2))], r"node 1 \(b\): it was given no device"),
        ([A, Node("b", None, "")], "names no device"),
        ([A, Node("b", [0], "")], 'device 0 of "b" has no address'),
        ([A, Node("b", [0], "address_0=")], 'device 0 of "b" has no address'),
        ([A, Node("b", [0], "address_0=0.0.0.0")], "is a placeholder"),
        ([A, Node("b", [0], "address_0=192.1.*.6")], "is not an IP address"),
        ([A, Node("b", [0], "address_0=1.1.1.1\naddress_0=2.2.2.2")], "line 2 gives device 0"),
        ([Node("a", None, "address_0=1.1.1.1\naddress_1: 2.2.2.2")], "line 2 should read"),
        ([A, Node("b", [0], hccn_conf(1))], 'belongs to device 0 of "a" as well'),
        ([Node("a", [0, 1], annotation(1, [4, 5]))], "only 4, 5; give the host's physical ids"),
        ([A, A], 'device 0 of "a" is listed twice'),
        ([A, B, Node("a", [1], hccn_conf(1))], "not next to each other"),
        ([Node(None, [0], hccn_conf(1))], "must have 1 to 64 characters"),
        ([Node("a", [16], "")], "ids go from 0 to 15"),
        ([Node("a", [0], "", "a.example.org")], "host_ip .* is not an IP address"),
        ([Node("a", [0], '{"devices": [')], "not JSON"),
        ([Node("a", [0], '{"server_list": []}')], '"devices" is missing'),
        ([A, Node("b", [0], annotation(2, [0], 0, [7]))], '"a" is in no super pod'),
        ([Node(None, None, '{"metadata": {"name": "p"}}')], 'pod "p" has no annotation'),
    ],
)
def test_a_refusal_names_its_cause(nodes, cause):
    with pytest.raises(RankTableError, match=cause) as refusal:
        generate(nodes)
    assert isinstance(refusal.value, ValueError)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(st.integers(0, 15), min_size=1, unique=True), min_size=1, max_size=5))
def test_every_device_given_is_ranked_in_order_with_its_own_address(given_ids):
    table = generated(*(Node(f"n{n}", ids, hccn_conf(n, 16)) for n, ids in enumerate(given_ids)))
    wanted = [(n, number) for n, ids in enumerate(given_ids) for number in ids]
    assert ranks(table) == [(f"n{n}", number, rank) for rank, (n, number) in enumerate(wanted)]
    addresses = [d["device_ip"] for server in table["server_list"] for d in server["device"]]
    assert addresses == [f"10.1.{n}.{number + 1}" for n, number in wanted]


def test_the_package_needs_only_the_standard_library():
    program = (
        "import sys; before = set(sys.modules); import skerry.ranktable.modelarts;"
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    foreign = {name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names}
    assert {name for name in foreign if not name.startswith("skerry.ranktable")} == {"skerry"}


def test_a_super_pods_number_that_cannot_be_read_is_not_taken_for_none():
    device = {"device_id": "3", "device_ip": "10.1.1.1", "super_device_id": "7"}
    facts = json.dumps({"server_id": "a", "super_pod_id": 0.0, "devices": [device]})
    with pytest.raises(RankTableError, match=r"0\.0 where a whole number should be"):
        generate([Node(None, None, facts)])


@given(st.data())
def test_damaged_facts_give_a_valid_table_or_a_refusal(data):
    device = {"device_id": "3", "device_ip": "10.1.1.1", "super_device_id": "7"}
    own = json.dumps({"server_id": "a", "super_pod_id": 0, "devices": [device]})
    pod = {"metadata": {"annotations": {ANNOTATIONS[0]: own, "hccl/rankIndex": "0"}}}
    facts = data.draw(st.sampled_from([hccn_conf(1), own, json.dumps({"items": [pod]})]))
    junk = st.text(max_size=4) | st.sampled_from(["null", "[]", "{}", "-1", "1e9", "9" * 5000])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(facts)))
        facts = facts[:at] + data.draw(junk) + facts[at + data.draw(st.integers(0, 12)) :]
    with suppress(RankTableError):
        text = generate([Node(data.draw(st.sampled_from([None, "a"])), None, facts)])
        assert validate(text, for_hccl=True).verdict == "valid"
