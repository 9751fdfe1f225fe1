"""A memory's folder: its manifest, the files that this names, and who may change them."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import StorageError
from ..storage import check_format, read_json, remove_partials
from .approximate import index_files
from .segment import segment_files

logger = logging.getLogger(__name__)
MANIFEST = "manifest.json"
LOCK = ".edit.lock"
_PACKAGE = Path(__file__).resolve().parents[1]


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise StorageError(f"{folder} isn't a memory: it has no {MANIFEST}.")
    manifest = read_json(folder / MANIFEST)
    check_format("memory", manifest.get("format_version"), folder)
    if not isinstance(manifest.get("segments"), list):
        raise StorageError(f"{folder / MANIFEST} is damaged: it lists no segments.")
    return manifest


def memory_files(folder: Path) -> list[str]:
    """The files that the manifest in `folder` refers to."""
    manifest = read_manifest(folder)
    files = [file for name in manifest["segments"] for file in segment_files(name)]
    return files + (index_files(manifest["quantiser"], manifest["segments"]) if manifest.get("quantiser") else [])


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
    return "is read-only" if folder.exists() and not os.access(folder, os.W_OK) else None


@contextmanager
def edit_lock(folder: Path) -> Iterator[None]:
    """Waits for other writers, and clears away what a killed one left."""
    if reason := why_read_only(folder):
        raise StorageError(f"The memory {folder} {reason}. Edit a copy: name a folder for it with --output_dir.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        remove_partials(folder)
        yield
