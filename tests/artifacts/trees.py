"""Trees for the tests to move, and a way to compare what arrived."""

import os
import random
from hashlib import md5
from pathlib import Path

MIB = 1024**2
ODD_NAMES = [
    *("two words", "line\nbreak", "tab\there", "back\\slash\\n", "-rf", "*", "$(touch x)", "it's"),
    *('"quoted"', "naïve 数据", "n" * 200, " padded ", "#1", "whole"),
    os.fsdecode(b"latin-\xe9"),
]


def write(folder, files):
    for name, content in files.items():
        file = Path(folder, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def shards(folder, count=40, size=MIB // 4, seed=0):
    """Each has bytes of its own, so none is stored as another."""
    names = (f"part-{n % 3}/{n:04}.bin" for n in range(count))
    return write(folder, {name: noise(size, f"{seed}{name}") for name in names})


def as_people_have_them(folder):
    write(folder, {f"odd/{name}": os.fsencode(name) for name in ODD_NAMES})
    deep = "/".join(["d" * 60] * 6)
    write(folder, {"empty": "", "run.sh": "echo hi", f"{deep}/leaf": "deep", "ends\n/in": "x"})
    write(folder, {"large": noise(9 * MIB), "twin-a": "same", "twin-b": "same"})
    (folder / "run.sh").chmod(0o755)
    (folder / "hollow/inner").mkdir(parents=True)
    (folder / "to-file").symlink_to("run.sh")
    (folder / "to-folder").symlink_to("odd")
    (folder / "hollow/up").symlink_to(f"../{deep}/leaf")
    (folder / "dangling").symlink_to("nowhere")
    os.link(folder / "twin-a", folder / "twin-c")
    return folder


def contents(folder):
    """All that Skerry promises to keep."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = "link", os.readlink(path)
            elif path.is_dir():
                found[name] = ("folder",)
            else:
                found[name] = bool(path.stat().st_mode & 0o100), hash(path.read_bytes())
    return found


def staged(root, kind="input"):
    """The trees at a site that a job could be given."""
    return sorted(seal.with_suffix("") for seal in Path(root).glob(f"trees/*/{kind}/*.seal"))


CHECKSUM = 'cd "$SKERRY_INPUT_D" && find . -type f | LC_ALL=C sort | xargs cat | md5sum'


def checksum(folder):
    """What a job that runs CHECKSUM prints, for a tree with plain names."""
    files = sorted(str(file) for file in Path(folder).rglob("*") if file.is_file())
    return md5(b"".join(Path(file).read_bytes() for file in files)).hexdigest() + "  -\n"
