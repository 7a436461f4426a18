import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.ranktable import RankTableError, load, validate, validation
from skerry.ranktable.picture import picture
from tests.ranktable.tables import (
    REMOVED,
    changed,
    cloud,
    hccl,
    lab,
    paths,
    platform,
    super_pods,
)

BAD, MISSING = "EI0014", "EI0017"
SERVER = "$.server_list[1]"
DEVICE = f"{SERVER}.device[1]"
GROUP = "$.group_list[0]"
POD = "$.server_group_list[2].server_list[0]"
VALID = [hccl(), hccl(1), super_pods((0, 1), (2, 3)), cloud(), lab(), platform()]
WITH_HOSTS = changed(
    changed(hccl(), "$.server_list[0].host_ip", "10.0.0.1"), f"{SERVER}.host_ip", "10.0.0.2"
)
WITH_PORT = changed(hccl(), f"{SERVER}.device[0].host_port", "6000")


def judged(table, **options):
    return validate(json.dumps(table), **options)


def places(report):
    return [(fault.path, fault.code) for fault in report.faults]


@pytest.mark.parametrize("table", VALID)
def test_each_dialect_is_valid(table):
    report = judged(table)
    assert (report.verdict, report.faults, report.warnings) == ("valid", [], [])


@pytest.mark.parametrize(
    ("table", "path", "value", "code"),
    [
        (hccl(), "$.status", REMOVED, MISSING),
        (hccl(), "$.status", "Completed", BAD),
        (hccl(), "$.version", REMOVED, MISSING),
        (hccl(), "$.version", 1.0, BAD),
        (hccl(), "$.version", "2.0", BAD),
        (hccl(), "$.server_count", 2, BAD),
        (hccl(), "$.server_count", "3", BAD),
        (hccl(), "$.server_list", [], BAD),
        (hccl(), "$.server_list", REMOVED, MISSING),
        (hccl(), f"{SERVER}.server_id", "n0", BAD),
        (hccl(), f"{SERVER}.server_id", "", BAD),
        (hccl(), f"{SERVER}.server_id", "n" * 65, BAD),
        (hccl(), f"{SERVER}.server_id", REMOVED, MISSING),
        (hccl(), "$.server_list[0].device", [], BAD),
        (hccl(), "$.server_list[0].device", REMOVED, MISSING),
        (hccl(), f"{DEVICE}.device_id", "16", BAD),
        (hccl(), f"{DEVICE}.device_id", "0", BAD),
        (hccl(), f"{DEVICE}.device_id", "-1", BAD),
        (hccl(), f"{DEVICE}.device_id", "\N{FULLWIDTH DIGIT ONE}", BAD),
        (hccl(), f"{DEVICE}.device_id", REMOVED, MISSING),
        (hccl(), f"{DEVICE}.device_ip", REMOVED, MISSING),
        (hccl(), f"{DEVICE}.device_ip", "", MISSING),
        (hccl(), f"{DEVICE}.device_ip", "10.1.0.1", BAD),
        (hccl(), f"{DEVICE}.device_ip", "10.1.*.1", BAD),
        (hccl(), f"{DEVICE}.device_ip", "10.1.1.02", BAD),
        (hccl(), f"{DEVICE}.device_ip", "0.0.0.0", BAD),
        (hccl(), f"{DEVICE}.device_ip", "fd00::1", BAD),
        (hccl(), f"{DEVICE}.rank_id", 3, BAD),
        (hccl(), f"{DEVICE}.rank_id", "4", BAD),
        (hccl(), f"{DEVICE}.rank_id", "0", BAD),
        (hccl(), f"{DEVICE}.rank_id", "9" * 5000, BAD),
        (hccl(), f"{DEVICE}.rank_id", REMOVED, MISSING),
        (hccl(), f"{DEVICE}.device_port", "65536", BAD),
        (hccl(), f"{DEVICE}.backup_device_ip", "other die", BAD),
        (WITH_PORT, f"{DEVICE}.host_port", "6000", BAD),
        (WITH_HOSTS, f"{SERVER}.host_ip", REMOVED, MISSING),
        (WITH_HOSTS, f"{SERVER}.host_ip", "n1", BAD),
        (WITH_HOSTS, f"{SERVER}.host_ip", "fd00::1", BAD),
        (super_pods((0, 1)), f"{DEVICE}.super_device_id", REMOVED, MISSING),
        (super_pods((0, 1)), f"{DEVICE}.super_device_id", "100", BAD),
        (super_pods((0, 1)), f"{DEVICE}.super_device_id", "-2", BAD),
        (super_pods((0,), (1,)), f"{DEVICE}.device_ip", REMOVED, MISSING),
        (super_pods((0,), (1,)), "$.super_pod_list[1].super_pod_id", "0", BAD),
        (cloud(), "$.version", "1.0", BAD),
        (cloud(), "$.group_count", "2", BAD),
        (cloud(), f"{GROUP}.device_count", "8", BAD),
        (cloud(), f"{GROUP}.instance_count", 2, BAD),
        (cloud(), f"{GROUP}.instance_list[1].pod_name", "p9", BAD),
        (cloud(), f"{GROUP}.instance_list[1].devices", REMOVED, MISSING),
        (lab(), "$.para_plane_nic_location", "host", BAD),
        (lab(), f"{GROUP}.server_num", "4", BAD),
        (lab(), f"{GROUP}.instance_list[3].rank_id", "0", BAD),
        (lab(), f"{GROUP}.instance_list[3].devices[0].device_id", "2", BAD),
        (platform(), "$.server_group_list[1].server_count", 2, BAD),
        (platform(), "$.server_group_list[1].server_list", [], BAD),
        (platform(), f"{POD}.device[0].device_ip", "10.1.1.1", BAD),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_one_mistake_is_one_fault_at_its_own_path(table, path, value, code):
    report = judged(changed(table, path, value))
    assert (report.verdict, places(report)) == ("invalid", [(path, code)])


@pytest.mark.parametrize(
    ("table", "path", "value"),
    [
        (hccl(1), "$.server_list[0].device[0].device_ip", REMOVED),
        (hccl(1), "$.server_list[0].device[0].device_ip", ""),
        (hccl(), f"{DEVICE}.device_id", "15"),
        (hccl(), f"{DEVICE}.super_device_id", "-2"),
        (hccl(), f"{SERVER}.hardware_type", 910),
        (super_pods((0, 1)), "$.server_count", REMOVED),
        (super_pods((0, 1)), f"{DEVICE}.device_ip", REMOVED),
        (super_pods((0,), (1,)), f"{DEVICE}.super_device_id", "100"),
        (platform(), "$.server_group_list[0].server_list[0].device", None),
        (platform(), "$.server_group_list[1].server_count", 1),
    ],
)
def test_what_the_format_allows(table, path, value):
    report = judged(changed(table, path, value))
    assert (report.faults, report.warnings) == ([], [])


@pytest.mark.parametrize(
    ("table", "path"),
    [
        (super_pods((0, 1)) | {"version": "1.0"}, "$.version"),
        (super_pods((0, 1), (2,)), "$.super_pod_list"),
        (changed(hccl(), "$.server_count", REMOVED), "$.server_count"),
        (changed(platform(), f"{POD}.device[0].device_id", "0"), f"{POD}.device[0].device_id"),
    ],
)
def test_a_warning_leaves_a_table_usable(table, path):
    report = judged(table)
    assert (report.verdict, [warning.path for warning in report.warnings]) == ("valid", [path])


def test_every_fault_is_reported_at_once():
    mistakes = {"$.server_count": 2, f"{DEVICE}.device_ip": "x", f"{DEVICE}.rank_id": "7"}
    table = hccl()
    for path, value in mistakes.items():
        table = changed(table, path, value)
    assert {fault.path for fault in judged(table).faults} == set(mistakes)


def test_a_server_holds_an_unbroken_run_of_ranks():
    table = changed(hccl(), "$.server_list[0].device[1].rank_id", "2")
    table = changed(table, f"{SERVER}.device[0].rank_id", "1")
    assert places(judged(table)) == [("$.server_list[0].device", BAD), (f"{SERVER}.device", BAD)]


def test_two_spellings_of_one_address_collide():
    table = changed(hccl(1), "$.server_list[0].device[0].device_ip", "fd00::a")
    table = changed(table, "$.server_list[0].device[1].device_ip", "FD00:0::000A")
    assert places(judged(table)) == [("$.server_list[0].device[1].device_ip", BAD)]


def test_super_pods_hold_every_server_and_keep_them_together():
    assert places(judged(super_pods((0, 2), (1, 3)))) == [
        ("$.server_list[2]", BAD),
        ("$.server_list[3]", BAD),
    ]
    member = "$.super_pod_list[0].server_list[1].server_id"
    report = judged(changed(super_pods((0, 1)), member, "n7"))
    assert places(report) == [(member, BAD), (SERVER, MISSING)]


def test_a_misspelt_key_is_named():
    for table in hccl(), platform():
        fault = validate(json.dumps(table).replace('"device"', '"deivce"')).faults[0]
        assert '"deivce" a misspelling' in fault.message


def test_a_repeated_key_is_a_warning():
    text = json.dumps(hccl(1)).replace('"server_id"', '"server_id": "old", "server_id"')
    assert [warning.path for warning in validate(text).warnings] == ["$.server_list[0]"]


def test_a_modelarts_local_table_is_valid_but_not_for_hccl():
    table = hccl() | {"group_id": "0", "server_count": 2}
    assert judged(table).verdict == "valid"
    assert "HCCL itself would refuse" in judged(table).warnings[0].message
    assert places(judged(table, for_hccl=True)) == [("$.server_count", BAD)]
    assert places(judged(platform(), for_hccl=True)) == [("$.server_group_list", BAD)]


def test_the_cloud_form_is_ranked_by_server_id_as_text_then_by_device_id():
    found = [(s.id, d.id, d.rank) for s, d in judged(cloud()).table.devices()]
    assert found == [("n10", 0, 0), ("n10", 1, 1), ("n9", 0, 2), ("n9", 1, 3)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b'{\n"status": "completed",\n}', "line 3"),
        (b'{"status": NaN}', "NaN"),
        (b"[]", "not a list"),
        (b"[" * 100_000, "nested too deeply"),
        (json.dumps(hccl()).encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_loaded(content, cause):
    [fault] = validate(content).faults
    assert fault.code == "EI0004"
    assert cause in fault.message


@pytest.mark.parametrize("text", ['{"a": [1,\n]}', '{"a": 1,}', "// a note\n{}"])
def test_what_only_a_lenient_parser_takes_is_named(text):
    assert "no comments, and no comma after" in validate(text).faults[0].message


def test_a_byte_order_mark_and_windows_line_ends_change_nothing():
    text = json.dumps(hccl(), indent=2)
    assert validate(text.replace("\n", "\r\n").encode("utf-8-sig")) == validate(text)


def test_a_file_past_the_size_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(validation, "LARGEST_FILE", 100)
    with pytest.raises(RankTableError, match="over the limit"):
        load(saved("big.json", hccl()))


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("device"), inner),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.data())
def test_any_damage_gets_a_verdict_and_a_picture(data):
    table = data.draw(st.sampled_from(VALID))
    for _ in range(data.draw(st.integers(1, 3))):
        path = data.draw(st.sampled_from(list(paths(table))))
        table = changed(table, path, data.draw(st.just(REMOVED) | JSON_VALUES))
    report = judged(table)
    assert (report.verdict == "invalid") == bool(report.faults)
    assert all(fault.path.startswith("$") and fault.code for fault in report.faults)
    if report.table:
        assert "server" in picture(report.table)
