"""Fixtures for a team's server, for every folder of tests."""

from contextlib import ExitStack, closing

import pytest

from tests.postgres import PostgresServer
from tests.team_driver import Team


@pytest.fixture(scope="session")
def postgres():
    """Without fsync, which only a loss of power would miss."""
    with closing(PostgresServer(fsync="off")) as server:
        yield server


@pytest.fixture
def new_team(postgres, tmp_path_factory):
    """Starts a team with no cluster, on a new database unless it is given one."""
    with ExitStack() as stack:

        def start(**options):
            if "database" not in options:
                options["database"] = postgres.new_database()
            return stack.enter_context(closing(Team(tmp_path_factory.mktemp("team"), **options)))

        yield start


@pytest.fixture
def team(new_team):
    """Like `skerry`, but the admin of a team's server on PostgreSQL, which has `local` too."""
    team = new_team()
    team.client.clusters.add([{"name": "local", "type": "local", "allow_secrets": True}])
    return team
