"""Captioning through the feature cache, with the toy model that the first release stored."""

import json
import multiprocessing
import os
import shutil
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import exif
import pytest
import torch
from damage import flip_bit
from PIL import Image

import neighbourcap
from neighbourcap.captioning.cached_photos import CachedPhotos
from neighbourcap.cli.main import main
from neighbourcap.data.extraction import cache_features
from neighbourcap.errors import ImageError, StorageError
from neighbourcap.library import workers
from neighbourcap.library.inputs import find_inputs
from neighbourcap.library.job import Counts, Job
from neighbourcap.memory.photo_paths import photo_of
from neighbourcap.photos.cache import known_photos
from neighbourcap.photos.extractor import RegionExtractor


@pytest.fixture(autouse=True)
def extracted(tmp_path, monkeypatch):
    """The photos that reach the backbone. The cache starts empty."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/v1", tmp_path / "stored"))
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))
    seen, run = [], RegionExtractor.run
    monkeypatch.setattr(RegionExtractor, "run", lambda self, photos, on: seen.extend(photos) or run(self, photos, on))
    return seen


@pytest.fixture
def pipe():
    return neighbourcap.pipeline("run")


def captions(pipe, folder="photos", cache_dir=None, **options):
    rows = []
    with mock.patch.dict(os.environ, {"NEIGHBOURCAP_CACHE": cache_dir} if cache_dir else {}):
        Job([folder], on_rows=rows.extend, **options).run(pipe)
    return [row["caption"] for row in rows]


def describe(file):
    exif.edit(Path(file), "-XMP-dc:Description=Mine", "-Rating=5")


def test_each_picture_is_extracted_once_and_gets_the_pipelines_caption(pipe, extracted):
    shutil.copy("photos/blue-coal.png", "photos/blue-coal2.png")
    shutil.copy("photos/blue-coal.png", "photos/copy.png")
    first = captions(pipe, batch_size=3)
    assert len(extracted) == 8
    describe("photos/red-snow.png")
    again = neighbourcap.pipeline("run")
    assert captions(again, shutil.move("photos", "moved")) == first
    assert again.model.extractor._backbone is None
    assert [result["generated_text"] for (result,) in pipe(sorted(Path("moved").glob("*.png")))] == first


def test_an_unchanged_file_is_not_opened_and_a_turned_one_is_noticed(pipe, extracted, monkeypatch):
    photo = Path("album/a.jpg")
    photo.parent.mkdir()
    Image.open("photos/red-snow.png").save(photo)
    exif.edit(photo, "-Orientation#=1")
    time.sleep(0.02)
    captions(pipe, "album")
    with monkeypatch.context() as patch:
        patch.setattr(known_photos, "digest_file", None)
        patch.setattr(Image, "open", None)
        assert len(captions(pipe, "album")) == len(extracted) == 1
    size = photo.stat().st_size
    exif.edit(photo, "-preserve", "-Orientation#=3")
    captions(pipe, "album")
    assert (photo.stat().st_size, len(extracted)) == (size, 2)


def test_an_earlier_releases_cache_serves_before_and_after_a_description(pipe, extracted):
    captions(pipe, cache_dir="cache")
    describe("photos/red-snow.png")
    captions(pipe, cache_dir="cache")
    cache_features(neighbourcap.load_captions("photos")["train"], pipe.model.extractor, "cache")
    assert not extracted


def test_regions_come_in_order_and_bad_files_are_named(pipe):
    Path("photos/c.jpg").write_text("no photo")
    errors, items = [], list(find_inputs(Path("photos"), takes_photos=True, on_error=None))
    for _ in range(2):
        found = list(
            CachedPhotos(pipe.reader).read(items, lambda i, e: errors.append((i.file.name, "c.jpg" in str(e))))
        )
        assert [item for item, _ in found] == items[:2] + items[3:]
        (fresh,) = pipe.reader.extract([pipe.preprocess(items[-1].file)])
        torch.testing.assert_close(found[-1][1].regions, fresh.regions, atol=5e-3, rtol=5e-3)
    assert errors == [("c.jpg", True)] * 2
    with pytest.raises(ImageError, match=r"c\.jpg"):
        captions(pipe, strict=True)


@pytest.mark.parametrize("trouble", ["unwritable", "nearly full", "damaged index"])
def test_a_cache_that_cannot_be_used_is_reported_once_and_stops_nothing(pipe, trouble, monkeypatch, caplog):
    expected = captions(pipe)
    if trouble == "unwritable":
        Path("own").write_text("a file where the folder should be")
    elif trouble == "nearly full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    else:
        (folder := Path("own", pipe.model.extractor.spec.fingerprint[:16])).mkdir(parents=True)
        for file in (folder / "index.sqlite3", folder.parent / known_photos.FILE):
            file.write_bytes(b"x" * 4096)
    assert captions(pipe, cache_dir="own", batch_size=2) == expected
    assert caplog.text.count("aren't kept") == 1
    assert not list(Path().glob("own/*/*.npy"))


def test_a_damaged_photo_in_the_cache_is_extracted_again(pipe, extracted, tmp_path):
    expected = captions(pipe)
    flip_bit(next(tmp_path.glob("cache/*/shard-*.npy")))
    assert captions(pipe) == captions(pipe) == expected
    assert len(extracted) == 9


def test_pruning_after_a_job_frees_the_cache_and_forgets_missing_files(pipe, tmp_path, capsys):
    captions(pipe)
    Path("photos/red-snow.png").unlink()
    assert main(["cache", "prune", "--all"]) == 0
    assert json.loads(capsys.readouterr().out)["caches"] == []
    known = (tmp_path / "cache" / known_photos.FILE).read_bytes()
    assert (b"red-snow" in known, b"red-coal" in known) == (False, True)


def test_a_drive_that_goes_stops_a_job_that_reads_ahead(pipe):
    def unplug(rows):
        if Path("photos").exists():
            Path("photos").rename("unplugged")

    with pytest.raises(StorageError, match="drive"):
        Job(["photos"], output="out.csv", batch_size=1, on_rows=unplug).run(pipe)
    Path("unplugged").rename("photos")
    counts = Job(["photos"], output="out.csv").run(pipe)
    assert counts.captioned + counts.already_done == 8 > counts.already_done > 0


@pytest.mark.skipif(workers.sys.platform != "linux", reason="only Linux has workers")
def test_workers_write_the_same_captions_in_the_same_order(pipe, monkeypatch):
    expected, rows, children = captions(pipe), [], set()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(workers, "_SECONDS_ALONE", 0)
    monkeypatch.setattr(workers, "_LEAST_SHARE", 0)

    def note(batch):
        rows.extend(batch)
        children.update(multiprocessing.active_children())

    Job(["photos"], batch_size=1, on_rows=note).run(pipe)
    assert [row["caption"] for row in rows] == expected
    assert (len(children), multiprocessing.active_children()) == (2, [])


def test_a_raw_file_and_its_jpeg_are_one_photo(captioner):
    Path("card").mkdir()
    for name in ("IMG_1.jpg", "b.JPEG", "b.png", "other/c.jpg"):
        Path("card", name).parent.mkdir(exist_ok=True)
        Image.new("L", (2, 2)).save(Path("card", name))
    for name in ("img_1.CR2", "IMG_1.dng", "b.nef", "c.ARW"):
        Path("card", name).write_text("never read")
    items = find_inputs(Path("card"), takes_photos=True, on_error=None)
    assert {item.file.name: [file.name for file in item.companions] for item in items} == {
        "IMG_1.jpg": ["IMG_1.dng", "img_1.CR2"],
        "b.JPEG": ["b.nef"],
        "b.png": [],
        "c.ARW": [],
        "c.jpg": [],
    }
    assert Job(["card/b.nef", "card/b.JPEG", "card/img_1.CR2"]).run(captioner) == Counts(captioned=2)


@pytest.mark.parametrize("was_seen", [False, True])
def test_a_stored_memory_knows_its_photo_after_a_description(pipe, was_seen):
    if was_seen:
        captions(pipe)
    describe("photos/red-snow.png")
    shutil.move("photos", "moved")
    memory = neighbourcap.add_to_memory(pipe.model.memory, {"moved/red-snow.png": "Rex."}, output_dir="copy")
    (entry,) = (entry for entry in memory if "red-snow" in entry.image_id)
    assert (entry.image_id, list(entry.captions)) == ("red-snow.png", ["A red ball on snow.", "Rex."])
    assert photo_of(entry) == (Path("moved/red-snow.png").absolute() if was_seen else None)

    namesake = Image.open("moved/red-snow.png" if was_seen else "moved/blue-coal.png")
    namesake.putpixel((0, 0), (1, 2, 3))  # of a file that was seen, one pixel makes another picture
    namesake.save("moved/red-snow.png")
    other = neighbourcap.add_to_memory(pipe.model.memory, {"moved/red-snow.png": "Tom."}, output_dir="other")
    assert len(other) == len(memory) + 1


def test_a_name_knows_its_photo_after_a_description(pipe):
    shutil.copytree(Path(__file__).parents[1] / "stored/v2/names", "names")
    describe("photos/red-snow.png")
    describe(shutil.move("photos/blue-snow.png", "renamed.png"))
    assert neighbourcap.add_name("names", "Шарик", "photos/red-snow.png", model=pipe)["photos"] == ["red-snow.png"]
    assert neighbourcap.add_name("names", "Шарик", not_photos="renamed.png", model=pipe)["not"] == ["renamed.png"]
