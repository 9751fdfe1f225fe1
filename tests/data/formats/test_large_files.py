"""A large file is read piece by piece, with the result that reading it whole gives."""

import json
import tracemalloc

import pytest
from caption_layouts import as_csv, read_captions, write, write_photos

from neighbourcap.data.formats import files, json_stream
from neighbourcap.errors import DataError

IMAGES = '"images": [{"id": 1, "file_name": "a.png"}]'


def coco_with(caption, rest=""):
    annotations = f'{{"image_id": 1, "caption": "A"}}, {{"image_id": 1, "caption": {caption}}}'
    return f'{{{rest}{IMAGES}, "annotations": [{annotations}]}}'


@pytest.mark.parametrize(
    ("content", "captions", "problem"),
    [
        (coco_with(r'"B \ud83d\udc15"'), ["A", "B 🐕"], None),
        (coco_with(r'"B \ud83d\u0041"'), ["A"], "unreadable caption"),
        (coco_with(r'"B \udc15"'), ["A"], "unreadable caption"),
        (coco_with('"B\tC"'), ["A", "B C"], None),
        (coco_with("NaN"), ["A"], "empty caption"),
        (coco_with("1" * 30), ["A", "1" * 30], None),
        (coco_with("7.0"), ["A", "7"], None),
        (coco_with('"B", "caption": "B"'), ["A", "B"], None),
        (coco_with('"B"', '"info": {"images": []}, "type": "captions", "licenses": [], '), ["A", "B"], None),
        (coco_with('"B"', '"images.item": {"id": 2, "file_name": "b.png"}, '), ["A", "B"], None),
        (r'[{"image": "a.png", "caption": "A"}, {"image": "a.png", "caption": "\ud83d"}]', ["A"], "unreadable caption"),
        ('[{"image": "a.png", "caption": "A"}, 7]', ["A"], "unreadable row"),
        ('[{"image": "a.png", "raw": "A dog runs.", "tokens": ["a dog runs"]}]', ["A dog runs."], None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_unusual_json(either_size, tmp_path, content, captions, problem, encoding):
    write_photos(tmp_path, ["a.png"])
    found, problems = read_captions(write(tmp_path / "c.json", content.encode(encoding)))
    assert found == {"a.png": captions}
    assert [message.split(": ")[1] for message in problems] == ([problem] if problem else [])


def test_a_key_with_two_values_is_refused(either_size, tmp_path):
    with pytest.raises(DataError, match="'caption' has two values"):
        read_captions(write(tmp_path / "c.json", coco_with('"B", "caption": "C"')))


def test_a_column_that_only_late_rows_have_is_read(either_size, tmp_path):
    write_photos(tmp_path, ["a.png", "b.png"])
    rows = [{"image": "a.png", "caption_1": "A"}] * 150 + [{"image": "b.png", "caption_2": "B"}]
    assert read_captions(write(tmp_path / "c.jsonl", "\n".join(map(json.dumps, rows))))[0]["b.png"] == ["B"]


PADDING = {"url": "http://" + "x" * 10_000}
ROWS = [{"image": "a.png", "caption": "A dog."} | PADDING] * 1000
LARGE = {
    "coco.json": lambda: json.dumps(
        {"info": {}, "images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"image_id": 1} | r for r in ROWS]}
    ),
    "karpathy.json": lambda: json.dumps({"images": [{"filename": "a.png", "sentences": [row]} for row in ROWS]}),
    "list.json": lambda: json.dumps(ROWS),
    "lines.jsonl": lambda: "\n".join(map(json.dumps, ROWS)),
    "table.csv": lambda: as_csv([list(ROWS[0]), *(row.values() for row in ROWS)]),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_file_is_never_in_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "STREAMED_FROM_BYTES", 2**20)
    monkeypatch.setattr(json_stream, "PIECE_CHARACTERS", 2**16)
    write_photos(tmp_path, ["a.png"])
    path = write(tmp_path / name, LARGE[name]())
    tracemalloc.start()
    try:
        captions, peak = read_captions(path)[0], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert set(captions["a.png"]) == {"A dog."}
    assert peak < path.stat().st_size / 2
