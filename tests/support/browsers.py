"""Real Chromium."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.commands import lacking


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium_path()) as browser:
        yield browser


# Playwright keeps an event loop running in this thread, so it must end before another module's tests start.
@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        lacking("Chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    """A page on which a script's error, a breach of the security policy or a call to another host fails the test."""
    faults = []

    def on_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:")):
            faults.append(request.url)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("console", on_message)
        page.on("pageerror", faults.append)
        page.on("request", on_request)
        yield page
    assert not faults
