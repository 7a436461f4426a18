"""mmengine, unchanged, over petrel_client and MinIO."""

import urllib.request
from pathlib import Path

import pytest
from mmengine import fileio
from mmengine.fileio.backends import PetrelBackend

TREE = {"a.txt": b"A", "sub/b c.jpg": b"B", "sub/deep/é+.txt": b"C"}


class Recording:
    """Notes which of the back end's methods a test went through."""

    def __init__(self, backend):
        self.backend, self.used = backend, set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(self.backend, name)


def test_every_method_of_the_back_end(conf, bucket, tmp_path):
    petrel = Recording(PetrelBackend({"data:": bucket.replace("s3", "petrel", 1)}, conf_path=conf))
    for name, data in TREE.items():
        petrel.put(data, petrel.join_path("data:/src", name))
    petrel.put_text("é", "data:/note")
    assert [petrel.get("data:/src/a.txt"), petrel.get_text("data:/note")] == [b"A", "é"]
    kinds = [
        (petrel.exists(p), petrel.isdir(p), petrel.isfile(p))
        for p in ("data:/src", "data:/note", "data:/no")
    ]
    assert kinds == [(True, True, False), (True, False, True), (False, False, False)]
    assert set(petrel.list_dir_or_file("data:/src")) == {"a.txt", "sub"}
    with petrel.get_local_path("data:/note") as path:
        assert Path(path).read_text() == "é"

    petrel.copytree("data:/src", "data:/copy")
    petrel.copy_if_symlink_fails("data:/copy", "data:/link")
    petrel.copytree_to_local("data:/link", tmp_path / "tree")
    petrel.copytree_from_local(tmp_path / "tree", "data:/back")
    files = petrel.list_dir_or_file("data:/back", list_dir=False, recursive=True)
    assert {name: petrel.get(f"data:/back/{name}") for name in files} == TREE

    petrel.copyfile("data:/note", "data:/copy")
    petrel.copyfile_to_local("data:/copy/note", tmp_path)
    petrel.copyfile_from_local(str(tmp_path / "note"), "data:/note2")
    with urllib.request.urlopen(petrel.generate_presigned_url(f"{bucket}/note2")) as answer:
        assert answer.read().decode() == "é"

    petrel.remove("data:/note")
    petrel.rmtree("data:/copy")
    assert set(petrel.list_dir_or_file("data:/")) == {"src", "link", "back", "note2"}
    with pytest.raises(FileNotFoundError):
        petrel.remove("data:/note")
    assert petrel.used == {name for name in vars(PetrelBackend) if not name.startswith("_")}


def test_fileio_finds_the_default_config(conf, bucket, monkeypatch):
    monkeypatch.setenv("HOME", str(conf.parent))
    for name in ("x.json", "x.yaml", "x.pkl"):
        fileio.dump({"k": [1, 2]}, f"{bucket}/{name}")
        assert fileio.load(f"{bucket}/{name}") == {"k": [1, 2]}
    fileio.put_text("a 1\nb 2\n", f"c1:{bucket}/list.txt")
    assert fileio.list_from_file(f"{bucket}/list.txt") == ["a 1", "b 2"]
    assert fileio.dict_from_file(f"{bucket}/list.txt") == {"a": "1", "b": "2"}
    assert fileio.FileClient("petrel").get(f"{bucket}/list.txt") == b"a 1\nb 2\n"
