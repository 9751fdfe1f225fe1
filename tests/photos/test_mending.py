import io
import re
import zlib

import numpy as np
import pytest
from PIL import Image

from neighbourcap.errors import ImageError
from neighbourcap.photos.images import check_image, read_image

JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"subsampling": 0, "optimize": True}]
TRAILERS = [b"", b"A note. \xff\xc8\0\4\0\0" + bytes(30)]


def noise(kind, **options):
    exif = Image.Exif()
    exif[274] = 6
    pixels = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    Image.fromarray(pixels).save(stream := io.BytesIO(), kind, exif=exif, **options)
    return stream.getvalue()


def chunk(kind, content, damage=0):
    return len(content).to_bytes(4) + kind + content + (zlib.crc32(kind + content) ^ damage).to_bytes(4)


@pytest.mark.parametrize("options", JPEG_KINDS)
@pytest.mark.parametrize("trailer", TRAILERS)
def test_a_jpeg_without_its_end_marker_has_the_same_pixels(options, trailer):
    whole = noise("JPEG", **options)
    assert read_image(whole[:-2] + trailer) == read_image(whole)


@pytest.mark.parametrize("options", JPEG_KINDS)
@pytest.mark.parametrize("trailer", [b"", b"\xff\xc8\0\4\0\0"])
def test_a_jpeg_that_lacks_pixels_is_refused_wherever_it_is_cut(options, trailer):
    whole = noise("JPEG", **options)
    markers = [found.start() + step for found in re.finditer(rb"\xff[^\0]", whole[:-2]) for step in (0, 1, 2)]
    for length in [*markers[1:], *range(5, len(whole) - 8, 23)]:
        with pytest.raises(ImageError):
            read_image(whole[:length] + trailer)


def test_a_jpeg_with_a_damaged_colour_profile_has_the_same_pixels():
    whole = noise("JPEG")
    assert read_image(whole[:2] + b"\xff\xe2\0\x0eICC_PROFILE\0" + whole[2:]) == read_image(whole)


@pytest.mark.parametrize("at", [33, -12])
@pytest.mark.parametrize(
    "flaw",
    [
        chunk(b"zTXt", b"Note\0\0" + zlib.compress(bytes(3_000_000))),
        chunk(b"iCCP", b"Profile\0\0" + zlib.compress(bytes(3_000_000))),
        chunk(b"tEXt", b"Note\0text", damage=1),
        chunk(b"pHYs", b"\0"),
    ],
    ids=["long note", "long profile", "checksum", "short chunk"],
)
def test_a_png_with_a_flawed_note_has_the_same_pixels_unless_it_is_cut_off(at, flaw):
    whole = noise("PNG")
    flawed = whole[:at] + flaw + whole[at:]
    check_image(flawed)
    assert read_image(flawed) == read_image(whole)
    with pytest.raises(ImageError):
        read_image(flawed[: flawed.index(b"IDAT") + 4000])
