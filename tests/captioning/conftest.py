import pytest
from other_models import ChatServer
from PIL import Image


@pytest.fixture
def toy_reader(monkeypatch, model_dir, tmp_path):
    """Another's model gets a toy for its reader, and a cache of its own."""
    monkeypatch.setattr("neighbourcap.captioning.reader.STARTER_FOLDER", model_dir)
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def server(toy_reader, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ChatServer() as running:
        yield running
        running.shutdown()


@pytest.fixture
def album(tmp_path, photo_files):
    """Four photos that a server can tell apart by their widths, 60 to 63."""
    (folder := tmp_path / "album").mkdir()
    for at in range(4):
        Image.open(photo_files[at]).convert("RGB").resize((60 + at, 48)).save(folder / f"{at}.jpg")
    return folder
