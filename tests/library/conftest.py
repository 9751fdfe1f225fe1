from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from photo_library import draw
from PIL import Image

import neighbourcap
from neighbourcap.captioning import cached_photos
from neighbourcap.models.images import PreparedImage
from neighbourcap.photos.images import read_image
from neighbourcap.photos.metadata import reading
from neighbourcap.photos.metadata.exiftool import ExifTool


class Brightness(neighbourcap.Writer):
    """Names a photo's first value, so that a caption shows which input it came from."""

    def __init__(self):
        self.template, self.seen, self.after_batch = "value {}", [], lambda: None

    def write(self, readings, settings):
        self.seen += (values := [int(reading.regions[0, 0]) for reading in readings])
        self.after_batch()
        return [[neighbourcap.Draft(self.template.format(value))] for value in values]

    def fingerprint(self):
        return self.template


@pytest.fixture
def captioner(tmp_path, monkeypatch):
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))
    pipe = neighbourcap.pipeline(Brightness())
    pipe.reader = neighbourcap.Reader.load(Path(__file__).parents[1] / "stored/v2/pointer")
    spec = pipe.reader.main.extractor.spec

    def prepare(content):
        value = np.asarray(content if isinstance(content, np.ndarray) else read_image(content)).flat[0]
        return PreparedImage(
            regions={pipe.reader.extractors[0].spec.fingerprint: torch.full((5, spec.width), float(value))}
        )

    def in_turn(items, read, ahead):  # so that a test knows which photos have been read
        return ((item, SimpleNamespace(result=partial(read, item))) for item in items)

    pipe.reader.prepare = prepare
    monkeypatch.setattr(cached_photos, "read_ahead", in_turn)
    return pipe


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
