"""Any photo in, upright RGB out."""

import io
import os
import stat
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import ImageError, NeighbourcapError, import_extra
from ._mending import MOST_MENDED_BYTES, with_other_endings, without_notes
from ._pixels import MAX_UNSHRUNK_PIXELS, SHRINK_FACTOR, image_from_array, upright_rgb
from ._raw import read_raw
from ._size_limits import MAX_PIXELS, check_decoding_cost
from .raw_files import RAW_SUFFIXES, holds_raw

__all__ = ["IMAGE_SUFFIXES", "MAX_PIXELS", "ImageSource", "check_image", "read_image"]

ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Mapping[str, Any]

# Pillow opens more, but some of those readers start other programs, such as Ghostscript.
_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png", ".apng"),
    "WEBP": (".webp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "AVIF": (".avif",),
    "JPEG2000": (".jp2",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
}
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
IMAGE_SUFFIXES = frozenset({".heic", ".heif", ".hif"}.union(RAW_SUFFIXES, *_FORMATS.values()))

_FLAWS = (OSError, ValueError, SyntaxError, IndexError)  # what Pillow raises for a damaged file
_PILLOW_LIMIT_LOCK = threading.Lock()
_PILLOW_DEFAULT_LIMIT = 89_478_485
# This warning is always followed by our own refusal.
warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)


def read_image(source: ImageSource, least_side: int | None = None) -> Image.Image:
    """Decode a path, bytes, a PIL image, an array of pixels or a `datasets` image dict to upright RGB.

    Transparency is laid on white, an animation gives its first frame, a strip longer than 32:1 is squeezed
    to that, and an image of over 61 million pixels is shrunk. Raises `ImageError` for a source that can't be read.
    With `least_side`, a JPEG file is decoded at the smallest scale that keeps both sides at least that long.
    """
    with _opened(source, least_side, decodes=True) as image:
        return upright_rgb(_loaded(image))


def check_image(source: ImageSource) -> None:
    """Raise `ImageError` for what the header shows to be wrong. Damage further in is found by `read_image`."""
    with _opened(source):
        pass


@contextmanager
def _opened(source: Any, least_side: int | None = None, decodes: bool = False) -> Iterator[Image.Image]:
    name = _name(source)
    if isinstance(source, Mapping):
        source = source["bytes"] if source.get("bytes") is not None else source.get("path")
    try:
        if isinstance(source, Image.Image):
            yield _within_limit(source)
        elif isinstance(source, np.ndarray):
            yield _within_limit(image_from_array(source))
        else:
            with _stream(source) as stream:
                file_bytes = stream.seek(0, os.SEEK_END)
                if holds_raw(stream, Path(name).suffix) and file_bytes:
                    yield read_raw(stream, file_bytes)
                else:
                    yield (_decoded if decodes else _undecoded)(stream, file_bytes, least_side)
    except NeighbourcapError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(f"Couldn't read {name}: it has more than the limit of {MAX_PIXELS:,} pixels.") from error
    except Exception as error:  # Decoders raise nearly every built-in exception for damaged files.
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise ImageError(f"Couldn't read {name}: {cause.rstrip('.')}.") from error


def _loaded(image: Image.Image) -> Image.Image:
    with _our_pixel_limit() if image.width * image.height > _PILLOW_DEFAULT_LIMIT else nullcontext():
        image.load()
    return image


def _decoded(stream: BinaryIO, file_bytes: int, least_side: int | None) -> Image.Image:
    image = _undecoded(stream, file_bytes, least_side)
    try:
        return _loaded(image)
    except _FLAWS:
        versions, digests = with_other_endings(_without_notes(stream, file_bytes)), set()
        with suppress(*_FLAWS):
            for version in versions:
                image.close()
                image = _loaded(_undecoded(io.BytesIO(version), file_bytes, least_side))
                digests.add(hash(image.tobytes()) if len(versions) > 1 else 0)
            if len(digests) == 1:
                return image
        raise


def _without_notes(stream: BinaryIO, file_bytes: int) -> bytes:
    stream.seek(0)
    return without_notes(stream.read()) if file_bytes <= MOST_MENDED_BYTES else b""


def _undecoded(stream: BinaryIO, file_bytes: int, least_side: int | None) -> Image.Image:
    try:
        image = _identify(stream)
    except _FLAWS as error:
        try:
            image = _identify(io.BytesIO(_without_notes(stream, file_bytes)))
        except _FLAWS:
            raise error from None
    check_decoding_cost(_within_limit(image), file_bytes)
    if image.width * image.height > MAX_UNSHRUNK_PIXELS:  # JPEG can be shrunk while it is decoded
        image.draft(None, (image.width // SHRINK_FACTOR, image.height // SHRINK_FACTOR))
    elif least_side and image.format in ("JPEG", "MPO"):
        image.draft(None, (least_side, least_side))
    return image


def _name(source: Any) -> str:
    if isinstance(source, Mapping):
        source = source.get("path")
    if isinstance(source, str | os.PathLike):
        name = str(os.fspath(source))
        return name if len(name) <= 500 else f"{name[:400]}...{name[-100:]}"
    return str(getattr(source, "filename", None) or "the image")


def _stream(source: Any) -> BinaryIO:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"expected a path, bytes, a PIL image or an array of pixels, not {type(source).__name__}")
    if isinstance(source, str) and "://" in source and not Path(source).exists():
        raise ValueError("URLs aren't fetched. Download the file and give its path")
    # Opening a named pipe would wait for ever.
    if not stat.S_ISREG(Path(source).stat().st_mode):
        raise ValueError("it is a folder" if Path(source).is_dir() else "it isn't a regular file")
    return Path(source).open("rb")


def _identify(stream: BinaryIO) -> Image.Image:
    head = stream.read(12)
    if not head:
        raise ValueError("it is empty")
    if head.startswith(b"MM\0+"):  # Pillow would warn of corrupt data
        raise ValueError("Pillow can't read a big-endian BigTIFF. Save it as an ordinary TIFF")
    try:
        with _our_pixel_limit():
            return Image.open(stream, formats=list(_FORMATS))
    except UnidentifiedImageError:
        if head.startswith((b"II*\0", b"MM\0*", b"II+\0")):
            raise ValueError("it is a kind of TIFF that Pillow can't read, or isn't complete") from None
        if head[4:8] != b"ftyp" or head[8:12] not in _HEIF_BRANDS:
            raise ValueError(f"it is damaged, or isn't an image ({', '.join(_FORMATS)} or HEIC)") from None
    stream.seek(0)
    return import_extra("pillow_heif", package="pillow-heif", purpose="Reading HEIC photos").HeifImageFile(stream)


def _within_limit(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not image.width or not image.height:
        raise ValueError("it has no pixels")
    return image


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Pillow's own limit refuses a phone's 200-megapixel photo. It is a global, so it is only borrowed."""
    with _PILLOW_LIMIT_LOCK:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs
