"""Manifests and tar streams, from honest and from careless or hostile writers."""

import io
import os
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.artifacts.archive import HardLink, header, read_archive, write_archive
from skerry.artifacts.manifest import FILE, FOLDER, LINK, PROGRAM, Entry, Manifest
from skerry.artifacts.unpack import unpack
from skerry.model.errors import InvalidError, SkerryError
from skerry.model.sources import HubAddress, split_s3, split_version

DIGEST = "ab" * 32
names = st.binary(min_size=1, max_size=150).map(
    lambda b: os.fsdecode(b.translate(None, b"/\0") + b"x")
)
files = st.dictionaries(names, st.binary(max_size=1100), max_size=6)


def members_of(found):
    return [(Entry(name, FILE, len(data)), [data]) for name, data in found.items()]


@given(files)
def test_tarfile_reads_what_we_write(found):
    stream = io.BytesIO(b"".join(write_archive(members_of(found))))
    with tarfile.open(fileobj=stream, encoding="utf-8") as archive:
        assert {one.name: archive.extractfile(one).read() for one in archive} == found


@given(files, st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]), st.integers(1, 3000))
def test_we_read_what_tarfile_writes(found, kind, step):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=kind, encoding="utf-8") as archive:
        for name, data in found.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    whole = stream.getvalue()
    chunks = (whole[start : start + step] for start in range(0, len(whole), step))
    assert {entry.path: b"".join(data) for entry, data in read_archive(chunks)} == found


def test_a_ustar_name_in_two_parts_and_a_file_over_8_gib():
    name = "folder/" * 20 + "file"
    block = tarfile.TarInfo(name).tobuf(tarfile.USTAR_FORMAT)
    assert [entry.path for entry, _ in read_archive([block, bytes(1024)])] == [name]
    huge = header(Entry("huge", FILE, 9 * 2**30))
    assert tarfile.TarInfo.frombuf(huge, "utf-8", "strict").size == 9 * 2**30
    assert next(read_archive([huge]))[0].size == 9 * 2**30


@given(files.filter(bool), st.data())
def test_a_cut_stream_is_refused_and_a_damaged_one_does_no_worse(found, data):
    whole = b"".join(write_archive(members_of(found)))
    at = data.draw(st.integers(0, len(whole) - 513))
    with pytest.raises(InvalidError, match="not a whole tar stream"):
        list(read_archive([whole[:at]]))
    try:
        read = list(read_archive([whole[:at], bytes([whole[at] ^ 0x41]), whole[at + 1 :]]))
    except InvalidError:
        return
    assert [entry.size for entry, _ in read] == [len(content) for content in found.values()]


@given(st.sets(names), st.sets(names))
def test_manifests_round_trip_and_differ_as_sets_do(first, second):
    old, new = ({Entry(name, FILE, len(name), DIGEST) for name in one} for one in (first, second))
    assert set(Manifest.uploaded(Manifest.of(new).encoded)) == new
    assert set(Manifest.of(new).without(Manifest.of(old))) == new - old
    assert Manifest.of(new).totals == (sum(map(len, second)), len(new), len(new))


def test_the_manifests_format_is_fixed():
    entries = [Entry("a/é", PROGRAM, 3, DIGEST), Entry("l", LINK, 0, "a"), Entry("a", FOLDER)]
    assert Manifest.of(entries).encoded.decode() == (
        f'{{"format":1}}\n["a","d",0,""]\n["a/\\u00e9","x",3,"{DIGEST}"]\n["l","l",0,"a"]\n'
    )


def file(path):
    return Entry(path, FILE, 0, DIGEST)


ESCAPES = {
    "up": [file("../out")],
    "absolute": [file("/out")],
    "up from inside": [Entry("a", FOLDER), Entry("a/..", FOLDER), file("a/../out")],
    "through a link": [Entry("l", LINK, 0, ".."), file("l/out")],
    "a folder over a link": [Entry("l", LINK, 0, ".."), Entry("l", FOLDER), file("l/out")],
}


@pytest.mark.parametrize("entries", ESCAPES.values(), ids=ESCAPES)
def test_nothing_unpacks_outside_its_folder(entries, tmp_path):
    with pytest.raises(InvalidError, match="does not lie inside"):
        Manifest.uploaded(Manifest.of(entries).encoded)
    with pytest.raises(InvalidError, match="does not lie inside"):
        unpack(read_archive(write_archive((one, ()) for one in entries)), tmp_path / "into")
    assert os.listdir(tmp_path) == ["into"]


def test_nor_by_a_hard_link_a_second_spelling_or_an_earlier_fetchs_link(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "key").write_text("secret")
    with pytest.raises(InvalidError, match="hard link"):
        unpack([(HardLink("copy", FILE, 0, "../outside/key"), ())], tmp_path / "into")
    twice = [Entry("é", LINK, 0, ".."), Entry("\udcc3\udca9", FOLDER)]
    with pytest.raises(InvalidError, match="twice"):
        Manifest.uploaded(Manifest.of(twice).encoded)

    into = tmp_path / "into"
    unpack(
        [(Entry(name, LINK, 0, f"../outside{to}"), ()) for name, to in [("d", ""), ("f", "/key")]],
        into,
    )
    unpack([(Entry("d", FOLDER), ()), (file("d/key"), ()), (file("f"), ())], into)
    assert (outside / "key").read_text() == "secret"


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b'{"format":2}\n',
        b'{"format":1,"source":"s3://theirs/"}\n',
        b'{"format":1}\n["a","f",1,"short"]\n',
        b'{"format":1}\n["a\\u0000","d",0,""]\n',
        b'{"format":1}\n["a\\q","d",0,""]\n',
        b'{"format":1}\n["a\\ud800","d",0,""]\n',
        b'{"format":1}\n["b","d",0,""]\n["a","d",0,""]\n',
        b'{"format":1}\n["a","d",0,""]',
    ],
)
def test_a_malformed_manifest_is_refused(text):
    with pytest.raises(InvalidError):
        Manifest.uploaded(text)


@pytest.mark.parametrize(
    ("uri", "parts"),
    [
        ("hf://gpt2", ("model", "gpt2", "", "")),
        ("hf://org/m/onnx/a.bin", ("model", "org/m", "", "onnx/a.bin")),
        ("hf://datasets/org/d@v1.0/train/", ("dataset", "org/d", "v1.0", "train")),
        ("hf://org/m@refs/pr/3/x", ("model", "org/m", "refs/pr/3", "x")),
        ("hf://org/m@a%2Fb", ("model", "org/m", "a/b", "")),
    ],
)
def test_hub_addresses(uri, parts):
    assert HubAddress.parse(uri) == parts == HubAddress.parse(str(HubAddress.parse(uri)))


@given(st.sampled_from(["", "s3://", "hf://", "dataset:"]), st.text("ab/@.:1 \n", max_size=12))
def test_any_address_is_read_or_refused(scheme, rest):
    for parse in (HubAddress.parse, split_s3, split_version):
        try:
            assert any(parse(scheme + rest))
        except SkerryError as error:
            assert repr(scheme + rest) in str(error)


@given(st.text("a/\ud800\udc80é", min_size=1, max_size=4))
def test_a_link_that_is_accepted_can_be_packed(target):
    try:
        [link] = Manifest.uploaded(Manifest.of([Entry("l", LINK, 0, target)]).encoded)
    except InvalidError:
        assert "\ud800" in target
    else:
        [(read, _)] = read_archive(write_archive([(link, ())]))
        assert read == link


def test_one_file_is_chosen_for_each_digest_and_never_a_link():
    one, other = "1" * 64, "2" * 64
    entries = [Entry("a", LINK, 0, one), *(Entry(p, FILE, 0, one) for p in "bc")]
    manifest = Manifest.of([*entries, Entry("d", FILE, 1, other)])
    assert manifest.holding([one, "3" * 64]).entries == [entries[1]]
