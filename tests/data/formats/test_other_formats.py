import sys

import pytest
from caption_layouts import CAPTIONS, LAYOUTS, read, read_captions, read_ids, write, write_photos, write_xlsx

from neighbourcap.data.formats import Record, arrow, files, register_format
from neighbourcap.errors import DataError, MissingExtraError


def test_a_format_from_outside_comes_before_the_generic_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(files.FORMATS, "_parts", dict(files.FORMATS._parts))

    @register_format("shouted", suffixes=[".csv"])
    def read_shouted(file):
        name, caption = file.text.split(",")
        return [Record(name, [caption.upper()], f"{file.name}, line 1")]

    write_photos(tmp_path, ["a.png"])
    write(tmp_path / "c.csv", "a.png,A dog")
    assert read_captions(tmp_path) == ({"a.png": ["A DOG"]}, [])


def test_flickr_as_downloaded(tmp_path):
    write_photos(tmp_path / "Flicker8k_Dataset", ["a.png", "b.png", "c.png", "d.png"])
    text = tmp_path / "Flickr8k_text"
    write(text / "Flickr8k.token.txt", 'a.png#0\t"A ""B"""\nb.png#0\tB\nc.png#0\tC\nd.png#0\tD\nstray words\n')
    write(text / "Flickr8k.lemma.token.txt", "a.png#0\tlemma\n")
    write(text / "ExpertAnnotations.txt", "a.png\tb.png#0\t1\t1\t2\n")
    for split, name in (("train", "a"), ("dev", "b"), ("test", "c")):
        write(text / f"Flickr_8k.{split}Images.txt", f"{name}.png\r\n")
    assert read_ids(tmp_path) == {"train": ["a.png"], "validation": ["b.png"], "test": ["c.png"]}
    captions, problems = read_captions(tmp_path)
    assert captions["a.png"] == ['A "B"']
    assert "line 5: unreadable row" in problems[0]
    assert "line 4: image in no split: Flicker8k_Dataset/d.png" in problems[1]


def test_sheets_are_splits_and_numbers_are_names(tmp_path):
    write_photos(tmp_path, ["007.png", "8.png"])
    header = ["image", "caption"]
    write_xlsx(tmp_path / "c.xlsx", Notes=[["By us"]], Train=[header, [7, 1984], [7, "#N/A"]], Val=[header, [8.0, "B"]])
    assert read_ids(tmp_path) == {"train": ["007.png"], "validation": ["8.png"]}
    assert read_captions(tmp_path) == (
        {"007.png": ["1984"], "8.png": ["B"]},
        ["c.xlsx, sheet 'Train', row 3: empty caption: 007.png"],
    )


def test_workbooks_name_their_extra(tmp_path, monkeypatch):
    LAYOUTS["xlsx"](tmp_path, CAPTIONS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(MissingExtraError, match="pip install openpyxl"):
        read(tmp_path)


@pytest.mark.parametrize(("layout", "name"), [("xlsx", "list.xlsx"), ("parquet_with_names", "t.parquet")])
def test_cut_off_files_are_refused_by_name(tmp_path, layout, name):
    LAYOUTS[layout](tmp_path, CAPTIONS)
    write(tmp_path / name, (tmp_path / name).read_bytes()[:200])
    with pytest.raises(DataError, match=f"{name} is damaged"):
        read(tmp_path)


def test_large_parquet_files_are_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(arrow, "cached_assets_path", lambda *names: tmp_path / ".cache")
    LAYOUTS["parquet_with_photos"](tmp_path, CAPTIONS)
    assert read_captions(tmp_path) == (CAPTIONS, [])
    assert len(list((tmp_path / ".cache").iterdir())) == 1
