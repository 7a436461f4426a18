import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from skerry.cli.main import main


@pytest.fixture
def rank_table(tmp_path, monkeypatch):
    """Runs `skerry rank-table ...` in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RANK_TABLE_FILE", raising=False)

    def run(*arguments, stdin=None):
        line = ["rank-table", *map(str, arguments)]
        return CliRunner().invoke(main, line, input=stdin, catch_exceptions=False)

    return run


@pytest.fixture
def saved(tmp_path):
    def save(name, content) -> Path:
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return save
