import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.support import download_labels
from tests.server.support import TIMEOUT_SECONDS
from tests.support import skip_unless_ci

CHROMIUM_ARGUMENTS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
VIEWPORT = {"width": 1280, "height": 720}


def is_allowed(url):
    return url.startswith(("data:", "blob:")) or (url.startswith("file:") and url.endswith("/report.html"))


@pytest.fixture(scope="module")
def shared_tab():
    """A tab for all tests of a module, because a new one costs about a second of CPU time."""
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if executable is None:
        skip_unless_ci("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        context = browser.new_context(has_touch=True, viewport=VIEWPORT)
        context.set_default_timeout(1000 * TIMEOUT_SECONDS)
        expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
        yield context.new_page()


@pytest.fixture
def get_blank_tab(shared_tab):
    """Yield a function that returns `shared_tab` if it is blank, or else a new tab. Reset the browser afterwards."""
    context = shared_tab.context
    yield lambda: shared_tab if shared_tab.url == "about:blank" else context.new_page()
    for page in reversed(context.pages):
        if page.url.startswith(("file:", "http:")):
            page.evaluate("localStorage.clear(), sessionStorage.clear()")
        if page is not shared_tab:
            page.close()
    shared_tab.goto("about:blank")
    shared_tab.set_viewport_size(VIEWPORT)
    shared_tab.emulate_media(color_scheme="light")


@pytest.fixture
def add_listener(shared_tab):
    """Yield a function that adds an event handler to all tabs, until the test ends."""
    with ExitStack() as stack:

        def add_handler(event, handler):
            shared_tab.context.on(event, handler)
            stack.callback(shared_tab.context.remove_listener, event, handler)

        yield add_handler


@pytest.fixture
def open_report(shared_tab, get_blank_tab, add_listener):
    """Yield a function that opens reports in one profile. A script error, dialog or request fails the test."""
    errors = []
    add_listener("request", lambda request: is_allowed(request.url) or errors.append(request.url))
    add_listener("console", lambda message: message.type != "error" or errors.append(message.text))
    add_listener("weberror", lambda event: errors.append(event.error))
    add_listener("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))

    def open_page(directory, init_script=None):
        page = get_blank_tab() if init_script is None else shared_tab.context.new_page()
        if init_script is not None:
            page.add_init_script(init_script)
        page.goto((directory / "report.html").as_uri())
        page.evaluate("document.getElementById('review')?.scrollIntoView()")
        return page

    yield open_page
    assert not errors


@pytest.fixture
def download_decisions(tmp_path):
    return lambda page: download_labels(page, tmp_path / "decisions.csv").to_dict()
