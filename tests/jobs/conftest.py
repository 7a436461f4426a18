import pytest

from tests.jobs.clusters import pair


@pytest.fixture
def two_nodes(skerry):
    skerry.add_clusters(pair())
    return skerry
