"""Windows and searches, on logs of every shape. The sizes are made tiny, to meet every edge."""

import json
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.server.dashboard import logs

WINDOW = 24


@pytest.fixture(autouse=True, scope="module")
def tiny_sizes():
    with pytest.MonkeyPatch.context() as patch:
        sizes = {"WINDOW_BYTES": WINDOW, "WINDOW_LINES": 4, "CHUNK": 48, "SEARCH_MATCHES": 3}
        for name, size in (sizes | {"STEP_BYTES": 96}).items():
            patch.setattr(logs, name, size)
        yield


@dataclass
class Log:
    data: bytes
    is_live: bool = False

    @property
    def size(self):
        return len(self.data)

    def read(self, start, end):
        return self.data[start:end]


def window(log, **where):
    return json.loads(logs.window(log, **where).body)


def forwards(log, start=0):
    lines = []
    while True:
        part = window(log, start=start)
        assert part["end"] > start or not part["has_more"]
        lines, start = lines + [text for _, text in part["lines"]], part["end"]
        if not part["has_more"]:
            return lines, part


def backwards(log):
    part = window(log)
    lines = part["lines"]
    assert not part["has_more"]
    while end := part["start"]:
        part = window(log, end=end)
        assert part["start"] < end == part["end"]
        lines = part["lines"] + lines
    return [text for _, text in lines]


def search(log, wanted):
    found, end = [], None
    while end != 0:
        part = json.loads(logs.matches(log, wanted, end).body)
        assert end is None or part["start"] < end
        found, end = part["lines"] + found, part["start"]
    return found


short_lines = st.lists(st.text("abAB é", max_size=9), max_size=40)
any_text = st.lists(st.text("ab", max_size=150), max_size=8).map("\n".join)


@given(short_lines, st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_windows_give_each_line_once_in_either_direction(lines, newline, ends_open):
    lines += ["open"] * ends_open
    log = Log((newline.join(lines) + newline * (bool(lines) and not ends_open)).encode())
    assert forwards(log)[0] == lines == backwards(log)


@given(any_text)
def test_a_line_longer_than_a_window_loses_nothing(text):
    log = Log(text.encode())
    assert "".join(forwards(log)[0]) == text.replace("\n", "") == "".join(backwards(log))


@given(
    st.lists(st.lists(st.text("abé", min_size=1, max_size=4), min_size=1).map("\r".join)), st.data()
)
def test_a_follower_sees_the_same_however_the_bytes_arrive(lines, data):
    whole = "".join(f"{line}\n" for line in lines).encode()
    seen, end = [], 0
    for size in [*sorted(data.draw(st.lists(st.integers(0, len(whole))))), len(whole)]:
        new, part = forwards(Log(whole[:size], is_live=True), end)
        seen, end = seen + new, part["end"]
    assert seen == [line.rpartition("\r")[2] for line in lines] and part["open"] == ""


@given(short_lines, st.text("abAB", min_size=1, max_size=2))
def test_a_search_finds_each_line_that_matches_once(lines, wanted):
    data = "\n".join(lines).encode()
    found = search(Log(data), wanted)
    assert [text for _, text in found] == [one for one in lines if wanted.lower() in one.lower()]
    assert all(data[offset:].startswith(text.encode()) for offset, text in found)


def test_a_search_finds_a_word_anywhere_in_an_endless_line():
    for at in range(150):
        found = search(Log(b"." * at + b"needle" + b"." * (150 - at)), "needle")
        assert len(found) == 1 and "needle" in found[0][1], at


def test_bytes_that_are_not_text_are_spelled_out():
    assert forwards(Log(b"\xff\0\x1b[1m\xc2\x9b\tok"))[0] == ["\\xff\\x00\\x1b[1m\\x9b\tok"]
