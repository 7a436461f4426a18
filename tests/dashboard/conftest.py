import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.visitor import FLAGS, Visitor, link_for

PATIENCE = 60_000  # milliseconds
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="session")
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs chromium")


@pytest.fixture(scope="module")
def browser(chromium):
    """Not for the whole session: while Playwright runs, no other test can start an event loop."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def open_page(browser, skerry):
    """Signs in, and goes to a path. At the end, the console must be clean, apart from what a test
    has taken out of `page.complaints`, and nothing may have been asked of another server."""
    pages, asked = [], []

    def open_page(path="/", user=skerry, **options):
        link = link_for(user)
        page = browser.new_page(base_url=link.partition("/sign-in")[0], **options)
        page.set_default_timeout(PATIENCE)
        page.complaints, origin = [], link.partition("sign-in")[0]
        page.on("console", lambda m: m.type == "verbose" or page.complaints.append(m.text))
        page.on("pageerror", page.complaints.append)
        page.on("request", lambda r: r.url.startswith(origin) or asked.append(r.url))
        pages.append(page)
        page.goto(link)
        page.goto(path)
        return page

    yield open_page
    complaints = [complaint for page in pages for complaint in page.complaints]
    for page in pages:
        page.close()
    assert not complaints and not asked


@pytest.fixture
def visitor(skerry):
    return Visitor.signed_in(skerry)
