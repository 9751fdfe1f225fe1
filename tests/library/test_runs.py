"""What a renewal takes over from earlier runs."""

from pathlib import Path

import pytest
from exif import description, needs_exiftool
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
