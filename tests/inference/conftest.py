import shutil

import numpy as np
import pytest
import toy_world


@pytest.fixture
def model(model_dir, tmp_path):
    """A copy, whose memory may be edited."""
    return shutil.copytree(model_dir, tmp_path / "model")


@pytest.fixture
def stranger(tmp_path):
    """Three shots of a thing that the model has never seen."""
    files, rng = [tmp_path / f"stranger{index}.png" for index in range(3)], np.random.default_rng(0)
    for file in files:
        toy_world.draw_stranger(rng).save(file)
    return files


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
