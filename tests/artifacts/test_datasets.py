"""The catalogue: versions, sources, registered folders, confinement and publishing."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from skerry.artifacts import listings
from skerry.artifacts.drafts import Draft
from skerry.model.errors import SkerryError
from skerry.sites.local import LocalSite
from tests.artifacts.trees import CHECKSUM, MIB, checksum, contents, noise, shards, staged, write
from tests.driver import until


def reader(source, **more):
    return {"inputs": {"d": source}, "run": CHECKSUM} | more


def copies_of(skerry, name):
    return {one["cluster"]: one["state"] for one in skerry.client.data.versions(name)[-1]["copies"]}


def route(skerry, job, cluster):
    verdicts = skerry.json("explain", skerry.job_file(job))["verdicts"]
    return next(one for one in verdicts if one["cluster"] == cluster)["transfers"][0]["route"]


def test_versions_are_pinned_at_submit_and_travel_as_differences(skerry):
    folder = shards(skerry.folder / "d", count=200, size=20_000)
    assert skerry("data", "add", "d", "d").stdout == "d@1\n"
    assert "the same as before" in skerry("data", "add", "d", "d").stderr
    first, held = checksum(folder), skerry.submit(reader("dataset:d"), "--hold")
    skerry.await_state(held, "held")

    write(folder, {"part-0/0000.bin": noise(20_000), "part-1/0001.bin": noise(20_000, 1)})
    assert skerry.client.data.add("d", folder)["version"] == 2
    assert 40_000 < skerry.json("data", "stage", "d", "--to", "local")["bytes_sent"] < 120_000
    assert skerry.json("data", "stage", "d", "--to", "local")["bytes_sent"] == 0
    assert "job 1 needs d" in skerry("data", "rm", "d@1", code=1).stderr
    skerry("release", held)
    assert (skerry.wait(held).state, skerry.logs(held)) == ("succeeded", first)
    assert skerry.run(reader("dataset:d")).stdout == checksum(folder)
    assert skerry.run(reader("dataset:d@1/part-2")).stdout == checksum(folder / "part-2")
    assert [row.split()[:5] for row in skerry("data", "ls").stdout.splitlines()[1:]] == [
        [f"d@{number}", "3.8", "MiB", "200", "local"] for number in (1, 2)
    ]

    skerry("data", "rm", "d")
    assert not staged(skerry.home / "sites/local")
    assert skerry.json("data", "gc")["store"] > 4_000_000
    assert skerry("data", "add", "d", "d").stdout == "d@3\n"


def test_what_is_wrong_is_refused_with_its_cause(skerry):
    skerry.client.data.add("imagenet", write(skerry.folder / "d", {"a": "1"}))
    for source, cause in {
        "dataset:imagnet": "there is no dataset 'imagnet'; did you mean 'imagenet'?",
        "dataset:imagenet@2": "imagenet has no version 2; its latest is 1",
        "dataset:imagenet@x": "'imagenet@x' is not like imagenet or imagenet@3",
        "dataset:imagenet/b": "there is no 'b' in imagenet@1",
        "dataset:imagenet/../..": "'dataset:imagenet/../..' leads out of its folder",
        "gs://bucket": "Skerry cannot read 'gs://bucket'",
    }.items():
        refusal = skerry.run(f"run: 'true'\ninputs: {{d: '{source}'}}", code=2).stderr
        assert refusal.startswith(f"job.yaml:2: {cause}")
    for command, cause in {
        "add a/b d": "is not like imagenet",
        "add a@2 d": "give the name alone",
        "add a": "give either a source or --at",
        "add a nowhere": "there is no file or folder",
        "add a --at local": "write it like hpc:/scratch/imagenet",
        "add a --at local:d": "write the folder in full",
        f"add a --at local:{skerry.folder}/nowhere": "cannot list",
        "add a d --clusters locl": "did you mean 'local'?",
        "stage imagenet --to far": "there is no cluster 'far'",
        "rm imagenet --from local": "Skerry has made no copy",
    }.items():
        assert cause in skerry("data", *command.split(), code=2).stderr
    assert not skerry.client.jobs()


def test_a_job_goes_to_its_data_and_the_data_follows_a_job(skerry, local, tmp_path):
    east, west = local(east={}, west={})
    before = contents(folder := shards(tmp_path / "theirs"))
    skerry("data", "add", "d", "--at", f"west:{folder}")
    job = reader("dataset:d", run=f'echo "$SKERRY_CLUSTER $SKERRY_INPUT_D"; {CHECKSUM}')
    assert skerry.run(job).stdout == f"west {folder}\n{checksum(folder)}"
    assert not staged(west) and not any(skerry.home.glob("artifacts/*/packs/*"))

    assert route(skerry, job, "east") == "direct from west if in reach, else relayed"
    assert skerry.run(job, "--on", "east").stdout == f"east {staged(east)[0]}\n{checksum(folder)}"
    skerry("data", "rm", "d", "--from", "east")
    assert route(skerry, job, "east") == "direct from west"

    skerry("data", "rm", "d")
    skerry("data", "gc", "--unused-for", "0s")
    assert contents(folder) == before


def test_registered_copies_that_differ_or_change_are_noticed(skerry, local, tmp_path):
    local(east={}, west={})
    one, other = shards(tmp_path / "one", count=3), shards(tmp_path / "other", count=4)
    skerry("data", "add", "d", "--at", f"east:{one}")
    refusal = skerry("data", "add", "d", "--at", f"west:{other}", code=2).stderr
    assert "differs from d@1 in 'part-0/0003.bin'" in refusal
    (other / "part-0/0003.bin").unlink()
    assert skerry("data", "add", "d", "--at", f"west:{other}").stdout == "d@1\n"
    skerry("data", "verify", "d")

    write(one, {"part-0/0000.bin": noise(MIB // 4)})
    failed = skerry.run(reader("dataset:d"), "--on", "east", code=None)
    assert failed.returncode and "is not as it was when d@1 was added" in failed.stderr
    assert copies_of(skerry, "d") == {"east": "changed", "west": "ready"}
    assert skerry.run(reader("dataset:d")).stdout == checksum(other)
    findings = skerry.json("data", "verify", "d", code=1)
    assert {f["where"]: f["state"] for f in findings} == {"east": "damaged", "west": "ok"}
    assert skerry("data", "add", "d", "--at", f"east:{one}").stdout == "d@2\n"


def test_confined_data_keeps_its_jobs_and_their_outputs_with_it(skerry, local, tmp_path):
    *_, us = local(eu1={}, eu2={}, us={})
    folder = write(tmp_path / "theirs", {"a": "personal"})
    skerry("data", "add", "d", "--at", f"eu1:{folder}", "--clusters", "eu1, eu2")
    job = reader("dataset:d", name="a", run='cp "$SKERRY_INPUT_D/a" "$SKERRY_OUTPUT"', publish="m")
    assert "must stay within eu1, eu2" in skerry.run(job, "--on", "us", code=2).stderr
    assert "must stay within" in skerry("data", "stage", "d", "--to", "us", code=2).stderr
    assert "not in S3" in skerry.run(job | {"publish": "s3://b/m"}, code=2).stderr

    assert skerry.wait(skerry.submit(job, "--on", "eu2")).instances[0]["output"]["only_copy"]
    for source in ("job:a", "dataset:m"):
        assert "must stay within" in skerry.run(reader(source), "--on", "us", code=2).stderr
        assert skerry.run(reader(source), "--on", "eu1").stdout == checksum(folder)
    in_one_set = """{name: b, inputs: {d: 'dataset:d'}, run: 'true'}\n---
{inputs: {d: 'job:b'}, run: 'true', placement: {clusters: us}}"""
    assert "job.yaml:3: its data must stay within" in skerry.run(in_one_set, code=2).stderr
    assert not any(skerry.home.glob("artifacts/*/packs/*")) and not staged(us)

    assert (
        "lies at eu2"
        in skerry("data", "add", "d", "--at", f"eu1:{folder}", "--clusters", "eu1", code=2).stderr
    )
    skerry("data", "add", "d", "--at", f"eu1:{folder}", "--anywhere")
    skerry("data", "stage", "d", "--to", "us")


def test_verify_finds_rot_by_reading_and_the_next_job_gets_sound_files(skerry):
    skerry.client.data.add("d", folder := shards(skerry.folder / "d", count=4))
    skerry.client.data.stage("d", "local")
    skerry("data", "verify", "d", "--read")
    [tree] = staged(skerry.home / "sites/local")
    (tree / "part-0/0000.bin").chmod(0o644)
    write(tree, {"part-0/0000.bin": noise(MIB // 4)})
    assert "changed or removed" in skerry("data", "verify", "d", code=1).stdout

    # As a failing disk would: with no trace in the listing.
    listing = f"({listings.command(str(tree), 'writes')})"
    reseal = f"{listing} >{tree}.list; <{tree}.list {listings.SEAL} >{tree}.seal"
    subprocess.run(["sh", "-c", reseal], check=True)
    skerry("data", "verify", "d")
    assert "'part-0/0000.bin' is wrong" in skerry("data", "verify", "d", "--read", code=1).stdout
    assert skerry.run(reader("dataset:d")).stdout == checksum(folder)


def test_s3_as_an_input_and_as_a_dataset(skerry, bucket, tmp_path):
    folder = write(shards(tmp_path / "d", count=8), {"empty": "", "large": noise(5 * MIB)})
    uri = bucket.put("a/d", folder)
    bucket.client.put(f"{uri}x", "a neighbour")
    assert skerry.run(reader(uri)).stdout == checksum(folder)
    one_file = {"inputs": {"f": f"{uri}x"}, "run": 'cat "$SKERRY_INPUT_F"'}
    assert skerry.run(one_file).stdout == "a neighbour"
    assert "there is nothing at" in skerry.run(reader(f"{uri}y"), code=2).stderr
    assert not any(skerry.home.glob("artifacts/*/packs/*"))

    skerry("data", "add", "d", uri)
    assert skerry.json("data", "stage", "d", "--to", "local")["bytes_sent"] == 0
    bucket.client.put(f"{uri}/part-0/0000.bin", "replaced")
    assert "'d/part-0/0000.bin' is changed" in skerry("data", "verify", "d", code=1).stdout
    skerry("data", "gc", "--unused-for", "0s")
    assert "it is the only one" in skerry("data", "rm", "d", "--from", "local", code=1).stderr
    skerry("data", "add", "d", uri)
    assert 0 < skerry.json("data", "stage", "d", "--to", "local")["bytes_sent"] < 10_000
    assert skerry.run(reader("dataset:d@1")).stdout == checksum(folder)


@pytest.mark.parametrize("size, taken", [(10, "relayed"), (5 * MIB, "direct")])
def test_odd_keys_arrive_and_a_replaced_object_never_does(
    skerry, local, bucket, tmp_path, size, taken
):
    east, west = local(east={}, west={})
    names = ["a b+c%20", 'q"\\#1[x]{y}', "line\nbreak", "数据/é", "-o"]
    folder = write(tmp_path / "d", {name: name for name in names} | {"w": noise(size), "e": ""})
    uri = bucket.put("d", folder)
    bucket.client.put(f"{uri}/hollow/", b"")
    (folder / "hollow").mkdir()
    skerry("data", "add", "d", uri)
    assert skerry.client.data.stage("d", "east")["route"] == f"{taken} from {uri}"
    assert contents(staged(east)[0] / "d") == contents(folder)

    skerry("data", "rm", "d", "--from", "east")
    bucket.client.put(f"{uri}/w", noise(size, 1))
    assert "has changed since" in skerry("data", "stage", "d", "--to", "west", code=1).stderr
    assert not staged(west)


def test_a_job_publishes_to_s3_and_the_next_reads_it_there(skerry, bucket):
    run = 'cd "$SKERRY_OUTPUT"; mkdir m; echo $SKERRY_REPLICA >m/w; ln -s m last'
    run += "; head -c 9000000 /dev/zero >z"
    done = skerry.run(f"""
        {{name: a, replicas: 2, publish: '{bucket.uri}/out/', run: '{run}'}}
        ---
        {{after: [a], inputs: {{d: '{bucket.uri}/out'}}, run: 'cat "$SKERRY_INPUT_D"/*/m/w'}}
    """)
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["0", "1"]
    zeros = bytes(9_000_000)
    assert bucket.read("out") == {"0/m/w": b"0\n", "1/m/w": b"1\n", "0/z": zeros, "1/z": zeros}
    assert any(
        "published 4 files" in line and "without 2 links" in line for line in skerry.history("a")
    )


def test_only_what_succeeded_is_published_and_only_what_is_published_has_succeeded(skerry, bucket):
    run = 'echo ran; echo $SKERRY_JOB_ID >"$SKERRY_OUTPUT/w"'
    skerry.run({"publish": "m", "run": f"{run}; exit 3"}, code=3)
    assert not list(skerry.client.data)
    for target, script, cause in [
        ("m", "true", "wrote nothing"),
        (f"{bucket.uri}x/m", run, "bucket"),
    ]:
        status = skerry.wait(job := skerry.submit({"publish": target, "run": script, "retries": 2}))
        assert (status.state, status.attempts) == ("failed", 1)
        assert "cannot publish" in status.reason and cause in status.reason
    assert skerry("data", "add", "m", f"job:{job}").stdout == "m@1\n"

    job = skerry.submit({"publish": "dataset:m", "run": run})
    assert skerry.wait(job).state == "succeeded"
    assert skerry.run(reader("dataset:m", run='cat "$SKERRY_INPUT_D/w"')).stdout == f"{job}\n"


@pytest.mark.parametrize("moment", ["while it collects", "after it has published"])
def test_a_restart_neither_loses_a_publication_nor_repeats_it(skerry, valve, moment):
    valve.shut(after=512)
    job = skerry.submit({"publish": "m", "run": 'echo weights >"$SKERRY_OUTPUT/w"'})
    valve.await_reached()
    assert skerry.status(job).state == "running"
    if moment == "after it has published":  # and before it could record the job's end
        with closing(sqlite3.connect(skerry.home / "skerry.db", timeout=60)) as database:
            database.execute(
                "create trigger hold before update on jobs begin select raise(abort, 'held'); end"
            )
            valve.open()
            until(
                lambda: database.execute("select * from publications where note != ''").fetchall()
            )
            skerry.kill_server()
            database.execute("drop trigger hold")
    else:
        skerry.kill_server()
        valve.open()
    assert skerry.wait(job).state == "succeeded"
    assert [(one["version"], one["source"]) for one in skerry.client.data] == [(1, f"job:{job}")]
    assert "published as dataset:m@1" in skerry.history(job)


MODEL = "hf://sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def hub():
    """Only where the machine is set up for the Hub, or for a mirror of it."""
    if not any(name.startswith(("HF_HUB_", "HF_ENDPOINT")) for name in os.environ):
        pytest.skip("no HF_HUB_* variable or HF_ENDPOINT is set")
    import huggingface_hub

    try:
        return huggingface_hub.HfApi(token=False).repo_info(MODEL.removeprefix("hf://"), timeout=20)
    except Exception as error:  # noqa: BLE001
        pytest.skip(f"the Hub does not answer: {error}")


def test_a_hub_repository_is_pinned_to_its_commit(skerry, hub):
    job = {"inputs": {"c": f"{MODEL}/config.json", "p": f"{MODEL}@{hub.sha}/1_Pooling"}}
    done = skerry.run(job | {"run": 'ls "$SKERRY_INPUT_P"; cat "$SKERRY_INPUT_C"'})
    assert done.stdout.startswith("config.json\n") and '"hidden_size": 384' in done.stdout
    assert "there is nothing at" in skerry.run(reader(f"{MODEL}/nothing"), code=2).stderr

    added = skerry.json("data", "add", "weights", f"{MODEL}/model.safetensors")
    assert added["source"] == f"{MODEL}@{hub.sha}/model.safetensors"
    done = skerry.run(reader("dataset:weights", run='wc -c <"$SKERRY_INPUT_D"'))
    assert int(done.stdout) == added["size"] > 80 * MIB
    skerry("data", "verify", "weights")


@pytest.mark.parametrize("is_direct", [True, False])
def test_a_hub_file_with_the_wrong_hash_never_enters_a_draft(hub, tmp_path, is_direct):
    from skerry.artifacts.sources.hub import HubSource, pin

    manifest = pin(f"{MODEL}/1_Pooling", with_token=False)
    source, right = HubSource(manifest.source, with_token=False), manifest.entries[-1]
    with closing(LocalSite("here", str(tmp_path / "site"))) as site:
        draft, puller = Draft(site, "draft", writable=False), source.puller(site, right)
        if is_direct and not puller:
            pytest.skip("curl does not reach the Hub with a site's own settings")

        def fetch(entry):
            if is_direct:
                return draft.pull(puller([entry]), [entry])
            return draft.unpack(source.members([entry]))

        file = tmp_path / "site" / draft.tree / right.path
        with pytest.raises(SkerryError, match="wrong hash"):
            fetch(right._replace(content="0" * 40))
        assert not file.exists()
        fetch(right)
        assert "word_embedding_dimension" in file.read_text()
