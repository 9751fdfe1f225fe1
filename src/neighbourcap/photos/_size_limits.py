"""How large an image may be, so that captioning it keeps the whole process under 2 GB."""

from typing import Any

from PIL import ExifTags, Image

MAX_PIXELS = 300_000_000
MAX_SIDE = 1_000_000  # decoders need memory per row and per column too
_DECODING_BYTES = 820_000_000  # the libraries and the backbone take about 1 GB


def check_decoding_cost(image: Image.Image, file_bytes: int) -> None:
    """Raise `ValueError` from the header of a file that has been opened and not yet decoded."""
    if max(image.size) > MAX_SIDE:
        raise ValueError(f"one of its sides is longer than the limit of {MAX_SIDE:,} pixels")
    pixels = image.width * image.height
    limit = int(_DECODING_BYTES / _bytes_per_pixel(image, file_bytes / pixels))
    if pixels > limit:
        raise ValueError(
            f"it has more than the limit of {limit:,} pixels for this kind of {image.format} file. "
            "Scale it down, or save it as an ordinary JPEG"
        )


def _bytes_per_pixel(image: Any, in_file: float) -> float:
    decoded = 1 if image.mode in ("1", "L", "P") else 4
    if image.format in ("JPEG", "MPO"):  # decoded at a smaller scale, but a progressive one's coefficients are all kept
        samples = [across * down for _, across, down, _ in image.layer]
        return 2 * sum(samples) / max(samples) if image.info.get("progressive") else 1
    if image.format == "TIFF":
        return _tiff_bytes_per_pixel(image, decoded)
    is_usual_heif = (image.mode, image.info.get("chroma"), image.info.get("bit_depth")) == ("RGB", 420, 8)
    # These decoders hold the file and several copies of the whole picture.
    copies = {"WEBP": 16, "AVIF": 16, "HEIF": 7.4 if is_usual_heif else 12, "JPEG2000": 4 + 6 * len(image.getbands())}
    if image.format in copies:
        return copies[image.format] + in_file
    return 3 * decoded if image.format == "PPM" else decoded


def _tiff_bytes_per_pixel(image: Any, decoded: int) -> float:
    """Pillow turns a TIFF by a copy. libtiff maps what is compressed, and unpacks each strip or tile in one piece."""
    tags, tag = image.tag_v2, ExifTags.Base
    cost: float = decoded if tags.get(tag.Orientation, 1) == 1 else 2 * decoded
    if image.use_load_libtiff:
        cost += sum(tags.get(tag.TileByteCounts) or tags.get(tag.StripByteCounts, ())) / (image.width * image.height)
        cost += 2 * decoded * min(1, (tags.get(tag.TileLength) or tags.get(tag.RowsPerStrip, MAX_SIDE)) / image.height)
    return cost
