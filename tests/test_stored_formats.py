"""What a release stored opens in every later one.

`stored/v<n>` was written once, in format n, and stays as it is. So does `v1-checksums`, which is `v1` with checksums.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from damage import flip_bit
from toy_world import same_weights

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.data.extraction import cache_features
from neighbourcap.storage import FORMAT_VERSIONS

STORED = Path(__file__).parent / "stored"
VERSIONS = sorted(folder.name for folder in STORED.iterdir() if folder.is_dir())


@pytest.fixture(params=[name for name in VERSIONS if (STORED / name / "run").is_dir()])
def photos(request, tmp_path, monkeypatch):
    """A copy of one version becomes the working directory."""
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "stored"))
    return sorted(Path("photos").glob("*.png"))


def test_the_newest_format_is_among_them():
    assert f"v{max(FORMAT_VERSIONS.values())}" in VERSIONS


@pytest.mark.parametrize("name", ["run", "run/checkpoint-200", "ensemble"])
def test_a_model_writes_what_it_wrote(photos, name):
    results = neighbourcap.pipeline(name)(photos, return_confidence=True, neighbour_words=False, consensus=False)
    texts, confidences = zip(*json.loads(Path("captions.json").read_text())[name], strict=True)
    assert [result["generated_text"] for (result,) in results] == list(texts)
    assert [result["confidence"] for (result,) in results] == pytest.approx(confidences, abs=2e-3)


@pytest.mark.parametrize("name", ["keywords", "pointer"])
def test_a_model_of_format_2_writes_what_it_wrote(name):
    pipe = neighbourcap.pipeline(STORED / "v2" / name, neighbour_words=False, consensus=False)
    results = pipe(sorted((STORED / "v1/photos").glob("*.png")), return_confidence=True)
    texts, confidences = zip(*json.loads((STORED / "v2/captions.json").read_text())[name], strict=True)
    assert [result["generated_text"] for (result,) in results] == list(texts)
    assert [result["confidence"] for (result,) in results] == pytest.approx(confidences, abs=2e-3)


def test_a_memory_teaches_and_can_be_edited(photos):
    pipe = neighbourcap.pipeline("run", memory="memory")
    assert pipe("photos/yellow-coal.png")[0]["generated_text"] == "Rex lies on coal."
    before = {entry.image_id: entry.captions for entry in pipe.model.memory}
    assert len(before) == 8
    edited = neighbourcap.remove_from_memory("memory", "red-snow.png")
    assert {entry.image_id: entry.captions for entry in edited} | {"red-snow.png": ["A red ball on snow."]} == before


def test_a_memory_of_format_2_keeps_its_captions_without_photos(tmp_path):
    folder = shutil.copytree(STORED / "v2/memory", tmp_path / "memory")
    pipe = neighbourcap.pipeline(STORED / "v1/run", memory=folder)
    (result,) = pipe(STORED / "v1/photos/yellow-coal.png", return_neighbours=True)
    assert {each["image_id"]: each["captions"] for each in result["neighbours"] if not each["has_photo"]} == {
        "text-0000000000000001": ["A ball in the dark."]
    }
    edited = neighbourcap.remove_from_memory(folder, "red-snow.png")
    assert [entry.has_photo for entry in edited] == [True] * 7 + [False]


def test_a_memory_of_format_2_keeps_its_names(tmp_path):
    folder = shutil.copytree(STORED / "v2/names", tmp_path / "memory")
    pipe = neighbourcap.pipeline(STORED / "v1/run", memory=folder)
    assert pipe(STORED / "v1/photos/red-snow.png")[0]["generated_text"] == "Шарик on snow."
    assert neighbourcap.list_names(folder) == [
        {"name": "Шарик", "kind": "ball", "also_called": [], "photos": ["red-snow.png"], "not": ["blue-snow.png"]}
    ]
    neighbourcap.add_name(folder, "Шарик", not_photos=STORED / "v1/photos/green-snow.png", model=pipe)
    assert neighbourcap.remove_name(folder, "Шарик")["not"] == ["blue-snow.png", "green-snow.png"]
    assert neighbourcap.list_names(folder) == []


def test_a_memory_of_format_3_keeps_which_caption_taught_a_name(tmp_path):
    folder = shutil.copytree(STORED / "v3/names", tmp_path / "memory")
    pipe = neighbourcap.pipeline(STORED / "v1/run", memory=folder)
    assert pipe(STORED / "v1/photos/red-coal.png")[0]["generated_text"] == "Шарик at night."
    assert neighbourcap.list_names(folder)[0]["photos"] == ["red-snow.png", "red-coal.png"]
    neighbourcap.remove_from_memory(folder, "red-coal.png")
    assert neighbourcap.list_names(folder)[0]["photos"] == ["red-snow.png"]


def test_a_checkpoint_is_resumed(photos):
    command = ["train", "photos", "--output_dir", "run", "--resume_from_checkpoint", "true", "--max_steps", "203"]
    shutil.copytree("run/checkpoint-200", "before")
    assert main([*command, "--cache_dir", "cache"]) == 0
    assert json.loads(Path("run/scores.json").read_text())["steps"] == 203
    assert not same_weights(Path("before"), Path("run/checkpoint-203"))


@pytest.mark.parametrize("name", ["optimizer.safetensors", "best.safetensors"])
@pytest.mark.parametrize("photos", ["v1-checksums"], indirect=True)
def test_a_damaged_checkpoint_is_refused_whether_stored_then_or_written_now(photos, capsys, name):
    command = ["train", "photos", "--output_dir", "run", "--resume_from_checkpoint", "true", "--cache_dir", "cache"]
    for step, status in ((200, 2), (200, 0), (201, 2)):  # a second flip mends the first
        flip_bit(file := Path(f"run/checkpoint-{step}", name))
        assert main([*command, "--max_steps", str(step + 1)]) == status
        assert (f"{file} is damaged" in capsys.readouterr().err) == bool(status)


def test_zeroed_weights_are_refused_with_or_without_a_checksum(photos, capsys):
    content = Path("run/model.safetensors").read_bytes()
    Path("run/model.safetensors").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert main(["caption", str(photos[0]), "--model", "run"]) == 2
    assert "model.safetensors is damaged" in capsys.readouterr().err


def test_a_feature_cache_is_read_and_not_filled_again(photos):
    shards, extractor = sorted(Path("cache").rglob("*.npy")), neighbourcap.pipeline("run").model.extractor
    data = neighbourcap.load_captions("photos")["train"]
    cached = cache_features(data, extractor, "cache")
    assert sorted(Path("cache").rglob("*.npy")) == shards
    (fresh,) = extractor.run([extractor.pixels(data[0]["image"])], torch.device("cpu"))
    torch.testing.assert_close(torch.from_numpy(cached.regions(0)), extractor.regions(fresh), atol=5e-3, rtol=5e-3)
