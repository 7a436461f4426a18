"""A job with Ascend devices gets a rank table of the devices that it really got."""

import json

from tests.services.ascend import add_cluster, devices_of, hccn_conf

RUN = """
    skerry rank-table validate "$RANK_TABLE_FILE" >/dev/null || exit
    cp "$RANK_TABLE_FILE" "$SKERRY_OUTPUT/table.json"
    echo $ASCEND_RT_VISIBLE_DEVICES $RANK_SIZE $MS_WORKER_NUM $MS_LOCAL_WORKER $MS_NODE_RANK
    [ $MS_SCHED_HOST:$MS_SCHED_PORT = $MASTER_ADDR:$MASTER_PORT ]
"""


def npus(count, nodes, run=RUN):
    return {"num_nodes": nodes, "resources": {"accelerators": f"npu:{count}"}, "run": run}


def table_of(skerry, job):
    done = skerry.run(job, "--output", "out")
    table = json.loads((skerry.folder / "out/table.json").read_text())
    return sorted(done.stdout.splitlines()), devices_of(table["server_list"])


def test_the_table_has_physical_ids_and_present_addresses(skerry):
    add_cluster(skerry, nodes=2)
    skerry.await_state(skerry.submit(npus(6, 2, "sleep 300")), "running")
    said, devices = table_of(skerry, npus(2, 2))
    assert said == ["[rank 0] 6,7 4 4 2 0", "[rank 1] 6,7 4 4 2 1"]
    assert devices == [
        ("n0", "6", "192.168.0.7", "0"),
        ("n0", "7", "192.168.0.8", "1"),
        ("n1", "6", "192.168.1.7", "2"),
        ("n1", "7", "192.168.1.8", "3"),
    ]
    skerry.write("hccn1.conf", hccn_conf(1, network=10))
    assert table_of(skerry, npus(2, 2))[1][-1] == ("n1", "7", "10.168.1.8", "3")


def test_with_no_addresses_the_script_never_starts(skerry):
    add_cluster(skerry, nodes=2)
    (skerry.folder / "hccn1.conf").unlink()
    done = skerry.run(npus(2, 2, "echo ran"), code=1)
    assert done.stdout == ""
    assert "cannot make its rank table" in done.stderr
    assert 'of "n1" has no address' in done.stderr
    (cluster,) = skerry.client.clusters
    assert cluster["free"] == cluster["total"]


def test_a_host_with_some_of_the_npus_counts_them_from_0_but_not_in_the_table(skerry):
    rows = "".join(f"| {n} 910B3 | OK | 90 |\n| 0 | 0000:C{n}:00.0 | 0 / 65536 |\n" for n in (4, 6))
    tool = skerry.write("bin/npu-smi", f"#!/bin/sh\necho '{rows}'")
    tool.chmod(0o755)
    skerry.env["PATH"] = f"{tool.parent}:{skerry.env['PATH']}"
    conf = str(skerry.write("hccn.conf", hccn_conf(0)))
    skerry.add_clusters({"name": "container", "type": "local", "hccn_conf": conf})
    said, devices = table_of(skerry, npus(2, 1))
    assert said == ["0,1 2 2 2 0"] and [device[1] for device in devices] == ["4", "6"]
