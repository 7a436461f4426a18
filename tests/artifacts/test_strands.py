"""Streams to and from a site that is far, which go in two strands."""

import os
import random
import signal
from contextlib import closing

import pytest

from skerry.model.errors import UnreachableError
from skerry.sites.shell import ScriptError
from skerry.sites.shells import TRANSFERS, Shells
from skerry.sites.site import WORTH_TWO_STRANDS
from skerry.sites.strands import BLOCK
from tests.driver import until

LARGE = WORTH_TWO_STRANDS
DATA = random.Random(0).randbytes(9 * BLOCK)


@pytest.fixture
def far(site, monkeypatch):
    """Its `channels` are all that it has opened."""
    connect, site.channels = site.connect, []
    monkeypatch.setattr(type(site), "is_held_back", True)
    site.shells = Shells(lambda: site.channels.append(connect()) or site.channels[-1], site.close)
    assert site.root
    return site


def pieces(data):
    cuts = sorted(random.Random(len(data)).choices(range(len(data) + 1), k=20))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def cut(channel):
    os.killpg(channel._process.pid, signal.SIGKILL)
    until(lambda: not channel.is_open())


def stored(far):
    return far.read("file", 0, len(DATA) + 1)


@pytest.mark.parametrize(
    "size", [0, 1, *(blocks * BLOCK + more for blocks in (1, 2, 7) for more in (-1, 0, 1, 33))]
)
def test_every_length_passes_both_ways(far, size):
    assert far.feed("cat >file; echo done", pieces(DATA[:size]), LARGE) == "done\n"
    assert (stored(far) == DATA[:size], len(far.channels)) == (True, 2)
    assert (b"".join(far.stream("cat file", LARGE)) == DATA[:size], len(far.channels)) == (True, 4)


def test_a_script_that_fails_says_why(far):
    with pytest.raises(ScriptError, match="disk is full"):
        far.feed("echo the disk is full >&2; exit 1", [DATA], LARGE)
    with pytest.raises(ScriptError, match="status 3"):
        list(far.stream(f"head -c {3 * BLOCK} /dev/zero; exit 3", LARGE))


@pytest.mark.parametrize("strand", [0, 1])
def test_a_cut_of_either_strand_leaves_a_start_of_the_stream(far, strand):
    def cut_midway():
        yield DATA[: 4 * BLOCK]
        until(lambda: len(stored(far)) == 4 * BLOCK, 5, lambda: len(stored(far)))
        cut(far.channels[strand])
        yield DATA[4 * BLOCK :]

    with pytest.raises(UnreachableError):
        far.feed("cat >file", cut_midway(), LARGE)
    assert DATA.startswith(stored(far))

    far.feed("cat >file", [DATA])
    chunks = far.stream("cat file", LARGE)
    arrived = next(chunks)
    cut(far.channels[-1 - strand])
    with pytest.raises((UnreachableError, ScriptError)):
        for chunk in chunks:
            arrived += chunk
    assert DATA.startswith(arrived)


def test_a_reader_that_leaves_early_gives_its_streams_back(far):
    for _ in range(2 * TRANSFERS):
        with closing(far.stream("cat /dev/zero", LARGE)) as chunks:
            assert next(chunks) == bytes(BLOCK)
    assert not any(channel.is_open() for channel in far.channels)


def test_a_site_with_a_plainer_dd_gets_one_stream(far, tmp_path, monkeypatch):
    tools = getattr(far, "tools", tmp_path)
    (tools / "dd").unlink(missing_ok=True)
    (tools / "dd").write_text("#!/bin/sh\nexit 1\n")
    (tools / "dd").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    far.feed("cat >file", [DATA], LARGE)
    assert b"".join(far.stream("cat file", LARGE)) == DATA
