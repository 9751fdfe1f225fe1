"""The starter beside other writers, on scikit-image's sample photos. These tests download models."""

import shutil
from importlib.metadata import distribution

import pytest
from other_models import ChatServer

import neighbourcap

pytestmark = pytest.mark.real_data
NAMES = ("chelsea.png", "motorcycle_left.png", "page.png", "coffee.png")
FILES = [str(distribution("scikit-image").locate_file(f"skimage/data/{name}")) for name in NAMES]


@pytest.fixture(scope="module")
def starter():
    return neighbourcap.pipeline()


def test_the_starters_limits_leave_a_true_and_whole_caption(starter):
    (result,) = starter(FILES[0], banned_words="cat", return_keywords=True)
    assert "animal" in result["generated_text"]
    assert result["keywords"]
    assert "cat" not in " ".join([result["generated_text"], *result["keywords"]])
    assert starter(FILES[1], max_characters=15)[0]["generated_text"] == "A motorcycle."


def test_only_doubtful_photos_and_text_go_to_the_careful_model_and_only_once(starter, tmp_path, monkeypatch):
    (album := tmp_path / "album").mkdir()
    photos, rows = [shutil.copy(file, album) for file in FILES[:3]], []
    with ChatServer() as server:
        server.answer = lambda *_: 'The image shows a giraffe perched on a page that says "Region-based segmentation".'
        neighbourcap.caption_photos(album, careful_model=server.address, sidecar="txt", on_rows=rows.extend)
        assert [row["writer"] for row in rows] == ["starter", "starter", "large"]
        assert rows[2]["confidence"] == pytest.approx(rows[2]["chances"]["giraffe"], abs=1e-3)
        assert rows[2]["confidence"] < 0.1
        assert rows[2]["chances"]["perched"] is None
        assert "main text" in server.asked[0]["prompt"]

        neighbourcap.add_name(tmp_path / "memory", "Mitzi", photos[:1], model=starter, kind="cat")
        monkeypatch.setattr("neighbourcap.captioning.writers.careful.DOUBTFUL_BELOW", 1)
        neighbourcap.caption_photos(album, renew=True, memory=tmp_path / "memory")
        server.shutdown()
    assert "Mitzi" in (album / "chelsea.txt").read_text()
    assert ((album / "page.txt").read_text()[:9], len(server.asked)) == ("A giraffe", 1)


def test_a_writer_is_told_what_the_check_sees_and_no_name(starter, tmp_path):
    neighbourcap.add_name(tmp_path / "memory", "Cookie", FILES[:1], model=starter, kind="cat")
    with ChatServer() as server:
        (result,) = neighbourcap.pipeline(server.address, memory=tmp_path / "memory")(FILES[0], return_names=True)
        server.shutdown()
    assert [each["name"] for each in result["names"]] == ["Cookie"]
    assert "cat" in server.asked[0]["prompt"]
    assert "cookie" not in server.asked[0]["prompt"].lower()


def test_a_real_model_captions_without_its_preamble():
    (result,) = neighbourcap.pipeline("HuggingFaceTB/SmolVLM2-500M-Video-Instruct")(FILES[0], return_keywords=True)
    assert "cat" in result["generated_text"].lower()
    assert "image" not in result["generated_text"]
    assert "cat" in result["keywords"]
