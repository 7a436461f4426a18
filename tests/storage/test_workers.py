"""Forked, spawned and killed workers: their bytes, and their counts."""

import json
import os

import pytest

from skerry.storage.profile.summary import summarise

# The full check is SKERRY_TEST_READS=100000.
READS = int(os.environ.get("SKERRY_TEST_READS", 4000))


def test_a_dataloader_that_forks_after_the_parent_has_read(python, conf, bucket):
    script = """
        import random, sys
        from petrel_client.client import Client
        from petrel_client.utils.data import DataLoader
        from skerry.storage import Storage

        client, bucket, reads = Client(sys.argv[1]), sys.argv[2], int(sys.argv[3])
        contents = [random.Random(n).randbytes(4096) for n in range(199)]
        for number, data in enumerate(contents):
            client.put(f"{bucket}/{number}", data)
        assert client.get(f"{bucket}/0") == contents[0]

        class Objects:
            def __len__(self):
                return reads // 2

            def __getitem__(self, index):
                return client.get(f"{bucket}/{index % 199}") == contents[index % 199]

        loader = DataLoader(Objects(), 100, num_workers=4, multiprocessing_context="fork")
        right = sum(int(batch.sum()) for epoch in range(2) for batch in loader)
        gets = Storage.profile()["s3:c1", "get"]
        print(right, gets.total, gets.bytes, gets.callers)
    """
    right, total, size, callers = map(int, python(script, conf, bucket, READS).stdout.split())
    assert (right, total, size) == (READS, READS + 1, (READS + 1) * 4096)
    assert callers == 5  # the second epoch's workers took over the first's rows


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_counts_sum_over_threads_and_workers(python, storage, bucket, method):
    storage.put(f"{bucket}/k", b"abc")
    script = """
        import multiprocessing, sys
        from concurrent.futures import ThreadPoolExecutor
        from skerry.storage import Storage

        def work(storage, uri):
            with ThreadPoolExecutor(3) as threads:
                return b"".join(threads.map(storage.get, [uri] * 20))

        if __name__ == "__main__":
            task = Storage(cache="cache"), sys.argv[2]
            work(*task)
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                assert pool.starmap(work, [task] * 4) == [b"abc" * 20] * 4
            print(sum(f.hits for (_, name), f in Storage.profile().items() if name == "get"))
    """
    assert python(script, method, f"{bucket}/k").stdout == "100\n"


def test_what_was_open_before_a_fork_works_on_both_sides(python, bucket):
    script = """
        import os, sys
        from skerry.storage import Storage

        held = [open(os.devnull) for _ in range(int(sys.argv[2]))]
        storage, data = Storage(), {f"{sys.argv[1]}/{n}": os.urandom(50_000) for n in range(40)}
        for uri, value in data.items():
            storage.put(uri, value)
        results, file = storage.prefetch(data, depth=8), storage.open(uri)
        first = next(results)
        child = os.fork()
        assert [first, *results] == list(data.values()) and file.read() == value
        sys.exit(child and os.waitstatus_to_exitcode(os.wait()[1]))
    """
    past_the_reach_of_select = 1100
    python(script, bucket, past_the_reach_of_select, under=["prlimit", "--nofile=2048"])


def published(folder):
    texts = [file.read_text() for file in folder.glob("*.json")]
    assert all(text.count("\n") == 1 for text in texts)
    lines = summarise(map(json.loads, texts), {}).lines
    return len(texts), {str(line.rank): figures.hits for line, figures in lines.items()}


def test_killed_workers_are_published_though_their_parent_never_used_storage(python, tmp_path):
    script = """
        import multiprocessing, os

        def work(rank, dies):
            os.environ["RANK"] = rank
            from skerry.storage import Storage
            for _ in range(7):
                Storage().get(__file__)
            if dies:
                os.kill(os.getpid(), 9)

        for arguments in [("0", True), ("1", True), ("1", False)]:
            worker = multiprocessing.get_context("fork").Process(target=work, args=arguments)
            worker.start()
            worker.join()
    """
    python(script, SKERRY_PROFILE_DIR=tmp_path / "new" / "profile", SKERRY_NODE_RANK=0)
    assert published(tmp_path / "new" / "profile") == (1, {"rank 0": 7, "rank 1": 14})


def test_the_profile_is_published_while_the_job_runs(python, tmp_path):
    script = """
        import glob, os, time
        from skerry.storage import Storage

        Storage().get(__file__)
        while not glob.glob(f"profile/node{os.environ['SKERRY_NODE_RANK']}*.json"):
            time.sleep(0.05)
        os.kill(os.getpid(), 9)
    """
    python(script, status=-9, SKERRY_PROFILE_DIR=tmp_path / "profile", SKERRY_NODE_RANK=3)
    assert published(tmp_path / "profile") == (1, {"node 3": 1})


def test_an_unwritable_profile_folder_does_not_disturb_the_job(python, tmp_path):
    (tmp_path / "file").touch()
    script = "from skerry.storage import Storage; Storage().get(__file__)"
    assert python(script, SKERRY_PROFILE_DIR=tmp_path / "file" / "profile").stderr == ""
