import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Only files and this machine can be reached from it."""
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.route(
        lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"), lambda route: route.abort()
    )
    yield page
    page.close()
