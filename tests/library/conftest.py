from pathlib import Path

import numpy as np
import pytest
from PIL import Image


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


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """`photos/0.png` to `photos/4.png` in the working folder, each as bright as its name."""
    (tmp_path / "work" / "photos").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    for value in range(5):
        Image.new("L", (2, 2), value).save(f"photos/{value}.png")
    return Path("photos")
