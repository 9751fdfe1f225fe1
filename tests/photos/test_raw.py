import io
import sys

import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image

from neighbourcap.errors import ImageError, MissingExtraError
from neighbourcap.photos.images import read_image
from neighbourcap.photos.raw_files import is_raw

_IDENTITY = [part for value in np.eye(3, dtype=int).flat for part in (int(value), 1)]


def write_dng(path, orientation=1, preview=(64, 48)):
    """The sensor saw red on the left and blue on the right. The preview is green on the left, to tell them apart."""
    sensor = np.zeros((240, 320), np.uint16)
    sensor[0::2, 0:160:2] = sensor[1::2, 161::2] = 3000
    picture = Image.new("RGB", preview, "blue")
    picture.paste((0, 255, 0), (0, 0, preview[0] // 2, preview[1]))
    picture.save(jpeg := io.BytesIO(), "JPEG")
    about = [(271, "s", 0, "Toy"), (272, "s", 0, "Camera"), (274, "H", 1, orientation), (50706, "B", 4, (1, 4, 0, 0))]
    about += [(50721, "2i", 9, _IDENTITY), (50728, "2I", 3, [1] * 6)]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
    with tifffile.TiffWriter(path) as file:
        shape = {"shape": (*preview[::-1], 3), "dtype": np.uint8, "rowsperstrip": preview[1], "metadata": None}
        kind = {"compression": "zlib", "photometric": "rgb", "subfiletype": 1, "subifds": 1}
        file.write(iter([jpeg.getvalue()]), extratags=about, **shape, **kind)
        file.write(sensor, photometric="cfa", extratags=mosaic, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:  # it writes a JPEG only with another package
        file.pages[0].tags["Compression"].overwrite(7)
        file.pages[0].tags["PhotometricInterpretation"].overwrite(6)
    return path


def strongest(image, across, down):
    return "RGB"[np.argmax(image.getpixel((int(across * image.width), int(down * image.height))))]


@pytest.mark.parametrize(("preview", "size", "colour"), [((64, 48), (160, 120), "R"), ((800, 600), (800, 600), "G")])
@pytest.mark.parametrize(("orientation", "left"), [(1, (0.2, 0.5)), (3, (0.8, 0.5)), (6, (0.5, 0.2)), (8, (0.5, 0.8))])
def test_a_large_preview_or_else_the_sensor_is_read_upright(tmp_path, preview, size, colour, orientation, left):
    image = read_image(write_dng(tmp_path / "photo.DNG", orientation, preview))
    assert image.size == (size[::-1] if orientation > 4 else size)
    assert strongest(image, *left) == colour
    assert strongest(image, 1 - left[0], 1 - left[1]) == "B"


@pytest.mark.parametrize(("content", "cause"), [(b"", "it is empty"), (b"text" * 99, "damaged, or is from a camera")])
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "photo.nef").write_bytes(content)
    with pytest.raises(ImageError, match=f"photo.nef: .*{cause}"):
        read_image(tmp_path / "photo.nef")


def test_a_cut_off_file_is_refused(tmp_path):
    file = write_dng(tmp_path / "photo.dng")
    file.write_bytes(file.read_bytes()[:60_000])
    with pytest.raises(ImageError, match="damaged"):
        read_image(file)


def test_without_the_extra_the_error_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(MissingExtraError, match="pip install rawpy"):
        read_image(write_dng(tmp_path / "photo.dng"))


@pytest.mark.parametrize("name", ["photo.jpg", "photo.tif", "photo"])
def test_a_raw_file_under_another_name_is_read_from_its_sensor(tmp_path, name):
    file = write_dng(tmp_path / "photo.dng").rename(tmp_path / name)
    assert is_raw(file)
    assert read_image(file).size == read_image(file.read_bytes()).size == (160, 120)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_an_ordinary_picture_under_a_raw_name_is_read(tmp_path, kind):
    Image.new("RGB", (40, 30), "red").save(file := tmp_path / "photo.dng", kind)
    assert not is_raw(file)
    assert strongest(read_image(file), 0.5, 0.5) == "R"


@pytest.mark.parametrize("byteorder", "<>")
def test_a_mosaic_behind_a_thumbnail_is_raw_and_a_cameras_plain_tiff_is_not(tmp_path, byteorder):
    make = [(271, "s", 0, "Toy")]
    with tifffile.TiffWriter(tmp_path / "sensor.tif", byteorder=byteorder) as file:
        file.write(np.zeros((6, 8, 3), np.uint8), extratags=make, subifds=2)
        file.write(np.zeros((12, 16, 3), np.uint8))
        file.write(np.zeros((24, 32), np.uint16), photometric="cfa")
    tifffile.imwrite(tmp_path / "plain.tif", np.zeros((6, 8, 3), np.uint8), extratags=make, byteorder=byteorder)
    assert is_raw(tmp_path / "sensor.tif")
    assert not is_raw(tmp_path / "plain.tif")
    assert is_raw((tmp_path / "plain.tif").rename(tmp_path / "doubtful.kdc"))


@pytest.mark.parametrize(
    "start", [b"FUJIFILMCCD-RAW ", b"\0\0\0\x18ftypcrx ", b"IIRO\x08", b"IIU\0\x18", b"II*\0\x10\0\0\0CR\x02\0"]
)
def test_the_makers_own_containers_are_known_by_their_start(tmp_path, start):
    (tmp_path / "photo.jpg").write_bytes(start + bytes(64))
    assert is_raw(tmp_path / "photo.jpg")


def test_a_preview_that_rawpy_cannot_give_leaves_the_sensor(tmp_path, monkeypatch):
    class WithH265Preview(rawpy.RawPy):
        def extract_thumb(self):
            raise NotImplementedError("thumb type: 9")

    monkeypatch.setattr(rawpy, "RawPy", WithH265Preview)
    assert read_image(write_dng(tmp_path / "photo.dng", preview=(800, 600))).size == (160, 120)
