"""A tenant has its own clusters, files and quota, and no name gets past that."""

import psycopg
import pytest

from skerry import Job
from skerry.model.accounts import Tenant
from skerry.model.errors import InvalidError, SkerryError
from tests.driver import until


@pytest.fixture
def two(new_team):
    team = new_team()
    trainer, outsider = team.add_user("trainer", "vision"), team.add_user("outsider", "speech")
    team.add_local("lens", accelerators="A100:4", tenants=["vision"])
    team.add_local("mic", tenants=["speech"])
    return team, trainer, outsider


def test_jobs_stay_on_their_tenants_clusters(two):
    team, trainer, outsider = two
    assert trainer.run("run: echo $SKERRY_CLUSTER").stdout == "lens\n"
    assert (
        outsider.run("{run: echo $SKERRY_CLUSTER, placement: {strategy: replicate}}").stdout
        == "mic\n"
    )
    for placement in ({"clusters": ["lens"]}, {"assign": {"lens": 1}}):
        with pytest.raises(InvalidError, match="there is no cluster 'lens'; `skerry"):
            outsider.client.submit(Job(run="true", placement=placement))
    said = outsider.run("run: 'true'", "--on", "lenz", code=2).stderr
    said += outsider.run("{run: 'true', resources: {accelerators: 'A100:1'}}", code=2).stderr
    said += (
        outsider("explain", "job.yaml", code=None).stdout + outsider("clusters", "--json").stdout
    )
    assert "mic" in said and "lens" not in said and "entry" not in said
    assert "no cluster serves" in team.run("run: 'true'", code=2).stderr

    assert [job["user"] for job in team.json("jobs", env={"SKERRY_TENANT": "vision"})] == [
        "trainer"
    ]
    assert "only an admin" in outsider("jobs", env={"SKERRY_TENANT": "vision"}, code=1).stderr


def test_naming_a_job_a_digest_a_dataset_or_a_path_gets_nowhere(two):
    team, trainer, outsider = two
    trainer.write("code/plan", "private")
    trainer.run("{name: train, workdir: code, run: cp plan $SKERRY_OUTPUT}")
    trainer("data", "add", "faces", "code")
    digest = min((team.server_home / "artifacts/vision/trees").iterdir()).name
    sources = ("job:1", "job:train", "dataset:faces", f"tree:{digest}", str(team.server_home))
    for spec in (*({"inputs": {"x": source}} for source in sources), {"after": ["1"]}):
        body = {"key": "k", "jobs": [{"spec": {"run": "true"} | spec}]}
        assert team.server.request("POST", "/v1/jobs", outsider.token, body)[0] in (404, 422), spec
    said = outsider("data", "add", "home", "--at", f"mic:{team.server_home}", code=1).stderr
    assert "only an admin" in said
    said = outsider.run("{run: 'true', inputs: {x: 's3://payroll/2026'}}", code=None).stderr
    assert "not granted" in said
    assert outsider.json("jobs") == []


@pytest.mark.parametrize(
    ("uri", "is_granted"),
    [
        ("s3://data/vision", True),
        ("s3://data/vision/faces/1.png", True),
        ("s3://data/vision-private", False),
        ("s3://data/vision/../speech", False),
        ("s3://data", False),
        ("s3://database/vision", False),
    ],
)
def test_a_grant_covers_whole_steps_of_a_path(uri, is_granted):
    assert Tenant(grants=["S3://data/vision/"]).is_granted(uri) is is_granted


def test_secrets_go_only_where_no_other_user_can_read_them(two):
    team, trainer, _ = two
    job, secret = (
        "{secrets: [KEY], run: '[ \"$KEY\" ] && echo $SKERRY_CLUSTER'}",
        {"KEY": "hunter2"},
    )
    assert "takes no secrets" in trainer.run(job, env=secret, code=2).stderr
    team.add_local("private", tenants=["vision"], users=["trainer"])
    held = trainer.submit(job, "--hold", env=secret)
    with psycopg.connect(team.database) as database:
        [(sealed, row)] = database.execute("SELECT secrets, jobs::text FROM jobs")
    assert sealed and b"hunter2" not in sealed and "hunter2" not in row
    trainer("release", held)
    assert trainer.wait(held).state == "succeeded" and trainer.logs(held) == "private\n"
    assert [one["name"] for one in team.add_user("colleague", "vision").json("clusters")] == [
        "lens"
    ]


def test_a_quota_holds_through_a_restart_and_can_be_raised(two):
    team, trainer, _ = two
    team("tenants", "set", "vision", "--quota", "A100:2", "--weight", "2")
    job = Job(run="sleep 600", resources={"accelerators": "gpu:2"})
    first, second = trainer.client.submit_many([job, job])
    trainer.await_state(first.id, "running")
    team.kill_server()
    until(lambda: "quota" in second.status().reason, what=second.status)
    assert (
        "quota" in trainer.run("{run: 'true', resources: {accelerators: 'A100:3'}}", code=2).stderr
    )

    [tenant] = team.json("tenants", "set", "vision", "--quota", "none")
    assert (tenant["weight"], tenant["quota"], tenant["clusters"]) == (2, {}, ["lens"])
    trainer.await_state(second.id, "running")
    for bad in ("A100", "A100:-1", "gpu:A100:1"):
        team("tenants", "set", "vision", "--quota", bad, code=2)


def test_a_tenant_has_no_more_unfinished_jobs_than_its_limit(two):
    team, trainer, outsider = two
    team("tenants", "set", "vision", "--max-jobs", "3")
    outsider.client.submit_many([Job(run="true")] * 5, hold=True)
    held = trainer.client.submit_many([Job(run="true")] * 2, hold=True)
    with pytest.raises(SkerryError, match="may have 3 unfinished jobs, and this would make 4"):
        trainer.client.submit_many([Job(run="true")] * 2)
    held[0].cancel()
    assert len(trainer.client.submit_many([Job(run="true")] * 2)) == 2
