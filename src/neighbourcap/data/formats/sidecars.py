"""A file of captions beside each image, such as `photo.txt` or `photo.jpg.xmp`."""

import logging
import os

from .values import fold

logger = logging.getLogger(__name__)

# Best first: kohya keeps tags in the .txt beside a .caption, and photo tools leave an .xmp beside anything.
SIDECAR_SUFFIXES = (".caption", ".txt", ".xmp")


def files_beside(images: list[str], files: list[str], suffix: str) -> dict[str, str]:
    """For each image that has one, the file of its name or stem that ends in `suffix`."""
    by_stem = {fold(path[: -len(suffix)]): path for path in files if path.lower().endswith(suffix)}
    found = ((image, by_stem.get(fold(image)) or by_stem.get(fold(image.rpartition(".")[0]))) for image in images)
    return {image: path for image, path in found if path} if by_stem else {}


def choose_sidecars(kinds: dict[str, dict[str, str]]) -> dict[str, str]:
    """One kind serves a whole folder, so that tags don't stand in for a caption that is missing."""
    best: dict[str, str] = {}
    chosen: dict[str, str] = {}
    for suffix, beside in kinds.items():
        own = [image for image in beside if best.setdefault(image.rpartition(os.sep)[0], suffix) == suffix]
        chosen |= {image: beside[image] for image in own}
        if count := len(beside) - len(own):
            logger.warning("Passed over %d %s files for the %s files.", count, suffix, next(iter(best.values())))
    return chosen
