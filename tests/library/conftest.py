from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from photo_library import draw
from PIL import Image

from neighbourcap.photos.metadata import reading
from neighbourcap.photos.metadata.exiftool import ExifTool


class BrightnessCaptioner:
    """Names an input's first value, so that a caption shows which input it came from."""

    takes_photos = True
    template = "value {}"

    def __init__(self):
        self.identity = {"model": "a", "memory": "b", "settings": "c"}
        self.seen = []
        self.after_batch = lambda: None

    def fingerprints(self):
        return self.identity

    def prepare(self, content):
        return int(np.asarray(content).flat[0])

    def __call__(self, values):
        self.seen += values
        self.after_batch()
        return [[{"generated_text": self.template.format(value)}] for value in values]


@pytest.fixture
def captioner():
    return BrightnessCaptioner()


@pytest.fixture(scope="module")
def one_exiftool():
    """Starting it for every run would take most of these tests' time."""
    with closing(ExifTool("The tests")) as tool, pytest.MonkeyPatch.context() as patch:
        shared = type("Shared", (ExifTool,), {"run": staticmethod(tool.run), "close": lambda _: None})
        patch.setattr(reading, "ExifTool", shared)
        patch.setattr("exif.run_exiftool", tool.run)
        yield


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "photos").mkdir()
    return draw(tmp_path / "photos" / "a.jpg")


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """`photos/0.png` to `photos/4.png` in the working folder, each as bright as its name."""
    (tmp_path / "work" / "photos").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    for value in range(5):
        Image.new("L", (2, 2), value).save(f"photos/{value}.png")
    return Path("photos")
