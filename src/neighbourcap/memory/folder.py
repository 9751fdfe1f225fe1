"""A memory's folder: its manifest, the files that this names, and who may change them."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import StorageError
from ..storage import PARTIAL_PREFIX, check_format, hold_lock, read_json, remove_partials
from .approximate import index_files
from .names.stored import name_file
from .segment import segment_files

logger = logging.getLogger(__name__)
MANIFEST = "manifest.json"
LOCK = ".edit.lock"
REVIEWS = "reviews.sqlite3"  # the review page's list, which may be there before the memory
_ADDED_LATER: dict[str, Any] = {
    "segments_without_photos": [],
    "names": [],
    "taught_segments": [],
    "notes_teaching": False,
}
_PACKAGE = Path(__file__).resolve().parents[1]


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise StorageError(f"Couldn't open the memory {folder}: it has no {MANIFEST}, which lists a memory's files.")
    manifest = _ADDED_LATER | read_json(folder / MANIFEST)
    check_format("memory", manifest.get("format_version"), folder)
    if not isinstance(manifest.get("segments"), list):
        raise StorageError(f"{folder / MANIFEST} is damaged: it lists no segments.")
    if not isinstance(manifest["names"], list):
        raise StorageError(f"{folder / MANIFEST} is damaged: its names aren't a list.")
    return manifest


def memory_files(folder: Path) -> list[str]:
    """The files that the manifest in `folder` refers to."""
    manifest = read_manifest(folder)
    files = [file for name in manifest["segments"] for file in segment_files(name)]
    files += map(name_file, manifest["names"])
    return files + (index_files(manifest["quantiser"], manifest["segments"]) if manifest.get("quantiser") else [])


def is_vacant(folder: Path) -> bool:
    """Whether a new memory may go there."""
    ours = (LOCK, PARTIAL_PREFIX, "segment-", REVIEWS)  # the first three are what a killed or refused edit leaves
    return not folder.exists() or (folder.is_dir() and all(path.name.startswith(ours) for path in folder.iterdir()))


def remove_unused(folder: Path) -> None:
    for path in set(folder.glob("segment-*")) - {folder / file for file in memory_files(folder)}:
        try:
            path.unlink(missing_ok=True)
        except PermissionError:  # Windows keeps a file that a reader has mapped
            logger.warning("%s is still in use. The next edit deletes it.", path)


def why_read_only(folder: Path) -> str | None:
    folder = folder.resolve()
    if folder.is_relative_to(_PACKAGE):
        return "is part of the installed package"
    if any(place.name == "snapshots" and place.parent.name.startswith("models--") for place in folder.parents):
        return "is in the Hub's cache"
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    if os.access(existing, os.W_OK):
        return None
    return "is read-only" if existing == folder else f"would be in {existing}, which is read-only"


def check_writable(folder: Path) -> None:
    if reason := why_read_only(folder):
        raise StorageError(f"The memory {folder} {reason}. Name another folder to write to with --output_dir.")


@contextmanager
def edit_lock(folder: Path) -> Iterator[None]:
    """Waits for other writers, and clears away what a killed one left."""
    check_writable(folder)
    with hold_lock(folder, LOCK):
        remove_partials(folder)
        yield
