import json
from pathlib import Path

import datasets
import numpy as np
import pytest
from caption_layouts import CAPTIONS, LAYOUTS, coco, load_references, photo, write, write_photos
from PIL import Image

from neighbourcap.data import loading
from neighbourcap.data.loading import load_captions
from neighbourcap.errors import DataError
from neighbourcap.photos.region_files import read_regions

SHARED = Path(__file__).parents[3] / "shared" / "data"


def references_of(data):
    return {name: dict(zip(part["image_id"], part["captions"], strict=True)) for name, part in data.items()}


def stored_images(part):
    return list(part.cast_column("image", datasets.Image(decode=False))["image"])


def test_images_are_absolute_paths(tmp_path, monkeypatch):
    LAYOUTS["kaggle_captions"](tmp_path, CAPTIONS)
    monkeypatch.chdir(tmp_path)
    data = load_captions(".")
    assert data.num_rows == {"train": 3, "validation": 1, "test": 1}
    assert data["test"].column_names == ["image_id", "image", "captions"]
    assert data["test"][0]["image"].size == (2, 2)
    assert stored_images(data["test"]) == [
        {"bytes": None, "path": str(tmp_path / "images" / data["test"][0]["image_id"])}
    ]


@pytest.mark.parametrize("limit", [0, loading.MAX_BYTES_IN_MEMORY])
def test_embedded_images_keep_their_bytes(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_BYTES_IN_MEMORY", limit)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".cache")
    LAYOUTS["parquet_with_photos"](tmp_path, CAPTIONS)
    train = load_captions(tmp_path)["train"]
    assert [image["bytes"] for image in stored_images(train)] == [photo(name) for name in train["image_id"]]
    assert bool(train.cache_files) == (limit == 0)


def test_references_agree_with_captions_when_some_images_are_unusable(tmp_path):
    LAYOUTS["coco_json"](tmp_path, CAPTIONS)
    (tmp_path / "images/bus.png").unlink()
    write(tmp_path / "images/cat.png", "not a photo")
    references = load_references(tmp_path)
    assert references == references_of(load_captions(tmp_path))
    assert sorted(image_id for part in references.values() for image_id in part) == ["2", "4", "5"]


def test_references_need_no_images(tmp_path):
    LAYOUTS["coco_json"](tmp_path / "with", CAPTIONS)
    path = write(tmp_path / "without/references.json", json.dumps(coco(CAPTIONS)))
    assert load_references(path) == references_of(load_captions(tmp_path / "with"))
    with pytest.raises(DataError, match=r"None of the 5 images.*--image_dir"):
        load_captions(path)


def test_its_own_result_is_read_unchanged(tmp_path):
    LAYOUTS["coco_json"](tmp_path, CAPTIONS)
    data = load_captions(tmp_path)
    assert references_of(load_captions(data)) == references_of(data)


def test_a_selection_of_nameless_images_in_memory():
    images = [Image.new("L", (2, 2), shade) for shade in (10, 20, 10, 30)]
    dataset = datasets.Dataset.from_dict({"image": images, "text": ["dark", "grey", "black", "light"]})
    data = load_captions(dataset.select([2, 1, 0]))
    found = {row["image"].getpixel((0, 0)): row["captions"] for part in data.values() for row in part}
    assert found == {10: ["black", "dark"], 20: ["grey"]}


def test_images_without_a_group_are_not_one_group(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    write(tmp_path / "c.csv", "image,caption,item\na.png,A,7\nb.png,B,7\nc.png,C,\nd.png,D,\n")
    groups = {
        row["image_id"]: row["group"] for part in load_captions(tmp_path, group_column="item").values() for row in part
    }
    assert groups["a.png"] == groups["b.png"] == "7"
    assert len(set(groups.values())) == 3


@pytest.mark.parametrize("stems", [("1", "2"), ("2", "3"), ("2.jpg", "3.jpg")], ids=["id", "stem", "name"])
def test_features_are_joined_by_one_kind_of_key(stems, tmp_path, caplog):
    path = write(tmp_path / "c.json", json.dumps(coco({"2.jpg": ["First"], "3.jpg": ["Second"], "x.jpg": ["None"]}, 1)))
    document = json.loads(path.read_text())
    document["images"][2]["id"] = document["annotations"][2]["image_id"] = 9
    write(path, json.dumps(document))
    for value, stem in enumerate(stems):
        np.save(tmp_path / f"{stem}.npy", np.full((10, 8), value, np.float32))
    rows = [row for part in load_captions(path, features=tmp_path).values() for row in part]
    assert list(rows[0]) == ["image_id", "features", "captions"]
    assert {row["captions"][0]: read_regions(row["features"])[0, 0] for row in rows} == {"First": 0, "Second": 1}
    assert "c.json, annotations[2]: missing features: x.jpg" in caplog.text


def test_a_mistyped_path_is_not_taken_for_a_hub_id(tmp_path, monkeypatch):
    (tmp_path / "data/photos").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match=r"no file or folder data.fotos\. Did you mean data.photos\?"):
        load_captions("data/fotos")


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "sizes"), [("flickr8k", [6000, 1000, 1000]), ("ucm-captions", [1680, 210, 210])])
def test_published_splits(name, sizes):
    data = load_captions(SHARED / name)
    assert list(data.num_rows.values()) == sizes
    assert {len(captions) for part in data.values() for captions in part["captions"]} == {5}


@pytest.mark.real_data
def test_coco_references_cover_the_predictions():
    ids = {image_id for part in load_references(SHARED / "scoring/references.json").values() for image_id in part}
    assert ids == {str(item["image_id"]) for item in json.loads((SHARED / "scoring/predictions.json").read_text())}
