import queue
import re
import shutil

import pytest
import uvicorn
from PIL import Image
from review_demo import Demo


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
    context, errors = browser.new_context(viewport={"width": 1200, "height": 900}), []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: errors.append(error.error))
    context.route(re.compile(r"^http(?!://127\.0\.0\.1:)"), lambda route: route.abort())
    yield context.new_page()
    context.close()
    assert errors == []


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


@pytest.fixture
def start(model_dir, tmp_path, monkeypatch):
    """Each start stops the last one."""
    servers, started, run = queue.Queue(), [], uvicorn.Server.run

    def announced(server, sockets):
        servers.put((server, sockets[0].getsockname()))
        run(server, sockets)

    def start(*words, model=model_dir, waits=True):
        if started:
            started.pop().stop()
        started.append(Demo([*words, "--model", model, "--port", 0], servers, waits))
        return started[-1]

    monkeypatch.setattr(uvicorn.Server, "run", announced)
    monkeypatch.chdir(tmp_path)
    yield start
    for demo in started:
        demo.stop()


@pytest.fixture
def album(photo_files, stranger, tmp_path):
    """Eight everyday photos, of which photo48.png is a red ball on snow, and two strange ones."""
    (folder := tmp_path / "album").mkdir()
    for file in [*photo_files, *stranger[:2]]:
        shutil.copy(file, folder)
    return folder
