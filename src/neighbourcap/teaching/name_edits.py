"""Listing, removing and storing the names in a memory."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import regex

from ..errors import SettingError, StorageError, unknown_choice
from ..memory.folder import MANIFEST, edit_lock, remove_unused, why_read_only
from ..memory.memory import NeighbourMemory
from ..memory.names.stored import SUFFIX, Name
from ..models.stored_files import open_memory
from ..text.references import folded, updated
from .name_references import with_captions

logger = logging.getLogger(__name__)
Memory = str | os.PathLike[str] | NeighbourMemory
EXPORTED_NAMES = "taught-names"  # the folder within an export
MOST_NAMES, _LONGEST_NAME = 1000, 100
_VISIBLE, _UNPRINTABLE = regex.compile(r"[\p{L}\p{N}\p{S}\p{P}]"), regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]")


def list_names(memory: Memory) -> list[dict[str, Any]]:
    """Each name with its kind and the file names of its photos, in the order in which they were first taught."""
    return [name.info() for name in open_memory(memory).names]


def remove_name(memory: Memory, name: str) -> dict[str, Any]:
    """Delete a name and all that the memory stores for it. Returns what `list_names` gave for it.

    In the memory's captions, its kind takes its place.
    """
    found = known_name(stored := open_memory(memory), name, "removed")
    folder = folder_of(stored)
    del stored  # Windows can't delete the files that it has mapped
    swap_name(folder, found, None)
    return found.info()


def rename_name(memory: Memory, name: str, new_name: str) -> dict[str, Any]:
    """Change a name or its spelling, in the memory's captions too. Returns what `list_names` gives for it."""
    found = known_name(stored := open_memory(memory), name, "changed")
    folder, new = folder_of(stored), replace(found, text=checked_text("name", new_name))
    del stored
    swap_name(folder, found, new)
    return new.info()


def known_name(memory: NeighbourMemory, text: str, done: str) -> Name:
    if (found := find_name(memory.names, text)) is None:
        raise SettingError(f"{unknown_choice('name', text, [n.text for n in memory.names])} Nothing was {done}.")
    return found


def swap_name(folder: Path, old: Name | None, new: Name | None, start: NeighbourMemory | None = None) -> None:
    """Put `new` in the place of `old`, where None is no name. The memory's captions follow."""

    def swap(memory: NeighbourMemory) -> NeighbourMemory:
        stored = old and find_name(memory.names, old.text)
        if old and new and find_name(memory.names, new.text) not in (None, stored):
            raise SettingError(f"{new.text} is a taught name already. Nothing was changed.")
        names = [each for each in (new if name is stored else name for name in memory.names) if each]
        if stored:
            before, memory = memory, with_captions(memory, lambda _, text: updated(text, stored, new), folder)
            if new is None and memory is not before:
                logger.warning("The memory's captions now say “%s” for %s.", stored.kind or "thing", stored.text)
        return replace(memory, names=with_name(names, new) if new else names)

    edit_memory(folder, swap, start)


def checked_text(what: str, text: object) -> str:
    if not isinstance(text, str):
        raise SettingError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text := text.strip()) > _LONGEST_NAME:
        raise SettingError(f"The {what} has {len(text):,} characters. The limit is {_LONGEST_NAME}.")
    if _UNPRINTABLE.search(text):
        raise SettingError(f"The {what} {text!a} holds a line break, a control character or broken Unicode.")
    if not _VISIBLE.search(text):
        raise SettingError(f"The {what} is empty.")
    return text


def find_name(names: Sequence[Name], text: str) -> Name | None:
    return next((name for name in names if folded(name.text) == folded(str(text))), None)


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


def edit_memory(
    folder: Path, change: Callable[[NeighbourMemory], NeighbourMemory], start: NeighbourMemory | None = None
) -> None:
    """A folder without a memory gets `start`."""
    with edit_lock(folder):
        is_new = start is not None and not (folder / MANIFEST).exists()
        change(start if start is not None and is_new else NeighbourMemory.load(folder)).write(folder)
        remove_unused(folder)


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
