from contextlib import ExitStack, closing

import pytest

from tests.project.manual import Reader


@pytest.fixture
def read(skerry):
    """`read("data")` is a `Reader` of that page."""
    with ExitStack() as stack:
        yield lambda *page, **how: stack.enter_context(closing(Reader(skerry, *page, **how)))
