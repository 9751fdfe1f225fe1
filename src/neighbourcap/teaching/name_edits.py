"""Listing, removing and storing the names in a memory."""

import logging
import os
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import SettingError, StorageError, unknown_choice
from ..memory.folder import MANIFEST, edit_lock, remove_unused, why_read_only
from ..memory.memory import NeighbourMemory
from ..memory.names.stored import SUFFIX, Name
from ..models.stored_files import open_memory

logger = logging.getLogger(__name__)
Memory = str | os.PathLike[str] | NeighbourMemory
EXPORTED_NAMES = "taught-names"  # the folder within an export
MOST_NAMES = 1000


def list_names(memory: Memory) -> list[dict[str, Any]]:
    """Each name with its kind and the file names of its photos, in the order in which they were first taught."""
    return [name.info() for name in open_memory(memory).names]


def remove_name(memory: Memory, name: str) -> dict[str, Any]:
    """Delete a name and all that the memory stores for it. Returns what `list_names` gave for it."""

    def remove(current: NeighbourMemory) -> tuple[Name, Sequence[Name]]:
        if (found := find_name(current.names, name)) is None:
            raise SettingError(f"{unknown_choice('name', name, [n.text for n in current.names])} Nothing was removed.")
        return found, [other for other in current.names if other is not found]

    return edit_names(folder_of(open_memory(memory)), remove).info()


def find_name(names: Sequence[Name], text: str) -> Name | None:
    """Case doesn't tell two names apart, and neither does the way that an accent was typed."""
    return next((name for name in names if _folded(name.text) == _folded(text)), None)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", str(text).strip().casefold())


def with_name(names: Sequence[Name], new: Name) -> list[Name]:
    old = find_name(names, new.text)
    if old is None and len(names) >= MOST_NAMES:
        raise SettingError(f"A memory holds {MOST_NAMES:,} names at most. Remove one, or use another memory.")
    return [new if name is old else name for name in names] + [new] * (old is None)


def folder_of(memory: NeighbourMemory) -> Path:
    if memory.folder is None:
        raise StorageError("This memory hasn't been saved, so its names can't be edited. Save it first.")
    return editable(memory.folder)


def editable(folder: Path) -> Path:
    if reason := why_read_only(folder):
        raise StorageError(f"The memory {folder} {reason}. Give --memory a folder of your own.")
    return folder


def edit_names(
    folder: Path,
    change: Callable[[NeighbourMemory], tuple[Name, Sequence[Name]]],
    start: NeighbourMemory | None = None,
) -> Name:
    """`change` gives the name that it concerns and all names after it. A folder without a memory gets `start`."""
    with edit_lock(folder):
        memory = start if start is not None and not (folder / MANIFEST).exists() else NeighbourMemory.load(folder)
        name, names = change(memory)
        replace(memory, names=names).write(folder)
        remove_unused(folder)
    return name


def exported_names(data: Any) -> list[Name]:
    """The names in `data`, if that is a folder which `export_memory` wrote."""
    files = Path(data, EXPORTED_NAMES).glob(f"segment-*{SUFFIX}") if isinstance(data, str | os.PathLike) else ()
    return sorted(map(Name.read, files), key=lambda name: name.text)


def with_exported(memory: NeighbourMemory, exported: Sequence[Name]) -> NeighbourMemory:
    """A name that the memory knows already stays as it is."""
    names, spec = memory.names, memory.extractor.spec
    for name in exported:
        if name.backbone_id != spec.backbone_id:
            logger.warning("%s was taught with another backbone, and is left out. Teach it again.", name.text)
        elif find_name(names, name.text) is None:
            names = with_name(names, name)
    return replace(memory, names=names)
