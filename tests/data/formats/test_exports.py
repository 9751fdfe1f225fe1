"""What Google Takeout and img2dataset write, and lists of images that come without captions."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from caption_layouts import photo, read_captions, read_ids, write, write_photos

from neighbourcap.errors import DataError
from neighbourcap.photos.metadata.takeout import TakeoutDescriptions

LONG = "Screenshot_2021-06-01-10-11-12-123_com.example.gallery"
TAKEOUT = {  # each photo's JSON file and title
    "1.png": ("1.png.supplemental-metadata.json", "1.png"),
    "1(1).png": ("1.png.supplemental-metadata(1).json", "1.png"),
    "1(2).png": ("1.png(2).json", "1.png"),
    "2(1).png": ("2(1).png.suppl.json", "2(1).png"),
    "3(1).png": ("3(1).json", "3(1).png"),
    "Ann_s.png": ("Ann_s.png..json", "Ann's.png"),
    f"{LONG[:47]}.png": (f"{LONG[:46]}.json", f"{LONG}.png"),
    f"{LONG[:47]}(1).png": (f"{LONG[:46]}(1).json", f"{LONG}2.png"),
    f"{LONG[:46]}X.png": (f"{LONG[:46]}(2).json", f"{LONG[:46]}XYZ.png"),
    f"{LONG[1:45]}.png": (f"{LONG[1:45]}.p.json", f"{LONG[1:45]}.png"),
}


def write_note(path, title, description):
    note = {"title": title, "description": description, "photoTakenTime": {"timestamp": "1"}, "people": [{"name": "A"}]}
    write(path, json.dumps(note))


@pytest.fixture
def takeout(tmp_path):
    write_photos(tmp_path, TAKEOUT)
    for name, (note, title) in TAKEOUT.items():
        write_note(tmp_path / note, title, f"This is {name}")
    write_note(tmp_path / "1.mp4.json", "1.mp4", "A film.")
    write_note(tmp_path / "1.png.supplemental-metadata(3).json", "1.png", "It is in another archive.")
    write(tmp_path / "metadata.json", '{"title": "Summer", "description": "Our album of the summer."}')
    return tmp_path


def test_each_takeout_file_describes_its_own_photo(takeout):
    captions, problems = read_captions(takeout)
    assert captions == {name: [f"This is {name}"] for name in TAKEOUT}
    assert problems == ["1.png.supplemental-metadata(3).json, line 1: missing image: 1(3).png"]


def test_a_photo_finds_its_takeout_description(takeout):
    write(takeout / "broken.json", "{")
    descriptions = TakeoutDescriptions()
    assert [descriptions.of(takeout / name) for name in TAKEOUT] == [f"This is {name}" for name in TAKEOUT]
    assert descriptions.of(takeout / "1-edited(1).png") == "This is 1(1).png"
    assert descriptions.of(takeout / "1.jpg") == descriptions.of(takeout / "elsewhere" / "1.png") == ""


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def test_img2datasets_shards_are_read_once_and_in_place(tmp_path):
    for shard, text in enumerate(["A café.\r\nA terrace.", "A dog."]):
        about = json.dumps({"caption": text, "url": "https://example.invalid/a.png", "status": "success"}).encode()
        members = {f"{shard}.png": photo(text), f"._{shard}.png": b"", f"{shard}.json": about}
        write_tar(tmp_path / f"0000{shard}.tar", members | {f"{shard}.txt": text.encode()})
        pq.write_table(pa.Table.from_pylist([json.loads(about)]), tmp_path / f"0000{shard}.parquet")
    assert read_captions(tmp_path) == ({"0.png": ["A café.", "A terrace."], "1.png": ["A dog."]}, [])


def test_a_shard_names_its_split_and_its_bad_samples(tmp_path):
    members = {"a.png": photo("a"), "a.json": b'{"captions": ["A cat."]}', "b.png": photo("b"), "b.json": b"{"}
    members |= {"c.txt": b"Alone.", "d.png": photo("d"), "d.txt": b"Caf\xe9 au lait", "e.png": photo("e")}
    shard = write_tar(tmp_path / "val-000.tar", members | {"f.png": photo("f")})
    write(shard, shard.read_bytes()[: 8 * 1024 + 100])
    assert read_ids(tmp_path) == {"validation": ["a.png"]}
    assert [problem.split(": ")[:2] for problem in read_captions(tmp_path)[1]] == [
        ["val-000.tar", "unread file"],
        ["val-000.tar, b.png", "unreadable row"],
        ["val-000.tar, c.txt", "missing image"],
        ["val-000.tar, d.png", "unreadable row"],
        ["val-000.tar, e.png", "empty caption"],
    ]


def test_an_archive_that_is_no_data_set_is_named(tmp_path):
    shard = write_tar(tmp_path / "photos.tar", {"a.png": photo("a")})
    with pytest.raises(DataError, match=r"photos\.tar .* unpack it"):
        read_ids(tmp_path)
    shard.rename(tmp_path / "photos.tar.gz")
    with pytest.raises(DataError, match=r"photos\.tar\.gz"):
        read_ids(tmp_path)


@pytest.mark.parametrize(("name", "split"), [("val_image_info.json", "validation"), ("image_info.json", "test")])
def test_a_coco_list_of_images_needs_no_captions(tmp_path, name, split):
    write_photos(tmp_path, ["a.png"])
    write(tmp_path / name, json.dumps({"licenses": [{"id": 0}], "images": [{"id": 7, "file_name": "a.png"}]}))
    assert read_ids(tmp_path) == {split: ["7"]}


def test_a_coco_list_of_images_hides_no_captions(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png"])
    images = [{"id": 7, "file_name": "a.png", "width": 2}, {"id": 8, "file_name": "b.png", "width": 2}]
    write(tmp_path / "val_image_info.json", json.dumps({"licenses": [{"id": 0}], "images": images}))
    write(tmp_path / "a.caption", "A cat.")
    write(tmp_path / "b.caption", "A dog.")
    assert read_captions(tmp_path)[0] == {"a.png": ["A cat."], "b.png": ["A dog."]}
    assert read_ids(tmp_path) == {"validation": ["a.png", "b.png"]}
    (tmp_path / "val_image_info.json").unlink()
    write(tmp_path / "a.json", json.dumps({"images": [images[0] | {"text": "A cat on a mat."}]}))
    assert read_captions(tmp_path)[0] == {"a.png": ["A cat on a mat."]}
