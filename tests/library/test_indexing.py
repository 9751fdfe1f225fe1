import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from neighbourcap.captioning.cached_photos import CachedPhotos
from neighbourcap.captioning.reader import Reader
from neighbourcap.library import folder_index
from neighbourcap.library.indexing import indexed_keys
from neighbourcap.library.inputs import each_input
from neighbourcap.photos.cache.photo_keys import FILE
from neighbourcap.photos.metadata.labels import labels_of


@pytest.fixture
def index(model_dir, photo_files, tmp_path, monkeypatch):
    """Gives the keys by path, the photos that had to be read, and those that couldn't be."""
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))
    for album, files in (("a", photo_files[:3]), ("b", photo_files[3:5])):
        (tmp_path / "photos" / album).mkdir(parents=True)
        for number, file in enumerate(files):
            shutil.copy(file, tmp_path / "photos" / album / f"{number}.png")
    monkeypatch.chdir(tmp_path / "photos")
    reader, asked, read = Reader.load(model_dir), [], CachedPhotos.read
    monkeypatch.setattr(CachedPhotos, "read", lambda self, items, skip: asked.extend(items) or read(self, items, skip))

    def run(root=tmp_path / "photos"):
        asked.clear()
        time.sleep(0.02)  # the stamp of a file that has only just changed isn't trusted
        skipped = []
        items, keys = indexed_keys(reader, [root], each_input([root], print), lambda item, _: skipped.append(item))
        exact = [reader.key_of(*reader.extract([reader.prepare(item.file)])) for item in items]
        np.testing.assert_array_equal(keys, exact)
        return [[os.path.relpath(item.path) for item in each] for each in (items, asked, skipped)]

    return run


def stored(tmp_path, statement="SELECT count(*) FROM keys"):
    (file,) = tmp_path.glob(f"cache/*/{FILE}")
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchone()


def test_only_new_and_changed_photos_are_read_and_deleted_ones_leave(index, photo_files, tmp_path):
    everything = ["a/0.png", "a/1.png", "a/2.png", "b/0.png", "b/1.png"]
    assert index() == [everything, everything, []]
    assert index() == [everything, [], []]
    assert index(tmp_path / "photos/a/1.png") == [["a/1.png"], [], []]
    assert stored(tmp_path) == (5,)

    dates = (tmp_path / "photos/a/0.png").stat()
    shutil.copy(photo_files[6], "a/0.png")
    os.utime("a/0.png", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    shutil.move("a/1.png", "a/3.png")
    shutil.rmtree("b")
    (tmp_path / "photos/a/broken.png").write_text("no photo")
    left = ["a/0.png", "a/2.png", "a/3.png"]
    assert index() == [left, ["a/0.png", "a/3.png", "a/broken.png"], ["a/broken.png"]]
    assert index() == [left, ["a/broken.png"], ["a/broken.png"]]
    assert stored(tmp_path) == (3,)


def test_a_damaged_index_changes_no_result_and_is_mended(index, tmp_path):
    everything, *_ = index()
    stored(tmp_path, "UPDATE keys SET key = zeroblob(length(key)) WHERE rowid = 2")
    assert index() == [everything, ["a/1.png"], []]
    (file,) = tmp_path.glob(f"cache/*/{FILE}")
    for content in (file.read_bytes()[:40_000], b"no database" * 100):
        file.write_bytes(content)
        assert index() == [everything, everything, []]
        assert index() == [everything, [], []]


def test_unchanged_folders_are_taken_whole_and_give_what_single_photos_give(
    index, model_dir, photo_files, tmp_path, monkeypatch
):
    reader, walked, skipped = Reader.load(model_dir), [], []
    monkeypatch.setattr(folder_index, "indexed_keys", lambda *given: walked.extend(given[2]) or indexed_keys(*given))

    def folders_read(*roots):
        walked.clear()
        time.sleep(0.02)
        roots = list(map(Path, roots or ["."]))
        photos, keys = folder_index.indexed_folders(reader, roots, lambda item, _: skipped.append(item.path))
        items, exact = indexed_keys(reader, roots, each_input(roots, print), lambda *_: None)
        assert (list(photos), photos.labels) == (items, [labels_of(item.files) for item in items])
        np.testing.assert_array_equal(keys, exact)
        return {item.file.parent.name for item in walked}

    shutil.copy(photo_files[7], "a/pair.jpg")
    Path("a/pair.cr2").touch()
    assert [folders_read(), folders_read(), folders_read("b", tmp_path / "photos")] == [{"a", "b"}, set(), set()]
    Path("b/0.txt").write_text("Anna's bicycle")
    assert [folders_read(), folders_read()] == [{"b"}, set()]
    shutil.copy(photo_files[6], "a/0.png")
    Path("b/1.png").unlink()
    assert [folders_read(), folders_read()] == [{"a", "b"}, set()]
    stored(tmp_path, "UPDATE keys SET key = zeroblob(length(key)) WHERE name = CAST('2.png' AS BLOB)")
    assert [folders_read(), folders_read()] == [{"a"}, set()]
    Path("b/broken.png").write_text("no photo")
    assert [folders_read(), folders_read(), skipped] == [{"b"}, {"b"}, ["b/broken.png"] * 2]
