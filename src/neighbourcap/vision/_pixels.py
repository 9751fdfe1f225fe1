"""Pixels of any mode, depth and orientation, as a viewer would show them."""

import numpy as np
from PIL import ExifTags, Image

# Image processors scale the short edge up to some 256 pixels, and the long edge with it.
MAX_ASPECT_RATIO = 32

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
    """A new RGB image without metadata, so that a second pass changes nothing."""
    turn = _turn(image)
    image = _squeezed(_rgb(image))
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
        pixels = _eight_bit(pixels)
    return Image.fromarray(pixels)


def _turn(image: Image.Image) -> Image.Transpose | None:
    # ImageOps.exif_transpose also rewrites the other tags, and fails on the odd ones that cameras leave.
    try:
        return _TURN_FOR_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata is no reason to lose the photo.
        return None


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255, which leaves a white picture.
        deep = np.asarray(image)
        grey = _eight_bit(deep)
        if "transparency" in image.info:
            grey[deep == image.info["transparency"]] = 255
        return Image.fromarray(grey).convert("RGB")
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(layer, mask=layer)
    return white


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    """16-bit pixels have a known white. For others it is the first of 1, 255 and 65535 that holds their values."""
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        return (pixels >> 8).astype(np.uint8)
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    black, brightest = min(float(values.min()), 0), float(values.max())
    whites = (1, 255, 65535) if pixels.dtype.kind in "bf" else (255, 65535)
    white = next((white for white in whites if brightest <= white), brightest)
    return np.rint((values - black) * (255 / (white - black))).astype(np.uint8)


def _squeezed(image: Image.Image) -> Image.Image:
    longest = MAX_ASPECT_RATIO * min(image.size)
    if max(image.size) <= longest:
        return image
    return image.resize((min(image.width, longest), min(image.height, longest)), reducing_gap=3)
