import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from caption_layouts import read, read_captions, write, write_photos

from neighbourcap.errors import DataError


def xmp(**languages):
    items = "".join(f'<rdf:li xml:lang="{key.replace("_", "-")}">{text}</rdf:li>' for key, text in languages.items())
    return (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<dc:description>\n <rdf:Alt>{items}</rdf:Alt></dc:description></rdf:Description></rdf:RDF></x:xmpmeta>"
    )


def test_xmp(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    write(tmp_path / "a.png.xmp", xmp(de="Salz", x_default="Salt &amp; pepper"))
    write(tmp_path / "b.XMP", xmp(de="Größe"))
    write(tmp_path / "c.xmp", xmp())
    write(tmp_path / "d.xmp", xmp(de="Kurz")[:-20])
    captions, problems = read_captions(tmp_path)
    assert captions == {"a.png": ["Salt & pepper"], "b.png": ["Größe"]}
    assert [problem.split(": ")[:2] for problem in problems] == [["c.xmp", "empty caption"], ["d.xmp", "unread file"]]
    write(tmp_path / "list.csv", "a.png,A table comes first.")
    assert read_captions(tmp_path) == ({"a.png": ["A table comes first."]}, [])


def test_tags_never_stand_in_for_captions(tmp_path, caplog):
    write_photos(tmp_path, ["a.png", "b.png"])
    for name, text in {"a.caption": "A dog runs.", "a.txt": "dog, grass", "b.txt": "cat, sofa"}.items():
        write(tmp_path / name, text)
    captions, (problem,) = read_captions(tmp_path)
    assert captions == {"a.png": ["A dog runs."]}
    assert problem.startswith("b.png: image without caption")
    assert "Passed over 2 .txt files for the .caption files" in caplog.text


def test_img2dataset(tmp_path):
    row = {"caption": "A dog runs.", "url": "https://example.org/dog.jpg", "key": "000000000"}
    write_photos(tmp_path / "00000", ["000000000.png"])
    write(tmp_path / "00000/000000000.json", json.dumps(row))
    assert read_captions(tmp_path) == ({"000000000.png": ["A dog runs."]}, [])
    write(tmp_path / "00000/000000000.txt", row["caption"])
    write(tmp_path / "00000_stats.json", '{"count": 1}')
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "00000.parquet")
    assert read_captions(tmp_path) == ({"000000000.png": ["A dog runs."]}, [])


def test_parallel_files_are_told_how_to_pair(tmp_path):
    write(tmp_path / "names.txt", "a.png\nb.png\n")
    write(tmp_path / "english.txt", "A dog runs, then sits.\nA cat naps.\n")
    for data in (tmp_path, tmp_path / "english.txt"):
        with pytest.raises(DataError, match=r"paste names\.txt CAPTIONS\.txt"):
            read(data)


def test_a_file_that_is_passed_over_has_no_problems(tmp_path):
    write_photos(tmp_path, ["a.png"])
    write(tmp_path / "c.csv", "image,caption\na.png,A dog\n")
    write(tmp_path / "labels.csv", "image,label\na.png,Bär\n".encode("cp1252"))
    assert read_captions(tmp_path, strict=True) == ({"a.png": ["A dog"]}, [])
