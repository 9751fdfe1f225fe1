"""Pixels of any mode, depth and orientation, as a viewer would show them."""

from collections.abc import Callable, Iterable

import numpy as np
from PIL import ExifTags, Image

# Image processors scale the short edge up to some 256 pixels, and the long edge with it.
MAX_ASPECT_RATIO = 32
# An image processor makes several copies. Photos up to this size reach it untouched, and larger ones shrunk.
MAX_UNSHRUNK_PIXELS = 61_000_000
SHRINK_FACTOR = 8
_TILE = 128 * SHRINK_FACTOR

_TURN_FOR_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright_rgb(image: Image.Image) -> Image.Image:
    """An RGB image without metadata, so that a second pass changes nothing. `image` is left as it is."""
    turn, factor = _turn(image), SHRINK_FACTOR if image.width * image.height > MAX_UNSHRUNK_PIXELS else 1
    if factor > 1 or image.mode != "RGB" or image.has_transparency_data:
        image = _rgb_by_tiles(image, factor)
    elif image.info or type(image) is not Image.Image:
        image = image.copy()
    image = _squeezed(image)
    if turn is not None:
        image = image.transpose(turn)
    image.info = {}
    return image


def image_from_array(pixels: np.ndarray) -> Image.Image:
    """`pixels` is (height, width), (height, width, channels) or (channels, height, width)."""
    if pixels.ndim == 3 and pixels.shape[2] > 4 >= pixels.shape[0]:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.ndim not in (2, 3) or not pixels.size or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise ValueError(f"pixels have the shape (height, width) or (height, width, 1 to 4), not {pixels.shape}")
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"pixels are numbers, not {pixels.dtype}")
    if pixels.dtype != np.uint8:
        if not 0 <= pixels.min() <= pixels.max() <= 65535:
            raise ValueError(f"its values run from {pixels.min()} to {pixels.max()}, not from 0 to 1, 255 or 65535")
        pixels = _to_eight_bits(pixels.dtype, [pixels])(pixels)
    return Image.fromarray(pixels)


def _turn(image: Image.Image) -> Image.Transpose | None:
    # ImageOps.exif_transpose also rewrites the other tags, and fails on the odd ones that cameras leave.
    try:
        return _TURN_FOR_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata is no reason to lose the photo.
        return None


def _rgb_by_tiles(image: Image.Image, factor: int) -> Image.Image:
    """Each step of a conversion is a copy, which is small for a tile."""
    boxes = [
        (left, top, min(left + _TILE, image.width), min(top + _TILE, image.height))
        for top in range(0, image.height, _TILE)
        for left in range(0, image.width, _TILE)
    ]
    to_grey = None
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255
        is_12_bit = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,)
        tiles = (np.asarray(image.crop(box)) for box in boxes)
        to_grey = _to_eight_bits(np.asarray(image.crop((0, 0, 1, 1))).dtype, tiles, 12 if is_12_bit else 16)
    whole = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    for box in boxes:
        whole.paste(_rgb(image.crop(box), to_grey).reduce(factor), (box[0] // factor, box[1] // factor))
    return whole


def _rgb(image: Image.Image, to_grey: Callable[[np.ndarray], np.ndarray] | None) -> Image.Image:
    if to_grey:
        deep = np.asarray(image)
        grey = to_grey(deep)
        if "transparency" in image.info:
            grey[deep == image.info["transparency"]] = 255
        return Image.fromarray(grey).convert("RGB")
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(layer, mask=layer)
    return white


def _to_eight_bits(dtype: np.dtype, tiles: Iterable[np.ndarray], bits: int = 16) -> Callable[[np.ndarray], np.ndarray]:
    """Pixels of `bits` have a known white. For others it is the first of 1, 255 and 65535 that holds all `tiles`."""
    if dtype.kind == "u" and dtype.itemsize == 2:
        return lambda pixels: (pixels >> (bits - 8)).astype(np.uint8)
    extremes = [float(extreme) for tile in map(_finite, tiles) for extreme in (tile.min(), tile.max())]
    black, brightest = min(0, *extremes), max(extremes)
    whites = (1, 255, 65535) if dtype.kind in "bf" else (255, 65535)
    white = next((white for white in whites if brightest <= white), brightest)
    return lambda pixels: np.rint((_finite(pixels) - black) * (255 / (white - black))).astype(np.uint8)


def _finite(pixels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)


def _squeezed(image: Image.Image) -> Image.Image:
    longest = MAX_ASPECT_RATIO * min(image.size)
    if max(image.size) <= longest:
        return image
    return image.resize((min(image.width, longest), min(image.height, longest)), reducing_gap=3)
