"""What of a model's memory and settings goes into a saved copy, or an upload."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from ..errors import SettingError
from ..memory.memory import NeighbourMemory
from ..memory.sharing import without_file_names, without_taught
from ..storage import read_json, write_json

logger = logging.getLogger(__name__)
_SETTINGS_FILES = ("config.json", "manifest.json", "tokenizer_config.json", "training_args.json")
_PATH_SETTINGS = ("output_dir", "cache_dir", "model_name_or_path", "resume_from_checkpoint", "name_or_path")


@dataclass(frozen=True)
class Sharing:
    """These are options of `save_pretrained` and `push_to_hub`."""

    without_memory: bool = False
    with_taught: bool = True
    with_file_names: bool = False

    def save(self, memory: NeighbourMemory, folder: Path, came_with: str | None = None) -> NeighbourMemory:
        """Returns what was saved. `came_with` is the fingerprint of the memory that the model was loaded with."""
        if memory.folder != folder.resolve():  # in its own folder it stays as it is
            if not _is_accounted_for(memory, came_with):
                memory = replace(memory, taught=frozenset(segment.name for segment in memory.segments))
            memory = memory if self.with_taught else _only_trained(memory, folder)
            memory = memory if self.with_file_names else without_file_names(memory, folder)
        memory.save(folder)
        return memory


def _is_accounted_for(memory: NeighbourMemory, came_with: str | None) -> bool:
    """Earlier releases didn't note what was taught, so their memories must be as their run or their model had them."""
    if memory.notes_teaching:
        return True
    state = memory.folder.parent / "trainer_state.json" if memory.folder else None
    expected = read_json(state).get("memory_fingerprint") if state and state.is_file() else None
    return (expected or came_with) in (memory.fingerprint, memory.trained.fingerprint)


def _only_trained(memory: NeighbourMemory, folder: Path) -> NeighbourMemory:
    trained = without_taught(memory, folder)
    if len(memory) and not len(trained):
        raise SettingError(
            "This memory isn't the one that the model was trained with, so any of it may be your own photos. "
            "Upload it with --with_taught, or leave it out with --without_memory."
        )
    if len(trained) < len(memory) or memory.names:
        counts = (len(memory) - len(trained), len(memory.names))
        logger.warning("What you taught stays here (entries: %d, names: %d). --with_taught uploads it too.", *counts)
    return trained


def remove_local_paths(folder: Path) -> None:
    """In the settings files of an upload, a path keeps only its last part. Nobody else could follow it anyway."""
    keys = {*_PATH_SETTINGS, "_name_or_path"}
    if any(folder.rglob("backbone/config.json")):  # or else the path is the only way to the backbone
        keys.add("backbone")

    def is_path(value: Any) -> bool:
        return isinstance(value, str) and (
            PurePath(value).is_absolute() or value.count("/") > 1 or Path(value).exists()
        )

    def cleaned(settings: dict[str, Any]) -> dict[str, Any]:
        inner = {key: cleaned(value) for key, value in settings.items() if isinstance(value, dict)}
        return settings | inner | {key: PurePath(settings[key]).name for key in keys if is_path(settings.get(key))}

    for file in (file for name in _SETTINGS_FILES for file in folder.rglob(name)):
        if (new := cleaned(old := read_json(file))) != old:
            write_json(file, new)
