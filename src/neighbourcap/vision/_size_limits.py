"""How large an image may be, so that captioning it keeps the whole process under 2 GB."""

from typing import Any

from PIL import ExifTags, Image

MAX_PIXELS = 300_000_000
MAX_SIDE = 1_000_000  # decoders need memory per row and per column too
_DECODING_BYTES = 820_000_000  # the libraries and the backbone take 1 GB
# Their decoders hold several copies of the whole picture.
_BYTES_PER_PIXEL = {"WEBP": 16, "AVIF": 16, "HEIF": 12, "PPM": 12}


def check_decoding_cost(image: Image.Image) -> None:
    """Raise `ValueError` from the header of a file that has been opened and not yet decoded."""
    if max(image.size) > MAX_SIDE:
        raise ValueError(f"one of its sides is longer than the limit of {MAX_SIDE:,} pixels")
    limit = int(_DECODING_BYTES / _bytes_per_pixel(image) / 1e6) * 10**6
    if image.width * image.height > limit:
        raise ValueError(
            f"it has more than the limit of {limit:,} pixels for this kind of {image.format} file. "
            "Scale it down, or save it as an ordinary JPEG"
        )


def _bytes_per_pixel(image: Any) -> float:
    if image.format in ("JPEG", "MPO"):  # decoded at a smaller scale, but a progressive one's coefficients are all kept
        samples = [across * down for _, across, down, _ in image.layer]
        return 2 * sum(samples) / max(samples) if image.info.get("progressive") else 1
    if image.format == "JPEG2000":
        return 4 + 6 * len(image.getbands())
    decoded = 1 if image.mode in ("1", "L", "P") else 4
    if image.format == "TIFF":  # Pillow turns it by a copy, and unpacks a compressed strip or tile in one piece
        tags, tag = image.tag_v2, ExifTags.Base
        rows = tags.get(tag.TileLength) or tags.get(tag.RowsPerStrip) or image.height
        is_turned, has_large_pieces = tags.get(tag.Orientation, 1) != 1, image.use_load_libtiff and rows > 512
        piece = 2 * decoded * min(1, rows / min(image.size)) if has_large_pieces else 0
        return decoded + decoded * is_turned + piece
    return _BYTES_PER_PIXEL.get(image.format, decoded)
