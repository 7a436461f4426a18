import pickle
from dataclasses import replace

import fsspec
import pandas as pd
import pytest

from skerry.storage import Storage
from skerry.storage.filesystem import StorageFileSystem


@pytest.fixture
def fs(storage):
    return StorageFileSystem(storage)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.csv.zip"])
def test_pandas_gets_the_cache_and_the_profile(bucket, tmp_path, name):
    fsspec.register_implementation("skerry", StorageFileSystem, clobber=True)
    url, options = f"{bucket.replace('s3', 'skerry', 1)}/{name}", {"cache": str(tmp_path / "c")}
    frame = pd.DataFrame({"n": range(1000), "word": "é"})
    frame.to_csv(url, index=False, storage_options=options)
    assert pd.read_csv(url, storage_options=options).equals(frame)
    before = Storage.profile()["cache:disk", "read"].hits
    assert pd.read_csv(url, storage_options=options).equals(frame)
    assert Storage.profile()["cache:disk", "read"].hits == before + 1


def test_it_can_take_over_s3_addresses(python, storage, bucket):
    storage.put(f"{bucket}/t.csv", "n\n1\n2\n")
    script = """
        import sys, pandas
        from skerry.storage.filesystem import use_for_s3

        use_for_s3()
        print(pandas.read_csv(sys.argv[1]).n.sum())
    """
    assert python(script, f"{bucket}/t.csv").stdout == "3\n"


def test_trees(fs, bucket, tmp_path):
    root = bucket.removeprefix("s3://")
    fs.pipe({f"{root}/{name}": name.encode() for name in ("d/a.txt", "d/s/b.txt", "d/s/t/c.bin")})
    assert fs.ls(f"{root}/d", detail=False) == [f"{root}/d/a.txt", f"{root}/d/s"]
    assert fs.glob(f"{root}/**/*.txt") == [f"{root}/d/a.txt", f"{root}/d/s/b.txt"]
    assert fs.glob(f"{root}/d/*") == [f"{root}/d/a.txt", f"{root}/d/s"]
    assert fs.glob(f"{root}/d/*/*") == [f"{root}/d/s/b.txt", f"{root}/d/s/t"]
    assert (fs.isdir(root), fs.isfile(f"{root}/d"), fs.exists(f"{root}/x")) == (True, False, False)
    assert pickle.loads(pickle.dumps(fs)).cat_file(f"{root}/d/a.txt", -3) == b"txt"
    fs.get(f"{root}/d", f"{tmp_path}/down", recursive=True)
    fs.put(f"{tmp_path}/down", f"{root}/up", recursive=True)
    fs.mv(f"{root}/up", f"{root}/moved", recursive=True)
    fs.rm(f"{root}/d", recursive=True)
    assert fs.cat(fs.find(root)) == {
        f"{root}/moved/{name}": f"d/{name}".encode() for name in ("a.txt", "s/b.txt", "s/t/c.bin")
    }


@pytest.mark.parametrize(("mode", "old", "new"), [("b", b"old", b"half"), ("t", "é", "half")])
def test_a_write_that_fails_leaves_the_object_as_it_was(fs, bucket, mode, old, new):
    with fs.open(f"{bucket}/k", f"w{mode}") as file:
        file.write(old)
    with pytest.raises(KeyError), fs.open(f"{bucket}/k", f"w{mode}") as file:
        file.write(new)
        raise KeyError
    with fs.open(f"{bucket}/k", f"r{mode}") as file:
        assert file.read() == old


def test_a_denial_is_not_absence(endpoint, bucket):
    fs = StorageFileSystem(Storage(replace(endpoint, secret_key="wrong")))
    for action in (fs.exists, fs.isdir, fs.isfile, fs.find):
        with pytest.raises(PermissionError):
            action(f"{bucket}/k")
