"""An id for each image that no other image has."""

import logging
from collections.abc import Callable

from ...errors import DataError
from ...storage import digest_bytes
from .records import Entry
from .values import storable

logger = logging.getLogger(__name__)


def assign_ids(entries: list[Entry]) -> None:
    """Use the shortest kind of id that tells all images apart."""
    kinds: list[Callable[[Entry], str]] = [
        lambda entry: entry.image_id or entry.file_name,
        lambda entry: entry.file_name,
        lambda entry: entry.name,
        lambda entry: f"{entry.name}#{entry.digest or entry.image_id or digest_bytes(ascii(entry.path).encode())}",
    ]
    for kind in kinds:
        ids = [storable(kind(entry)) for entry in entries]
        if len(set(ids)) == len(ids):
            break
    else:
        raise DataError(f"{entries[0].source}: some rows share an image and its name but differ in their image id.")
    if kind is not kinds[0] and any(entry.image_id for entry in entries):
        logger.warning("Different images share an id, so file names serve as ids.")
    for entry, image_id in zip(entries, ids, strict=True):
        entry.image_id = image_id
