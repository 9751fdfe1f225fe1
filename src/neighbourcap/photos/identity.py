"""A digest of the picture in a file, which its description, rating and other metadata don't change."""

import io
import re
from pathlib import Path

import xxhash
from PIL import ExifTags, Image, JpegImagePlugin

from ..storage import digest_json
from .images import read_image

_JPEG_END = re.compile(b"\xff\xd9")  # which finds it twice as fast as `bytes.find`
_CHUNK_BYTES = 2**20
_ROWS_AT_ONCE = 256


def picture_digest(file: Path) -> tuple[str, Image.Image | None]:
    """The digest, and the picture itself if it had to be decoded for that. Raises `ImageError` as `read_image` does.

    Stored caches and jobs hold these digests, so the way that they are computed must stay.
    """
    try:
        with file.open("rb") as stream:
            return _of_jpeg(stream), None
    except Exception:  # Another format, or damage, which `read_image` puts into words.
        image = read_image(file)
    digest = xxhash.xxh3_128(str(image.size).encode())
    for top in range(0, image.height, _ROWS_AT_ONCE):
        digest.update(image.crop((0, top, image.width, min(top + _ROWS_AT_ONCE, image.height))).tobytes())
    return digest.hexdigest(), image


def _of_jpeg(stream: io.BufferedIOBase) -> str:
    """Decoding would cost half as much as the backbone, so this digests the compressed pixels."""
    header = JpegImagePlugin.JpegImageFile(stream)  # type: ignore[arg-type]  # reads up to where those begin
    pixels, held = xxhash.xxh3_128(), b""
    # Phones and editors keep previews and notes after the picture's end.
    while not (end := _JPEG_END.search(chunk := held + stream.read(_CHUNK_BYTES))) and len(chunk) > len(held):
        pixels.update(memoryview(chunk)[:-1])
        held = chunk[-1:]
    pixels.update(memoryview(chunk)[: end.start() if end else -1])
    # An Adobe segment, which comes and goes with the metadata, changes the colours unless it names the usual ones.
    usual = 1 if header.mode == "RGB" else 0
    coding = [header.size, header.layer, header.quantization, header.info.get("adobe_transform", usual)]
    return digest_json([pixels.hexdigest(), end is not None, coding, _orientation(header)])


def _orientation(image: Image.Image) -> int:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # Such a photo is read as it lies.
        return 1
    return int(value) if value in range(2, 9) else 1
