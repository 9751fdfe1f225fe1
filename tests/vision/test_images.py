import io
import os
import random
import socket
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from neighbourcap.errors import ImageError, MissingExtraError
from neighbourcap.vision.images import IMAGE_SUFFIXES, MAX_PIXELS, check_image, read_image

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def halves():
    """Red on the left, blue on the right."""
    image = Image.new("RGB", (64, 32), RED)
    image.paste(BLUE, (32, 0, 64, 32))
    return image


def saved(image, format, **options):
    stream = io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_pillow(image).save(stream, **options)
    else:
        image.save(stream, format, **options)
    return stream.getvalue()


def png_claiming(width, height):
    content = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def assert_is_halves(image):
    assert (image.mode, image.size) == ("RGB", (64, 32))
    np.testing.assert_allclose([image.getpixel((8, 16)), image.getpixel((56, 16))], [RED, BLUE], atol=12)
    assert read_image(image).tobytes() == image.tobytes()


def test_every_kind_of_source_gives_pillows_pixels_for_a_jpeg(tmp_path):
    path = tmp_path / "noise.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), dtype=np.uint8)).save(path)
    with Image.open(path) as opened:
        expected = np.asarray(opened.convert("RGB"))
        files = [path, str(path), path.read_bytes(), opened]
        rows = [{"bytes": None, "path": str(path)}, {"bytes": path.read_bytes(), "path": "elsewhere.jpg"}]
        arrays = [expected, expected / 255, expected.astype(int), expected.transpose(2, 0, 1)]
        for source in [*files, *rows, *arrays, expected.astype(np.uint16) * 257]:
            check_image(source)
            np.testing.assert_array_equal(read_image(source), expected)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "JPEG2000", "PPM", "HEIF"])
def test_formats_are_found_from_content_not_from_the_suffix(tmp_path, format):
    path = tmp_path / "photo.jpg"
    path.write_bytes(saved(halves(), format))
    assert_is_halves(read_image(path))


def test_suffixes_cover_a_phones_photos():
    assert {".jpg", ".heic", ".avif", ".webp", ".tiff"} <= IMAGE_SUFFIXES


@pytest.mark.parametrize(("mode", "format"), [("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")])
def test_colour_modes(mode, format):
    assert_is_halves(read_image(saved(halves().convert(mode), format)))


@pytest.mark.parametrize(
    ("mode", "value", "format"),
    [
        ("L", 100, "JPEG"),
        ("I;16", 100 * 257, "PNG"),
        ("I;16", 100 * 257, "PPM"),
        ("I;16B", 100 * 257, "TIFF"),
        ("I", 100 * 257, "TIFF"),
        ("F", 100 / 255, "TIFF"),
    ],
)
def test_grey_of_any_depth_keeps_its_brightness(mode, value, format):
    assert read_image(saved(Image.new(mode, (1, 1), value), format)).getpixel((0, 0)) == (100, 100, 100)


@pytest.mark.parametrize(
    ("mode", "colour", "options", "expected"),
    [
        ("RGBA", (0, 0, 0, 0), {}, WHITE),
        ("RGBA", (255, 0, 0, 128), {}, (255, 127, 127)),
        ("LA", (0, 0), {}, WHITE),
        ("P", 0, {"transparency": 0}, WHITE),
        ("RGB", BLUE, {"transparency": BLUE}, WHITE),
        ("I;16", 7, {"transparency": 7}, WHITE),
    ],
)
def test_transparency_is_laid_on_white(mode, colour, options, expected):
    assert read_image(saved(Image.new(mode, (2, 2), colour), "PNG", **options)).getpixel((0, 0)) == expected


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_turned_camera_is_undone_once(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = halves().transpose(Image.Transpose.ROTATE_90)
    assert_is_halves(read_image(saved(sideways, format, exif=exif.tobytes())))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_agrees_with_pillow_and_leaves_the_source_alone(orientation):
    source = Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3))
    source.getexif()[0x0112] = orientation
    source = Image.open(io.BytesIO(saved(source, "PNG", exif=source.getexif())))
    np.testing.assert_array_equal(read_image(source), ImageOps.exif_transpose(source))
    assert source.getexif()[0x0112] == orientation


def test_damaged_metadata_does_not_lose_the_photo():
    assert_is_halves(read_image(saved(halves(), "PNG", exif=b"Exif\0\0not a table of tags")))


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_gives_its_first_frame(format):
    assert_is_halves(read_image(saved(halves(), format, save_all=True, append_images=[Image.new("RGB", (64, 32))])))


@pytest.mark.parametrize(
    ("size", "expected"), [((1, 1), (1, 1)), ((3000, 100), (3000, 100)), ((1, 20000), (1, 32)), ((20000, 2), (64, 2))]
)
def test_only_absurd_strips_are_squeezed(size, expected):
    image = read_image(Image.new("RGB", size, RED))
    assert image.size == read_image(image).size == expected
    assert image.getpixel((0, 0)) == RED


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [20_000, 100_000])
@pytest.mark.parametrize("function", [check_image, read_image])
def test_too_many_pixels_are_refused_from_the_header(function, side):
    with pytest.raises(ImageError, match=f"limit of {MAX_PIXELS:,} pixels"):
        function(png_claiming(side, side))


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_passes_and_pillows_own_limit_stays():
    before = Image.MAX_IMAGE_PIXELS
    check_image(png_claiming(16320, 12240))
    assert before == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "folder"),
        (lambda path: os.mkfifo(path), "regular file"),
        (lambda path: path.write_text("<html>Not found</html>"), "isn't an image"),
        (lambda path: halves().save(path, "EPS"), "isn't an image"),
    ],
)
@pytest.mark.parametrize("function", [check_image, read_image])
def test_errors_name_the_file_and_the_cause(tmp_path, function, make, cause):
    make(tmp_path / "bad.jpg")
    with pytest.raises(ImageError, match=rf"bad\.jpg: .*{cause}"):
        function(tmp_path / "bad.jpg")


def test_a_cut_off_photo_passes_the_header_check_but_is_not_read():
    source = {"bytes": saved(halves(), "JPEG")[:-20], "path": "cut.jpg"}
    check_image(source)
    with pytest.raises(ImageError, match=r"cut\.jpg: .*truncated"):
        read_image(source)


@pytest.mark.parametrize(
    "source",
    [None, 3, {}, np.zeros(5), np.zeros((0, 4)), np.zeros((8, 8, 8)), np.full((2, 2), np.nan), np.full((2, 2), -1.0)],
)
def test_what_is_no_image_is_refused(source):
    with pytest.raises(ImageError):
        read_image(source)


def test_a_url_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(ImageError, match="URLs aren't fetched"):
            read_image(f"http://127.0.0.1:{server.getsockname()[1]}/photo.jpg")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_heic_without_its_decoder_says_what_to_install(monkeypatch):
    content = saved(halves(), "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(MissingExtraError, match="pip install pillow-heif"):
        read_image(content)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_random_damage_gives_an_image_or_an_image_error(format):
    content, chance, refused = saved(halves(), format), random.Random(0), 0
    for _ in range(25):
        damaged = bytearray(content[: chance.choice([len(content), chance.randrange(1, len(content))])])
        damaged[chance.randrange(len(damaged))] ^= 1 << chance.randrange(8)
        try:
            assert read_image(damaged).mode == "RGB"
        except ImageError:
            refused += 1
    assert refused
