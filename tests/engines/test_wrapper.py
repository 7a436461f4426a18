import subprocess

import pytest

from skerry.engines import wrapper
from skerry.engines.engine import Launch
from skerry.engines.reports import Report
from skerry.model.cluster import Cluster
from skerry.model.job import Job
from skerry.model.room import Slot
from skerry.sites.local import LocalSite


@pytest.mark.parametrize("server_opens_gate", [False, True])
def test_a_gate_that_a_full_disk_left_empty_holds_no_node(tmp_path, server_opens_gate):
    site = LocalSite("here", str(tmp_path))
    launch = Launch("job", Job(run="echo ran"), (Slot(""),), server_opens_gate=server_opens_gate)
    wrapper.write(site, launch, Cluster(name="here", type="local"))
    (tmp_path / launch.folder / "gate").touch()
    subprocess.run([*wrapper.command(site, "run", "job"), "0"], timeout=60)
    site.close()
    assert Report.parse(site.read_folder("news")["job.0"]).cause == "not_started"
    assert (tmp_path / launch.folder / "log.0").read_text() == ""
