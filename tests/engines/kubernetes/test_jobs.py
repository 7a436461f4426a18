"""Jobs on a real cluster, as users run them."""

import pytest

pytestmark = pytest.mark.xdist_group("lab")

SMALL = {"cpus": 0.1}


def test_a_gang_runs_in_busybox_with_an_input_and_an_output(skerry, kube):
    skerry.add_clusters(kube.entry)
    skerry.write("data/words.txt", "one two three")
    skerry.write("code/count.sh", 'wc -w <"$SKERRY_INPUT_TEXT/words.txt"')
    job = """
        workdir: code
        num_nodes: 2
        resources: {cpus: 0.1, accelerators: gpu:2}
        inputs: {text: ./data}
        run: |
          sh count.sh >$SKERRY_OUTPUT/count.$SKERRY_NODE_RANK
          echo $SKERRY_HOST_IP $MASTER_ADDR $CUDA_VISIBLE_DEVICES $GLOO_SOCKET_IFNAME $SKERRY_NODE_IPS \\
            >$SKERRY_OUTPUT/facts.$SKERRY_NODE_RANK
          if [ $SKERRY_NODE_RANK = 0 ]; then nc -l -p $MASTER_PORT
          else until echo hello from rank 1 | nc $MASTER_ADDR $MASTER_PORT; do sleep 0.1; done; fi
    """
    done = skerry.run(job, "--output", "out")
    assert "hello from rank 1" in done.stdout
    out = skerry.folder / "out"
    assert [(out / f"count.{rank}").read_text().strip() for rank in (0, 1)] == ["3", "3"]
    (host_0, *facts_0), (host_1, *facts_1) = (
        (out / f"facts.{r}").read_text().split() for r in (0, 1)
    )
    assert host_0 != host_1
    master, devices, interface, *addresses = facts_0
    assert facts_0 == facts_1
    assert (devices, interface, len(set(addresses)), addresses[0]) == ("0,1", "eth0", 2, master)
    kube.await_empty()
