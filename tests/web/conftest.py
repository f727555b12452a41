import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.dashboard import Dashboard


@pytest.fixture
def dashboard(cli):
    with Dashboard(cli) as dashboard:
        yield dashboard


# No wider, because Playwright's event loop would be in the way of other tests' own.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser, dashboard):
    """Also fails a test in which a script broke, or the page overstepped its own policy."""
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(
        base_url=dashboard.url, permissions=permissions, storage_state=dashboard.storage_state
    ) as context:
        page = context.new_page()
        yield page
        assert page.page_errors() == []
        assert [message.text for message in page.console_messages()] == []
