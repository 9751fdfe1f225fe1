import pytest

from neighbourcap.data.predictions import Prediction, captions_by_id, read_predictions
from neighbourcap.errors import DataError


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return captions_by_id(read_predictions(folder / name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", '[{"image_id": 7, "caption": "süß,\u2028so"}, {"image_id": 8.0, "caption": ""}]'),
        ("p.json", '{"7": "süß,\u2028so", "8": [""]}'),
        ("p.JSONL", '{"image_id": "7", "caption": "süß,\u2028so"}\r\n\r\n{"path": "a\\\\8", "caption": ""}'),
        ("p.csv", 'path,image_id,caption\na/7.jpg,7,"süß,\u2028so"\na/8.jpg,8,\n'),
        ("p.csv", "\ufeff\r\nCaption;Image ID \r\nsüß,\u2028so; 7\r\n;\r\n;8\r\n"),
        ("p.csv", "Results\nimage_id\tcaption\n7\tsüß,\u2028so\n8\t\n".encode("utf-16")),
    ],
)
def test_formats(tmp_path, name, content):
    assert read(tmp_path, name, content) == {"7": "süß,\u2028so", "8": ""}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", "7\ta dog", "should end in"),
        ("p.json", '{"7": "a dog", "7": "a cat"}', "'7' has two values"),
        ("p.json", "", "holds no predictions"),
        ("p.json", '{"annotations": []}', "should hold a list"),
        ("p.json", '[{"image_id": 7, "capt', "JSON is invalid"),
        pytest.param("p.json", "[" * 100_000, "nested more than 100 levels", id="deep"),
        ("p.json", '[{"image_id": 7, "text": "a"}]', "entry 1 has no text under 'caption'. It has: image_id, text"),
        ("p.json", '[{"image_id": [7], "caption": "a"}]', "entry 1 needs an 'image_id'"),
        ("p.jsonl", '{"image_id": 7, "caption": "a"}\n{', "line 2: the JSON is invalid"),
        ("p.csv", "7,a dog\n", "no header with a column `caption`"),
        ("p.csv", "image_id,caption\n7\n", "line 2 has no text under 'caption'"),
        ("p.csv", "image_id,caption\n7,a dog, running\n", "line 2: it has more cells"),
        ("p.csv", 'image_id,caption\n7,"a dog\n8,a cat\n', "line 2: a quote isn't closed"),
        ("p.csv", "image_id,caption\n7,süß".encode("cp1252"), "Save it as UTF-8"),
        ("p.csv", "image_id,caption\n7,a dog\n7,a cat", "repeated predictions that differ: '7'"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, name, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"gone\.json"):
        read_predictions(tmp_path / "gone.json")


def test_a_repeated_row_counts_once(caplog):
    assert captions_by_id([Prediction("7", "a dog", None)] * 2) == {"7": "a dog"}
    assert "Repeated predictions, counted once (1): '7'" in caplog.text
