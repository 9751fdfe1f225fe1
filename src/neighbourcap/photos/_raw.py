"""A camera's RAW file as a picture, through LibRaw."""

import io
from typing import Any, BinaryIO

from PIL import Image

from ..errors import import_extra
from ._size_limits import check_decoding_cost

_SMALLEST_PREVIEW = 480  # its shorter side; many files hold only a thumbnail
_MOST_BYTES, _MOST_PIXELS = 500_000_000, 160_000_000
_TURN_FOR_FLIP = {
    1: Image.Transpose.FLIP_LEFT_RIGHT,
    2: Image.Transpose.FLIP_TOP_BOTTOM,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.TRANSPOSE,
    5: Image.Transpose.ROTATE_90,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
}


def read_raw(stream: BinaryIO, file_bytes: int) -> Image.Image:
    """Upright. The camera's own preview is quicker than developing the file, and is what the photographer saw."""
    rawpy = import_extra("rawpy", package="rawpy", purpose="Reading camera RAW files")
    if file_bytes > _MOST_BYTES:
        raise ValueError(f"it is larger than the limit of {_MOST_BYTES:,} bytes for a RAW file")
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(stream)
            sizes = raw.sizes
            if sizes.raw_width * sizes.raw_height > _MOST_PIXELS:
                raise ValueError(f"it has more than the limit of {_MOST_PIXELS:,} pixels for a RAW file")
            image = _preview(rawpy, raw) or Image.fromarray(
                raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
            )
    except rawpy.LibRawError as error:
        raise ValueError("it is damaged, or is from a camera that LibRaw doesn't know") from error
    return image.transpose(_TURN_FOR_FLIP[sizes.flip]) if sizes.flip in _TURN_FOR_FLIP else image


def _preview(rawpy: Any, raw: Any) -> Image.Image | None:
    try:
        preview = raw.extract_thumb()
        if preview.format != rawpy.ThumbFormat.JPEG:
            image = Image.fromarray(preview.data)
        else:
            image = Image.open(io.BytesIO(preview.data), formats=["JPEG"])
            check_decoding_cost(image, len(preview.data))
            image.draft("RGB", (2 * _SMALLEST_PREVIEW,) * 2)
            image = image.convert("RGB")
    # The sensor's data may be whole all the same. rawpy doesn't implement the H.265 previews of Canon's HDR mode.
    except (rawpy.LibRawError, OSError, NotImplementedError):
        return None
    image.info = {}  # only some previews repeat the file's orientation
    return image if min(image.size) >= _SMALLEST_PREVIEW else None
