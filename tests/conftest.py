import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.team_fixtures"]
pytest.register_assert_rewrite("tests.team_driver", "tests.driver")

from tests.driver import Skerry  # noqa: E402

for name in ("SKERRY_SERVER", "SKERRY_TOKEN"):  # a developer's own server is never a test's
    os.environ.pop(name, None)
# Started in the background, we ignore SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def skerry(tmp_path):
    """A personal server of the test's own, which starts at its first use."""
    driver = Skerry(tmp_path)
    yield driver
    driver.close()
