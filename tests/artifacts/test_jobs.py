"""Files on their way to a job, and back."""

import os
import shutil

import pytest

from skerry.client.observer import Observer
from skerry.model.errors import SkerryError
from tests.artifacts.trees import MIB, as_people_have_them, contents, noise, staged, write
from tests.driver import until


def test_a_work_folder_and_an_input_arrive_and_come_back_as_they_are(skerry):
    folder = as_people_have_them(skerry.folder / "code")
    run = 'cp -RPp . "$SKERRY_OUTPUT/code"; cp -RP "$SKERRY_INPUT_D" "$SKERRY_OUTPUT/input"'
    skerry.run({"workdir": "code", "inputs": {"d": "./code"}, "run": run}, "--output", "out")
    assert contents(skerry.folder / "out/code") == contents(folder)
    assert contents(skerry.folder / "out/input") == contents(folder)


def test_many_small_files_go_as_one_stream_and_only_once(skerry):
    folder = write(skerry.folder / "code", {f"{n % 100}/{n}.py": f"{n}" for n in range(20_000)})
    job = {"workdir": "code", "run": "find . -type f | wc -l; cat 7/7.py"}
    first = skerry.run(job)
    assert (first.stdout.split(), "20,000 files" in first.stderr) == (["20000", "7"], True)
    packs = skerry.home / "artifacts/default/packs"
    assert len(os.listdir(packs)) == 1

    write(folder, {"7/7.py": "edited"})
    (folder / "8/8.py").unlink()
    second = skerry.run(job)
    assert second.stdout.split() == ["19999", "edited"]
    assert "stored code: 1 file, 6 B" in second.stderr
    assert len(staged(skerry.home / "sites/local", "code")) == 1  # the first was turned into it


def test_what_is_left_out_is_told_and_a_declared_input_goes_anyway(skerry):
    write(skerry.folder, {".gitignore": "data/\n*.yaml", "data/a": "input", ".env": "KEY=1"})
    job = {"workdir": ".", "inputs": {"d": "data", "f": "data/a"}}
    done = skerry.run(job | {"run": 'ls -A; cat "$SKERRY_INPUT_D/a" "$SKERRY_INPUT_F"'})
    assert done.stdout == ".gitignore\ninputinput"
    assert "as ignored: job.yaml, data/" in done.stderr
    assert "as secret: .env" in done.stderr
    assert not any(b"KEY=1" in pack.read_bytes() for pack in skerry.home.glob("artifacts/*/*/*"))


def test_a_queued_job_keeps_its_own_version(skerry):
    job = {"workdir": "code", "run": "cat a"}
    skerry.write("code/a", "first")
    held = skerry.submit(job, "--hold")
    skerry.await_state(held, "held")
    skerry.write("code/a", "second")
    assert skerry.run(job).stdout == "second"
    skerry("release", held)
    assert (skerry.wait(held).state, skerry.logs(held)) == ("succeeded", "first")


def test_a_job_that_writes_to_its_files_changes_nothing_for_the_next(skerry):
    write(skerry.folder, {"in/a": "input", "in/b": "kept", "code/c": "code"})
    job = {"workdir": "code", "inputs": {"d": "./in"}}
    spoil = """cd "$SKERRY_INPUT_D"; cp -p a /tmp/a$$; chmod u+w a; printf INPUT >a; chmod u-w a
        touch -r /tmp/a$$ a; rm -f /tmp/a$$ b; echo >new; printf CODE >"$SKERRY_WORKDIR/c" """
    skerry.run(job | {"run": spoil})
    done = skerry.run(job | {"run": 'cat c; cd "$SKERRY_INPUT_D"; ls; cat a b'})
    assert done.stdout == "codea\nb\ninputkept"


def test_purged_scratch_is_staged_again(skerry):
    write(skerry.folder, {"in/a": "input", "code/c": "code"})
    job = {"workdir": "code", "inputs": {"d": "./in"}, "run": 'cat c "$SKERRY_INPUT_D/a"'}
    skerry.run(job)
    until(lambda: not any(skerry.home.glob("sites/local/jobs/*")))
    shutil.rmtree(skerry.home / "sites/local/trees")
    assert skerry.run(job).stdout == "codeinput"


def test_a_file_that_changes_between_hashing_and_sending(skerry):
    file = skerry.write("code/a", "before")

    class Editor(Observer):
        edits = 1

        def progress(self, what, total):
            if what.startswith("sending") and self.edits:
                self.edits -= 1
                file.write_text(file.read_text()[::-1] + "!")
            return super().progress(what, total)

    skerry.client.observer = editor = Editor()
    [job] = skerry.client.submit_files([skerry.write("job.yaml", "{workdir: code, run: cat a}")])
    assert (job.wait().state, job.logs()) == ("succeeded", "erofeb!")

    editor.edits = 99
    file.write_text("never still")
    with pytest.raises(SkerryError, match=r"a in .* keeps changing"):
        skerry.client.submit_files([skerry.folder / "job.yaml"])


def test_outputs_come_back_after_a_failure_with_no_client_there(skerry):
    run = """cd "$SKERRY_OUTPUT"; mkdir locked; echo kept >locked/a; ln -s "$PWD/locked/a" last
        ln -s /etc out; mkfifo pipe; chmod 0 locked/a locked; exit 3"""
    job = skerry.submit({"run": run})
    assert skerry.wait(job).state == "failed"
    skerry("fetch", job, "out")
    found = contents(skerry.folder / "out")
    assert found.keys() == {"locked", "locked/a", "last", "out"}
    assert (found["last"], found["out"]) == (("link", "locked/a"), ("link", "/etc"))


def test_a_running_jobs_output_can_be_fetched(skerry):
    job = skerry.submit({"run": 'echo 1 >"$SKERRY_OUTPUT/step"; echo saved; sleep 600'})
    skerry.await_log(job, "saved")
    skerry("fetch", job, "out")
    assert (skerry.folder / "out/step").read_text() == "1\n"


def test_an_output_above_the_limit_stays_and_still_serves(skerry, local):
    skerry.home.mkdir()
    (skerry.home / "server.yaml").write_text("collect_limit: 1MiB")
    east, west = local(east={}, west={})
    write(skerry.folder, {"in/w": noise(5 * MIB)})
    run = (
        'cd "$SKERRY_OUTPUT"; mkdir m; cp "$SKERRY_INPUT_D/w" m; ln -s "$PWD/m/w" m/last; echo >log'
    )
    job = skerry.submit({"name": "a", "inputs": {"d": "in"}, "run": run}, "--on", "east")
    assert skerry.wait(job).instances[0]["output"]["only_copy"] == "east"
    assert "only copy" in skerry("status", job).stdout
    skerry("data", "gc", "--unused-for", "0s")

    reader = {
        "inputs": {"m": "job:a/m"},
        "run": 'ls "$SKERRY_INPUT_M"/..; wc -c <"$SKERRY_INPUT_M/last"',
    }
    assert skerry.run(reader, "--on", "west").stdout.split() == ["m", str(5 * MIB)]
    skerry("fetch", job, "out", "--include", "w")
    assert (skerry.folder / "out/m/w").read_bytes() == noise(5 * MIB)

    shutil.rmtree(east / "outputs")
    assert "is gone" in skerry("fetch", job, "out", code=1).stderr
    skerry("data", "gc", "--unused-for", "0s")
    assert len(staged(west)) == 1  # now the last of it


def test_replicas_outputs_are_read_as_one_input(skerry):
    skerry.run({"name": "a", "replicas": 2, "run": 'echo $SKERRY_REPLICA >"$SKERRY_OUTPUT/n"'})
    reader = {"inputs": {"all": "job:a", "one": "job:a/1/n"}}
    done = skerry.run(reader | {"run": 'cat "$SKERRY_INPUT_ALL"/*/n "$SKERRY_INPUT_ONE"'})
    assert done.stdout.split() == ["0", "1", "1"]
    failed = skerry.run({"inputs": {"d": "job:a/2"}, "run": "true"}, code=None)
    assert failed.returncode and "there is no '2' in that job's output" in failed.stderr
