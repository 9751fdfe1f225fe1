"""Recognising a photo that was taught before, although its file has changed since."""

from collections.abc import Callable, Sequence

import numpy as np

from ..memory.editing import entries_named
from ..memory.memory import NeighbourMemory
from ..photos.cache.known_photos import KnownPhotos
from .new_entries import Photo, with_folder

# How far the regions of one picture differ, as a share of their length.
ROUNDING = 0.005
OTHER_PRECISION = 0.2  # a second shot can be as near, so only a namesake is taken for the same photo


def difference(regions: np.ndarray, others: np.ndarray) -> float:
    """Infinite for regions of different grids."""
    if regions.shape != others.shape:
        return np.inf
    regions, others = regions.astype(np.float32), others.astype(np.float32)
    return float(np.linalg.norm(regions - others) / (np.linalg.norm(regions) or 1))


def stored_digests(
    memory: NeighbourMemory, photos: Sequence[Photo], known: KnownPhotos, regions_of: Callable[[str], np.ndarray]
) -> list[str]:
    """For each photo, the digest that its file had when `memory` was taught it, or else the one that it has now.

    An entry whose file this machine never saw is compared by its regions, with the photo of the same name.
    """
    digests = [str(photo.identity.digest) for photo in photos]
    pictures = [known.picture_of(digest) or digest for digest in digests]
    versions = [digest for picture in set(pictures) for digest in known.digests_of(picture)]
    names = [(name := str(photo.identity.image_id), with_folder(name, photo.path)) for photo in photos]
    named = entries_named(memory, [name for pair in names for name in pair])
    taught = {
        known.picture_of(entry.digest): entry.digest for entry in entries_named(memory, versions, "digest").values()
    }

    def is_same(name: str, digest: str, picture: str) -> bool:
        if (entry := named.get(name)) is None or entry.digest in (None, digest):
            return bool(entry and entry.digest)
        if (theirs := known.picture_of(entry.digest)) is not None or picture == digest:  # the latter is no file
            return theirs == picture
        regions = memory.extractor.spec.fewer_regions(regions_of(digest), memory.num_regions)
        return difference(regions, entry.regions) < OTHER_PRECISION

    found = []
    for digest, picture, pair in zip(digests, pictures, names, strict=True):
        namesake = next((named[name].digest for name in pair if is_same(name, digest, picture)), None)
        found.append(str(namesake or taught.setdefault(picture, digest)))
    return found
