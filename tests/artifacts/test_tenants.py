"""Datasets on a team's server, whose store is in a bucket."""

import pytest

from skerry.model.errors import ForbiddenError, NotFoundError
from skerry.model.job import Job
from tests.artifacts.trees import CHECKSUM, MIB, checksum, noise, shards, write


def test_a_tenant_has_its_own_datasets_and_only_the_addresses_granted(bucket, new_team, tmp_path):
    team = new_team(settings={"store": f"{bucket.uri}/store"})
    ann, bob, eve = (team.add_user(*who) for who in [("ann", "a"), ("bob", "a"), ("eve", "b")])
    team.add_local(tenants=["a", "b", "default"])
    team.call("PATCH", "/v1/tenants/a", {"grants": [f"{bucket.uri}/a"]})
    folder = write(shards(tmp_path / "d", count=8), {"large": noise(20 * MIB)})

    ann.client.data.add("d", folder)
    job = {"inputs": {"d": "dataset:d"}, "run": f'{CHECKSUM}; echo 1 >"$SKERRY_OUTPUT/o"'}
    assert bob.run(job | {"publish": "m"}).stdout == checksum(folder)
    assert [one["name"] for one in ann.client.data] == ["d", "m"]
    assert not any(team.server_home.glob("artifacts/*/*")) and len(bucket.read("store")) == 5
    assert not list(eve.client.data) and "there is no dataset" in eve.run(job, code=2).stderr
    with pytest.raises(NotFoundError):
        eve.client.data.stage("d", "local")
    with pytest.raises(ForbiddenError, match="ann's"):
        bob.client.data.remove("d")
    with pytest.raises(ForbiddenError, match="only an admin"):
        ann.client.data.add("e", at={"local": str(folder)})

    granted, other = bucket.put("a/d", folder), bucket.put("ab", folder)
    assert ann.run(job | {"inputs": {"d": granted}}).stdout == checksum(folder)
    for asked in (
        {"inputs": {"d": other}},
        {"inputs": {"d": other}, "after": ["1"]},
        {"publish": other},
    ):
        with pytest.raises(ForbiddenError, match="not granted"):
            ann.client.submit(Job(run="true", **asked))
    with pytest.raises(ForbiddenError, match="not granted"):
        ann.client.data.add("e", f"{bucket.uri}/store")

    ann.client.data.add("d", folder, clusters=["local"])
    with pytest.raises(ForbiddenError, match="only an admin"):
        ann.client.data.add("d", folder, clusters=[])
    ann.client.data.remove("d")
    assert ann.client.data.gc()["store"] > 22 * MIB
    assert ann.run(job | {"inputs": {"d": "dataset:m"}}).returncode == 0
