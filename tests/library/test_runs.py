"""What a renewal takes over from earlier runs."""

import os
from pathlib import Path

import pytest
from exif import contents, description, needs_exiftool
from photo_library import TXT, describe, draw, stored

from neighbourcap import caption_photos

MODEL = Path(__file__).parents[1] / "stored/v1/run"


@needs_exiftool
@pytest.mark.usefixtures("one_exiftool")
def test_a_trial_on_one_photo_does_not_spread_to_its_folder(photo):
    (photo.parent / "below").mkdir()
    others = [draw(photo.parent / name, seed=1) for name in ("b.jpg", "below/c.jpg")]
    before = [file.read_bytes() for file in others]
    caption_photos(photo, MODEL, embed=True)
    for prefix in ("ohwx", "sks"):
        caption_photos(photo.parent, renew=True, prefix=prefix)
        assert description(photo).startswith(prefix)
        assert [file.read_bytes() for file in others] == before

    caption_photos(photo.parent, embed=True, renew=True)
    new = draw(photo.parent / "d.jpg", seed=2)
    caption_photos(photo.parent, renew=True)
    assert all(map(description, [*others, new]))


@pytest.mark.parametrize("is_first", [False, True])
def test_appending_to_one_photo_does_not_spread_to_its_folder(photo, is_first):
    other, _ = draw(photo.with_name("b.jpg"), seed=1), draw(photo.with_name("c.jpg"), seed=2)
    for file in (photo, other):
        describe(file, TXT, "Mine.")
    steps = [(photo.parent, None), (photo, "append")]
    for path, mode in reversed(steps) if is_first else steps:
        caption_photos(path, MODEL, **TXT, if_captioned=mode)
    caption_photos(photo.parent, renew=True)
    assert [stored(file, TXT).strip("\ufeff\n") == "Mine." for file in (photo, other)] == [False, True]


@pytest.mark.parametrize("kind", [{"sidecar": "txt"}, {"sidecar": "xmp"}, {"embed": True}], ids=str)
@needs_exiftool
def test_a_linked_folder_is_written_only_if_it_is_named(captioner, photos, kind, caplog):
    Path("album").mkdir()
    Path("album/link").symlink_to(photos.absolute())
    before = contents(photos)
    assert caption_photos("album", captioner, **kind).skipped == 5
    assert (contents(photos), f"Name {photos.resolve()} too." in caplog.text) == (before, True)
    assert "--sidecar" not in caplog.text
    assert caption_photos(["album", "album/link"], captioner, **kind).captioned == 5


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
@pytest.mark.parametrize(("folder", "file"), [(0o775, 0o664), (0o755, 0o644), (0o700, 0o600), (0o1777, 0o644)], ids=oct)
def test_the_remembered_flags_are_as_open_as_their_folder(captioner, photos, folder, file):
    runs = photos / ".neighbourcap/runs.json"
    photos.chmod(folder)
    (photos / "0.png").chmod(0o600)
    for _ in range(2):
        caption_photos(photos, captioner, sidecar="txt", renew=True)
        assert runs.stat().st_mode & 0o777 == file
        runs.chmod(0o600)  # as an earlier release left it
