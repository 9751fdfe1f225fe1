import json
from base64 import b64encode

import pytest
from caption_layouts import coco, load_references, photo, read, read_captions, read_ids, write, write_photos

from neighbourcap.errors import DataError

pytestmark = pytest.mark.usefixtures("either_size")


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


def test_vizwiz_drops_what_it_marks_and_predictions_are_passed_over(tmp_path, caplog):
    write_photos(tmp_path, ["a.png"])
    document = coco({"a.png": ["A mug.", "Too dark to tell.", "zzz"]})
    document["annotations"][1]["is_precanned"] = document["annotations"][2]["is_rejected"] = True
    write(tmp_path / "val.json", json.dumps(document))
    write(tmp_path / "results.json", '[{"image_id": 1, "caption": "A cup."}]')
    assert read_captions(tmp_path) == ({"a.png": ["A mug."]}, [])
    assert "val.json: dropped 2 captions" in caplog.text
    assert "results.json looks like a model's predictions" in caplog.text


def test_textcaps(tmp_path):
    write_photos(tmp_path / "train_images", ["a.png"])
    texts = ["A sign says stop.", "A red sign."]
    image = {"image_id": "a", "image_path": "train/a.png", "set_name": "val", "reference_strs": texts}
    rows = [image | {"caption_str": text, "caption_tokens": text.split()} for text in texts]
    write(tmp_path / "TextCaps.json", json.dumps({"data": rows}))
    assert load_references(tmp_path, strict=True) == {"validation": {"a.png": texts}}


def chat(prompt, *answers, **row):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
    return row | {"messages": turns + [{"role": "assistant", "content": answer} for answer in answers]}


@pytest.mark.parametrize(
    "row",
    [
        chat("<image>Describe it.", "A dog runs.", images=["a.png"]),
        chat("Picture 1: <img>a.png</img>\nDescribe it.", "A dog runs."),
        chat([{"type": "image", "image": "file://FOLDER/a.png"}], [{"type": "text", "text": "A dog runs."}]),
        chat([{"type": "text", "text": "Describe it."}, {"image_url": {"url": "a.png"}}], "A dog runs."),
        chat([{"image_url": {"url": "data:image/png;base64," + b64encode(photo("a")).decode()}}], "A dog runs."),
    ],
)
def test_conversations(tmp_path, row):
    write_photos(tmp_path, ["a.png"])
    write(tmp_path / "chat.jsonl", json.dumps(row).replace("FOLDER", tmp_path.as_posix()))
    captions, problems = read_captions(tmp_path)
    assert (list(captions.values()), problems) == ([["A dog runs."]], [])


def test_conversations_that_are_not_one_caption_of_one_image(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png"])
    rows = [chat("Both?", "A pair.", images=["a.png", "b.png"]), chat("This?", "A dog.", "Brown.", images=["a.png"])]
    captions, problems = read_captions(write(tmp_path / "c.json", json.dumps(rows)))
    assert captions == {"a.png": ["A dog."]}
    assert sorted(problem.split(": ")[1] for problem in problems) == ["longer conversation", "unreadable row"]
    assert read_captions(tmp_path, caption_column="messages.-1.content")[0] == {"a.png": ["Brown."]}
    with pytest.raises(DataError, match="no column looks like the captions"):
        read(write(tmp_path / "c.json", json.dumps([chat("Is it red?", "Yes", image="a.png")])))


def test_nested_fields_are_named_with_dots(tmp_path):
    write_photos(tmp_path, ["a.png"])
    write(tmp_path / "c.json", json.dumps([{"asset": {"src": "a.png"}, "notes": [{"en": "One"}, {"en": "Two"}]}]))
    with pytest.raises(DataError, match="Dots lead into a nested field"):
        read(tmp_path)
    assert read_captions(tmp_path, image_column="asset.src", caption_column="notes.en")[0] == {"a.png": ["One", "Two"]}
    with pytest.raises(DataError, match=r"no column 'notes\.de'"):
        read(tmp_path, image_column="asset.src", caption_column="notes.de")


def test_an_object_of_labels_is_not_one_of_captions(tmp_path):
    write_photos(tmp_path, ["a.png"])
    write(tmp_path / "labels.json", '{"a.png": "cat"}')
    with pytest.raises(DataError, match="--caption_column"):
        read(tmp_path)
    write(tmp_path / "c.json", '{"train": {"a.png": "A cat naps."}}')
    assert read_captions(tmp_path) == ({"a.png": ["A cat naps."]}, [])


def test_one_file_does_not_stand_for_two_uploads(tmp_path):
    write_photos(tmp_path, ["a.png"])
    rows = [{"image": f"/data/upload/1/0000000{n}-a.png", "caption": f"Upload {n}"} for n in (1, 2)]
    captions, (problem,) = read_captions(write(tmp_path / "c.json", json.dumps(rows)))
    assert captions == {"a.png": ["Upload 1"]}
    assert "ambiguous image" in problem
