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
from neighbourcap.photos import _pixels, _size_limits, images
from neighbourcap.photos.images import IMAGE_SUFFIXES, MAX_PIXELS, check_image, read_image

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


def png_claiming(width, height, mode="L"):
    content = saved(Image.new(mode, (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def jpeg_claiming(width, height, **options):
    content = saved(halves(), "JPEG", **options)
    return content.replace(struct.pack(">BHH", 8, 32, 64), struct.pack(">BHH", 8, height, width))


def grey_tiff(bits, width, data):
    """One row, at a depth that Pillow doesn't write."""
    tags = {256: width, 257: 1, 258: bits, 259: 1, 262: 1, 273: 8, 277: 1, 278: 1, 279: len(data)}
    table = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + table + bytes(4)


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
    check_image(png_claiming(16320, 12240, "RGBA"))
    check_image(jpeg_claiming(16384, 12288, subsampling=0))
    check_image(jpeg_claiming(16384, 12288, progressive=True))
    assert before == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (png_claiming(20_000, 15_000, "RGBA"), "205,000,000"),
        (jpeg_claiming(16384, 12288, progressive=True, subsampling=0), "136,666,666"),
        (png_claiming(1, 200_000_000), "1,000,000"),
    ],
    ids=["RGBA", "progressive", "thread"],
)
def test_what_would_take_too_much_memory_is_refused_from_the_header(content, limit):
    with pytest.raises(ImageError, match=f"limit of {limit} pixels"):
        check_image(content)


def test_a_tiff_that_is_turned_or_in_one_strip_or_hardly_compressed_has_a_lower_limit(monkeypatch):
    monkeypatch.setattr(_size_limits, "_DECODING_BYTES", 5_000_000)
    image = Image.new("RGB", (1000, 1000))
    check_image(saved(image, "TIFF", compression="packbits"))
    with pytest.raises(ImageError, match="this kind of TIFF"):
        check_image(saved(Image.new("RGB", image.size, (1, 2, 3)), "TIFF", compression="packbits"))
    for options in ({"tiffinfo": {0x0112: 6}}, {"compression": "packbits", "strip_size": 2**30}):
        with pytest.raises(ImageError, match="this kind of TIFF"):
            check_image(saved(image, "TIFF", **options))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "CMYK", "I;16", "I", "F"])
def test_tiles_change_no_pixel_and_a_huge_image_is_shrunk_by_them(mode, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (43, 61, 4), dtype=np.uint8)
    if mode in ("I;16", "I", "F"):  # only the last tile shows where white is
        image = Image.fromarray(noise[..., 0]).convert(mode)
        image.putpixel((60, 42), 60_000)
    else:
        image = Image.fromarray(noise).convert(mode)
    in_one_piece = read_image(image)
    monkeypatch.setattr(_pixels, "_TILE", 16)
    np.testing.assert_array_equal(read_image(image), in_one_piece)
    monkeypatch.setattr(_pixels, "MAX_UNSHRUNK_PIXELS", 43 * 61 - 1)
    np.testing.assert_array_equal(read_image(image), in_one_piece.reduce(8))


def test_a_huge_jpeg_is_decoded_small_and_turned(monkeypatch):
    monkeypatch.setattr(images, "MAX_UNSHRUNK_PIXELS", 10_000)
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = halves().resize((512, 256)).transpose(Image.Transpose.ROTATE_90)
    assert_is_halves(read_image(saved(sideways, "JPEG", exif=exif)))


def test_a_12_bit_tiff_reaches_white():
    ramp = read_image(grey_tiff(12, 4, bytes.fromhex("000 555 aaa fff".replace(" ", ""))))
    assert np.asarray(ramp)[0, :, 0].tolist() == [0, 85, 170, 255]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("content", "kind"),
    [(grey_tiff(10, 8, bytes(10)), "kind of TIFF"), (struct.pack(">2s3H3Q", b"MM", 43, 8, 0, 16, 0, 0), "BigTIFF")],
    ids=["10 bits", "big-endian BigTIFF"],
)
def test_a_tiff_that_pillow_cannot_read_is_not_called_damaged(content, kind):
    with pytest.raises(ImageError, match=kind) as refusal:
        read_image(content)
    assert "damaged" not in str(refusal.value)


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
