import json

import pytest

from skerry.ranktable import RankTableError, wait, waiting
from tests.ranktable.tables import hccl


def test_a_missing_half_written_or_initializing_file_means_not_yet(tmp_path, monkeypatch):
    path, whole = tmp_path / "hccl.json", json.dumps(hccl())
    stages = ["", whole[:40], None, '{"status": "initializing"}', "{}", whole]

    def next_stage(_seconds):
        stage = stages.pop(0)
        path.unlink() if stage is None else path.write_text(stage)

    monkeypatch.setattr(waiting.time, "sleep", next_stage)
    assert len(list(wait(path).devices())) == 4
    assert stages == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "no such file"),
        ('{"status": "comp', "not JSON: line 1"),
        ('{"status": "initializing"}', 'not "completed"'),
    ],
)
def test_the_deadline_says_what_was_there(content, reason, saved, tmp_path):
    path = tmp_path / "absent" if content is None else saved("hccl.json", content)
    with pytest.raises(TimeoutError, match=reason):
        wait(path, timeout=0.03)


@pytest.mark.parametrize("mistake", [{"server_count": "9"}, {"status": "complete"}])
def test_a_finished_table_that_is_invalid_is_not_waited_for(mistake, saved):
    with pytest.raises(RankTableError, match=next(iter(mistake))):
        wait(saved("hccl.json", hccl() | mistake))


def test_a_folder_is_not_waited_for(tmp_path):
    with pytest.raises(IsADirectoryError):
        wait(tmp_path)
