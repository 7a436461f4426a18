import json

import pytest
from click.testing import CliRunner

from skerry.cli.main import main


@pytest.fixture
def write(tmp_path):
    def write(text, name="trace.txt"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def simulate():
    return lambda *arguments: CliRunner().invoke(main, ["simulate", *map(str, arguments)])


@pytest.fixture
def figures(simulate):
    def figures(*arguments):
        result = simulate(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return figures
