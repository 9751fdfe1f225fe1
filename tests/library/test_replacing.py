"""Kills, full disks and other writers, with real processes."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from exif import DARKTABLE, contents, description, needs_exiftool
from photo_library import library_for
from PIL import Image

import neighbourcap
from neighbourcap.errors import ImageError
from neighbourcap.library.inputs import Input
from neighbourcap.library.library import PhotoText
from neighbourcap.library.replacing import Replacement, left_alone, version_of

pytestmark = needs_exiftool

WRITER = """
import itertools, resource, sys
from pathlib import Path
from neighbourcap.library.inputs import Input
from neighbourcap.library.deciding import Writing
from neighbourcap.library.library import Library, places_for

sidecar, most_bytes, *files = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(most_bytes),) * 2)
places = places_for(sidecar or None, embed=sidecar != "xmp")
with Library([*map(Path, files)], places, Writing(renew=True), strict=True) as texts:
    for turn in itertools.count():
        texts.store([(Input(file, file, Path(file)), {"caption": f"Turn {turn}. " + "Long. " * 99}) for file in files])
        print(turn, flush=True)
"""


def writer(sidecar, files, most_bytes=2**30):
    words = [sys.executable, "-c", WRITER, sidecar, str(most_bytes), *files]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def files(tmp_path):
    for name in "abcd":
        Image.effect_noise((64, 64), 50).save(tmp_path / f"{name}.jpg")
    return sorted(tmp_path.iterdir())


def test_killed_writers_leave_whole_files_and_no_process(files):
    pixels = [np.asarray(Image.open(file)) for file in files]
    original = {file: file.read_bytes() for file in files}
    with writer("txt", files[:2]) as first, writer("txt", files[2:]) as second:
        for process in (first, second):
            assert [process.stdout.readline() for _ in range(3)] == ["0\n", "1\n", "2\n"]
        children = [child for process in (first, second) for child in psutil.Process(process.pid).children()]
        first.kill(), second.kill()
    assert children
    for _ in range(600):
        if not (children := [child for child in children if is_at_work(child)]):
            break
        time.sleep(0.1)
    assert not children
    for where in ({"sidecar": "txt"}, {"embed": True}):
        with library_for(files[0], **where) as texts:
            assert all(texts.read(Input(str(file), "", file)).is_ours for file in files)
    for file, before in zip(files, pixels, strict=True):
        assert description(file).startswith("Turn")
        assert np.array_equal(np.asarray(Image.open(file)), before)
    assert neighbourcap.undo_captions(files[0].parent).skipped == 0
    assert {path: path.read_bytes() for path in files[0].parent.iterdir()} == original


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("sidecar", ["", "xmp", "txt"])
def test_a_full_disk_stops_the_job_and_damages_nothing(files, sidecar):
    """There is room to copy the file, and none for it to grow."""
    Path(f"{files[0]}.xmp").write_text(DARKTABLE)
    before = contents(files[0].parent)
    room = {"": files[0].stat().st_size, "xmp": len(DARKTABLE), "txt": 100}[sidecar]
    with writer(sidecar, files[:1], room) as process:
        has_written = process.stdout.readline()
        process.kill() if has_written else None
        assert "StorageError: Couldn't write" in process.stderr.read()
    assert contents(files[0].parent) == before


@pytest.mark.parametrize("dies_at", ["a.txt", "a.txt.json"])
def test_a_text_stays_ours_wherever_its_renewal_stops(files, dies_at, monkeypatch):
    item, rename = Input("a", "a", files[0]), Path.replace
    with library_for(files[0], "txt", renew=True) as texts:
        texts.store([(item, {"caption": "Old."})])
        monkeypatch.setattr(Path, "replace", lambda self, to: sys.exit() if to.name == dies_at else rename(self, to))
        for caption in ("New.", "Newer."):
            with pytest.raises(SystemExit):
                texts.store([(item, {"caption": caption})])
            assert texts.read(item) == PhotoText("Old." if dies_at == "a.txt" else "New.", [], is_ours=True)


def test_what_another_program_saves_meanwhile_stays(tmp_path):
    (file := tmp_path / "a.xmp").write_text("old")

    def write_both():
        with left_alone(file), Replacement(file, version_of(file), file).copy() as partial:
            partial.write_text("ours")
            file.write_text("theirs")

    with pytest.raises(ImageError, match="another program"):
        write_both()
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "theirs")


def test_only_abandoned_copies_are_cleared_away(files):
    old, recent = (files[0].with_name(f".partial-neighbourcap-{name}") for name in ("old", "recent"))
    old.touch(), recent.touch()
    os.utime(old, (0, 0))
    with library_for(files[0], "txt") as texts:
        texts.holds(Input("a", "a", files[0]))
    assert (old.exists(), recent.exists()) == (False, True)


@pytest.mark.parametrize("where", [{"sidecar": "xmp"}, {"sidecar": "txt"}, {"embed": True}], ids=str)
@pytest.mark.parametrize(
    ("version", "expected"),
    [("v1", PhotoText("A red orb.", ["orb", "snow"], True)), ("v2", PhotoText("A red ball on snow.", ["Шарик"], True))],
)
def test_the_marks_of_each_format_are_understood(where, version, expected, tmp_path):
    photo = shutil.copytree(Path(__file__).parents[1] / "stored" / version / "library", tmp_path / "library")
    with library_for(photo, **where) as library:
        assert library.read(Input("photo", "photo", photo / "photo.png")) == expected
