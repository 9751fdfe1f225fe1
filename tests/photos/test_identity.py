import io
import shutil
from pathlib import Path

import exif
import numpy as np
import pytest
from PIL import Image

from neighbourcap.errors import ImageError
from neighbourcap.photos import identity
from neighbourcap.photos.identity import picture_digest

STORED = Path(__file__).parents[1] / "stored"
PIXELS = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
KINDS = {
    "a.jpg": {},
    "progressive.jpg": {"progressive": True},
    "a.png": {},
    "a.tif": {},
    "a.webp": {"lossless": True},
}


def digest(file):
    return picture_digest(file)[0]


@pytest.mark.parametrize("name", KINDS)
def test_metadata_changes_nothing_but_orientation_and_pixels_do(name, tmp_path):
    Image.fromarray(PIXELS).save(file := tmp_path / name, **KINDS[name])
    first, content = digest(file), file.read_bytes()
    exif.edit(file, "-XMP-dc:Description=Größe", "-ImageDescription=A dog", "-Rating=5", "-IFD0:Orientation#=1")
    assert (digest(file), file.read_bytes() == content) == (first, False)
    exif.edit(file, "-IFD0:Orientation#=3")
    assert digest(file) != first
    changed = PIXELS.copy()
    changed[-1, -1] ^= 128
    Image.fromarray(changed).save(file, **KINDS[name])
    assert digest(file) != first


def test_a_jpeg_is_not_decoded_and_its_thumbnail_and_trailer_do_not_count(tmp_path, monkeypatch):
    Image.fromarray(PIXELS).save(file := tmp_path / "a.jpg")
    Image.new("RGB", (8, 8)).save(thumbnail := tmp_path / "thumbnail.jpg")
    first = digest(file)
    exif.edit(file, f"-ThumbnailImage<={thumbnail}")
    file.write_bytes(file.read_bytes() + thumbnail.read_bytes())
    monkeypatch.setattr(identity, "read_image", None)
    for size in (1, 2, 7, 4096):
        monkeypatch.setattr(identity, "_CHUNK_BYTES", size)
        assert digest(file) == first


def test_a_cut_off_jpeg_is_another_picture_and_no_image_is_refused(tmp_path):
    Image.fromarray(PIXELS).save(whole := io.BytesIO(), "JPEG")
    digests, file = set(), tmp_path / "a.jpg"
    for lost in (0, 1, 100, 200):
        file.write_bytes(whole.getvalue()[: -lost or None])
        digests.add(digest(file))
    assert len(digests) == 4
    file.write_text("no photo")
    with pytest.raises(ImageError, match=r"a\.jpg"):
        digest(file)


def test_the_digests_that_caches_and_jobs_hold_stay_the_same(tmp_path):
    wrongly_named = shutil.copy(STORED / "v2/jobs/photo.jpg", tmp_path / "photo.png")
    assert digest(STORED / "v2/jobs/photo.jpg") == digest(wrongly_named) == "3a4d73610bf76a7c04f20384ad3eaa2b"
    assert digest(STORED / "v1/photos/red-snow.png") == "f07c5a6b587de2443cacbd1c5321c225"
