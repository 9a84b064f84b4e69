import os

import pytest
from playwright.sync_api import sync_playwright

from tests.report.browser import CHROMIUM_PATH, FIREFOX_PATH


@pytest.fixture(scope="module")
def browser():
    if not (CHROMIUM_PATH or FIREFOX_PATH or os.environ.get("CI")):
        pytest.skip("Chromium is not on PATH; install it, or set $CHROMIUM to its path")
    with sync_playwright() as playwright:
        if FIREFOX_PATH:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX_PATH)
        else:
            yield playwright.chromium.launch(executable_path=CHROMIUM_PATH)


@pytest.fixture
def open_page(browser):
    """Yield a function that opens `path`. A console error, a dialog or an external request fails the test."""
    errors, contexts = [], []

    def open_page(path, fragment="", **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        allowed = ("data:", "blob:", path.as_uri(), (path.parents[1] / "index.html").as_uri())
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(allowed) or errors.append(request.url))
        page.goto(path.as_uri() + fragment)
        if path.name == "report.html" and options.get("java_script_enabled", True):
            page.wait_for_selector("#explorer-view:has-text('In view')")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
