import json

import pytest
from caption_layouts import coco, read, read_captions, read_ids, write, write_photos

from neighbourcap.data.loading import load_references
from neighbourcap.errors import DataError


def test_coco_as_downloaded(tmp_path):
    for number, (split, name) in enumerate([("train", "a.png"), ("val", "b.png"), ("test", "c.png")], 7):
        write_photos(tmp_path / f"{split}2014", [name])
        document = coco({name: ["A photo"]}, number)
        if split == "test":
            write(tmp_path / "annotations/image_info_test-dev2015.json", json.dumps({"images": document["images"]}))
        else:
            write(tmp_path / f"annotations/captions_{split}2014.json", json.dumps(document))
    write(tmp_path / "annotations/instances_val2014.json", '{"annotations": [never read')
    expected = {"train": {"7": ["A photo"]}, "validation": {"8": ["A photo"]}, "test": {"9": []}}
    assert load_references(tmp_path, strict=True) == expected


def test_coco_files_that_each_count_from_one(tmp_path):
    for split in ("train", "valid"):
        write_photos(tmp_path, [f"{split}/1.png"])
        write(tmp_path / split / "_annotations.coco.json", json.dumps(coco({"1.png": [split]})))
    assert load_references(tmp_path) == {"train": {"train/1.png": ["train"]}, "validation": {"valid/1.png": ["valid"]}}


def test_coco_names_what_does_not_join(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png"])
    document = coco({"a.png": ["One"], "b.png": []})
    document["annotations"] += [{"image_id": 5, "caption": "Lost"}, "text", {"image_id": "1", "caption": "\ud83d"}]
    captions, problems = read_captions(write(tmp_path / "c.json", json.dumps(document)))
    assert captions == {"a.png": ["One"]}
    assert [problem.split(": ")[:2] for problem in problems] == [
        ["c.json, annotations[1]", "missing image"],
        ["c.json, annotations[2]", "unreadable row"],
        ["c.json, annotations[3]", "unreadable caption"],
        ["c.json, images[1]", "image without caption"],
    ]


def test_karpathy_has_coco_ids_and_trains_on_restval(tmp_path):
    images = [
        {"filepath": "val2014", "filename": f"{split}.png", "cocoid": n, "split": split, "sentences": [{"raw": "A"}]}
        for n, split in enumerate(["restval", "train", "val", "test"])
    ]
    write_photos(tmp_path / "val2014", [image["filename"] for image in images])
    write(tmp_path / "dataset_coco.json", json.dumps({"images": images}))
    assert read_ids(tmp_path) == {"train": ["0", "1"], "validation": ["2"], "test": ["3"]}


def test_lists_named_after_splits(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png"])
    document = {"train": [{"image": "a.png", "caption": "A"}], "val": [{"image": "b.png", "caption": "B"}]}
    assert read_ids(write(tmp_path / "c.json", json.dumps(document))) == {"train": ["a.png"], "validation": ["b.png"]}


def test_a_torn_json_line_is_named(tmp_path):
    write_photos(tmp_path, ["a.png"])
    captions, problems = read_captions(write(tmp_path / "c.jsonl", '{"image": "a.png", "text": "A"}\n\n{"image": "b'))
    assert captions == {"a.png": ["A"]}
    assert problems[0].startswith("c.jsonl, line 3: unreadable row")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a.png": "One", "a.png": "Two"}', "'a.png' has two values"),
        ('[\n{"image": "a.png", "caption": "On', "line 2, column 31: the JSON is invalid or cut off"),
        ('// captions\n{"a.png": "One"}', "line 1, column 1: the JSON is invalid"),
        ("[" * 101 + "]" * 101, "more than 100 levels"),
        ("[" * 100_000, "more than 100 levels"),
        (json.dumps(coco({"a.png": ["A"], "b.png": ["B"]})).replace('"id": 2', '"id": 1'), "two images have the id 1"),
    ],
    ids=["repeated key", "cut off", "comment", "deep", "very deep", "repeated id"],
)
def test_refusals(tmp_path, content, message):
    write(tmp_path / "c.json", content)
    with pytest.raises(DataError, match=message):
        read(tmp_path)
