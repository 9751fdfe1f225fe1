import shutil

import pytest
from PIL import Image


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)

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


@pytest.fixture
def odd_files(stranger, tmp_path):
    """Photos that a browser can't show, and files that are no photos, with what must be said of those."""
    import pillow_heif

    (folder := tmp_path / "odd").mkdir()
    with Image.open(stranger[0]) as image:
        image.save(folder / "scan.tif")
        pillow_heif.from_pillow(image.resize((80, 64))).save(folder / "phone.heic")
    (folder / "empty.jpg").touch()
    (folder / "<b>text.jpg").write_text("no photo")
    refusals = {
        folder / "empty.jpg": "Couldn't read empty.jpg: it is empty.",
        folder / "<b>text.jpg": "Couldn't read <b>text.jpg: it is damaged, or isn't an image",
    }
    return [folder / "scan.tif", folder / "phone.heic"], refusals
