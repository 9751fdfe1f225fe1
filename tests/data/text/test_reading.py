import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from neighbourcap import NeighbourcapError
from neighbourcap.data.text.reading import read_text

FIRST, SECOND, THIRD = "A kettle, boiling.", 'The "Zürich" tram.', "A canoe; green."
ALONE, GROUPED = [[FIRST], [SECOND], [THIRD]], [[FIRST, SECOND], [THIRD]]
QUOTED = SECOND.replace('"', '""')
ROWS = [{"captions": captions} for captions in GROUPED]
COCO = [{"image_id": scene, "caption": text} for scene, texts in enumerate(GROUPED) for text in texts]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("lines.txt", f"{FIRST}\r\n\r\n  {SECOND} \r\n{THIRD}\r\n{FIRST}", ALONE),
        ("no-suffix", f"{FIRST}\n{SECOND}\n{THIRD}\n", ALONE),
        ("rows.jsonl", "\n\n".join(map(json.dumps, ROWS)), GROUPED),
        ("rows.txt", "\n".join(map(json.dumps, ROWS)), GROUPED),
        ("rows.json", "\n".join(map(json.dumps, ROWS)), GROUPED),
        ("one.jsonl", json.dumps(ROWS[0]), GROUPED[:1]),
        ("list.JSON", json.dumps(ROWS, indent=1), GROUPED),
        ("strings.json", json.dumps([FIRST, SECOND, THIRD]), ALONE),
        ("lists.json", json.dumps(GROUPED), GROUPED),
        ("coco.json", json.dumps({"images": [], "annotations": COCO}), GROUPED),
        ("one.csv", f'Caption\n{FIRST}\n"{QUOTED}"\n\n{THIRD}\n', ALONE),
        ("two.csv", f'My list;\n;\nCaption 1;Caption 2\n{FIRST};"{QUOTED}"\n"{THIRD}"\n', GROUPED),
        ("ids.tsv", f"image_id\ttext\n1\t{FIRST}\n1\t{SECOND}\n2\t{THIRD}\n", GROUPED),
    ],
)
def test_each_way_to_save_captions_gives_the_same_scenes(tmp_path, name, content, expected, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    assert list(read_text(tmp_path / name, strict=True).values()) == expected


def test_tables_and_lists_in_memory(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "rows.parquet")
    for source in (tmp_path / "rows.parquet", ROWS, GROUPED, datasets.Dataset.from_list(ROWS)):
        assert read_text(source) == read_text(iter(GROUPED))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.txt", b"", "empty.txt holds no caption"),
        ("blank.jsonl", b"\n \n", "holds no caption"),
        ("blank.csv", b"", "holds no caption"),
        ("blank.json", b"[]", "holds no caption"),
        ("header.csv", b"caption\n", "holds no caption"),
        ("labels.jsonl", b'{"label": "cat"}', "line 1: name one column `captions`. This row has: label"),
        ("both.jsonl", b'{"text": "A cat.", "description": "A dog."}', "name one column"),
        ("plain.csv", b"A cat, asleep.\n", "no header with `captions`"),
        ("quote.csv", b'caption\n"A cat.\nA dog.\n', "a quote isn't closed"),
        ("photo.jpg", b"\xff\xd8\xff\xe0\x00\x10JFIF\x00", "isn't text"),
        ("cut.parquet", b"PAR1", "damaged"),
        ("long.txt", b"A cat.\n" + b"a" * 10_001, "line 2: caption too long"),
        ("many.json", json.dumps([["A cat."] * 1001]).encode(), "1001 captions of one scene"),
        ("western.txt", "Un café très serré à côté de la fenêtre.".encode("cp1252"), "guessed encoding"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NeighbourcapError, match=message):
        read_text(tmp_path / name, strict=True)
