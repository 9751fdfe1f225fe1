"""A command that is given again. Whatever has happened since, it must do what it would with no record of the last."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy_world

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.library import captioning, finished
from neighbourcap.library.library import Library

XMP, TXT, TABLE = ["--sidecar", "xmp"], ["--sidecar", "txt"], ["--output", "photos/captions.csv"]
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="it needs ExifTool")
FIRST = Path("photos/a/0.png")


def draw(file, colour="red"):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(os.fsencode(file)))
    toy_world.draw_photo(colour, next(iter(toy_world.GROUNDS)), rng).save(file)


@pytest.fixture
def caption(model, tmp_path, monkeypatch, capsys):
    """Gives the exit status, the output, the messages, and whether a model was loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))
    for name in ("a/0", "a/1", "b/deeper/2"):
        draw(f"photos/{name}.png")
    Path("photos/notes.pdf").touch()
    loads, load = [], captioning.as_pipeline
    monkeypatch.setattr(captioning, "as_pipeline", lambda **flags: loads.append(1) or load(**flags))

    def run(*flags, model=("--model", str(model))):
        loads.clear()
        return main(["caption", "photos", *flags, *model]), *capsys.readouterr(), bool(loads)

    return run


def forget():
    shutil.rmtree(Path("cache", finished.FOLDER))


def captioned(result):
    return [line.split("\t")[0] for line in result[1].splitlines()]


@pytest.mark.parametrize(
    "flags",
    [
        TXT,
        TABLE,
        TXT + TABLE,
        [*TXT, "--renew"],
        *(pytest.param(each, marks=needs_exiftool) for each in (XMP, ["--embed"])),
    ],
    ids=" ".join,
)
def test_the_second_run_loads_no_model_and_says_what_a_full_one_says(caption, flags):
    assert len(captioned(caption(*flags))) == 3
    *quick, has_loaded = caption(*flags)
    forget()
    *full, has_loaded_without_record = caption(*flags)
    assert (has_loaded, has_loaded_without_record) == (False, True)
    assert quick[:2] == full[:2] == [0, ""]
    assert quick[2].splitlines()[-2:] == full[2].splitlines()[-2:]
    assert "3 already" in quick[2]


def test_it_does_not_import_torch(caption, model):
    caption(*TXT)
    program = "import sys; from neighbourcap.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "caption", "photos", *TXT, "--model", model], check=True)


def redraw_keeping_the_date():
    before = FIRST.stat()
    draw(FIRST, "blue")
    os.utime(FIRST, ns=(before.st_atime_ns, before.st_mtime_ns))


def redraw_behind_a_link():
    draw("elsewhere.png", "blue")


CHANGES = {
    "a changed photo": (redraw_keeping_the_date, [FIRST]),
    "a changed photo behind a link": (redraw_behind_a_link, ["photos/b/link.png"]),
    "a new photo": (lambda: draw("photos/b/deeper/3.png"), ["photos/b/deeper/3.png"]),
    "a new folder": (lambda: draw("photos/b/new/3.png"), ["photos/b/new/3.png"]),
    "a deleted sidecar": (lambda: [file.unlink() for file in FIRST.parent.glob("0.*") if file != FIRST], [FIRST]),
    "a deleted photo": (FIRST.unlink, []),
}


@pytest.mark.parametrize("flags", [TXT, pytest.param(XMP, marks=needs_exiftool)], ids=["txt", "xmp"])
@pytest.mark.parametrize("change", CHANGES)
def test_no_change_is_missed(caption, flags, change):
    draw("elsewhere.png")
    Path("photos/b/link.png").symlink_to(Path("elsewhere.png").absolute())
    caption(*flags)
    make, expected = CHANGES[change]
    make()
    result = caption(*flags)
    assert captioned(result) == list(map(str, expected))
    assert f"{len(list(Path('photos').rglob('*.png'))) - len(expected)} already" in result[2]
    assert not caption(*flags)[-1]


def test_an_emptied_sidecar_a_lost_mark_and_an_edited_table_are_looked_at(caption):
    caption(*TXT, *TABLE)
    FIRST.with_suffix(".txt").write_text("")
    assert caption(*TXT, *TABLE)[-1]
    Path("photos/a/.neighbourcap/1.txt.json").unlink()
    assert caption(*TXT, *TABLE)[-1]
    caption("--output", "outside.csv")
    assert not caption("--output", "outside.csv")[-1]
    Path("outside.csv").write_text("".join(Path("outside.csv").read_text().splitlines(keepends=True)[:-1]))
    assert captioned(caption("--output", "outside.csv")) == ["photos/b/deeper/2.png"]


def test_other_flags_and_an_edited_memory_are_not_taken_for_the_same(caption, model):
    caption(*TXT)
    assert len(captioned(caption(*TXT, "--renew", "--prefix", "sks"))) == 3
    caption("--renew", model=())  # with the model that the folder remembers
    assert not caption("--renew", model=())[-1]
    neighbourcap.add_to_memory(model, {FIRST: "A zebra."})
    assert str(FIRST) in captioned(caption("--renew", model=()))
    assert "zebra" in FIRST.with_suffix(".txt").read_text()


def test_a_model_that_is_no_folder_here_can_change_unseen(caption, model, monkeypatch):
    load = captioning.as_pipeline
    monkeypatch.setattr(captioning, "as_pipeline", lambda **flags: load(**flags | {"model": model}))
    assert [caption(*TABLE, model=("--model", "user/name"))[-1] for _ in range(2)] == [True, True]


def test_a_photo_that_changes_during_a_run_is_done_by_the_next(caption, monkeypatch):
    store = Library.store
    with monkeypatch.context() as patch:
        patch.setattr(Library, "store", lambda *given: (store(*given), draw(FIRST, "blue"), draw("photos/late.png")))
        caption(*TXT)
    assert captioned(caption(*TXT)) == ["photos/late.png", str(FIRST)]


@needs_exiftool
def test_a_broken_photo_is_reported_each_time_and_only_its_folder_is_read_again(caption, monkeypatch):
    Path("photos/b/broken.jpg").write_text("no photo")
    caption(*XMP)
    asked, holds = set(), Library.holds
    monkeypatch.setattr(Library, "holds", lambda self, item: asked.add(item.path) or holds(self, item))
    status, _, messages, _ = caption(*XMP)
    assert (status, asked) == (1, {"photos/b/broken.jpg"})
    assert "broken.jpg" in messages
    assert "3 already had a caption, 1 skipped" in messages


@pytest.mark.parametrize("damage", [lambda text: text[:40], lambda text: text.replace('"photos": 3', '"photos": 7')])
def test_a_damaged_record_counts_as_none(caption, damage):
    caption(*TXT)
    (file,) = Path("cache", finished.FOLDER).iterdir()
    assert file.stat().st_mode & 0o077 == 0
    file.write_text(damage(file.read_text()))
    *_, messages, has_loaded = caption(*TXT)
    assert has_loaded
    assert "3 already" in messages
    assert not caption(*TXT)[-1]
