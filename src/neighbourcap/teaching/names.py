"""Teaching a name from a few photos. No weight changes."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import regex

from ..captioning.pipeline import CaptionPipeline, as_pipeline
from ..errors import DataError, SettingError, StorageError
from ..memory.folder import MANIFEST, is_vacant
from ..memory.memory import NeighbourMemory
from ..memory.names.stored import Name, NamedPhoto
from ..models.stored_files import STARTER, open_memory
from .name_edits import Memory, edit_names, editable, find_name, folder_of, with_name
from .name_kinds import kind_in_common, kinds_of, other_words
from .name_photos import check_one_thing, earlier_digest, listed_photos, read_photos

logger = logging.getLogger(__name__)
_LONGEST_NAME, _MOST_PHOTOS = 100, 50
_VISIBLE, _UNPRINTABLE = regex.compile(r"[\p{L}\p{N}\p{S}\p{P}]"), regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]")


def add_name(
    memory: Memory, name: str, photos: Any = (), *, kind: str | None = None, not_photos: Any = (), model: Any = None
) -> dict[str, Any]:
    """Teach a name from one photo or a list of them, or add to a known name. Returns what `list_names` gives for it.

    `kind` is the word whose place it takes, and is otherwise found from the photos. `not_photos` show something else.
    `model` reads the photos, and may be a pipeline. By default it is the model in the folder `memory`, or else the
    starter. A folder that doesn't exist starts as a copy of that model's memory.
    """
    name, kind = _checked("name", name), None if kind is None else _checked("kind", kind)
    photos, not_photos = listed_photos(photos), listed_photos(not_photos)
    _check_count(name, max(len(photos), len(not_photos)))
    folder, stored = _place(memory)
    if not photos and find_name(() if stored is None else stored.names, name) is None:
        raise SettingError(f"{name} is a new name. Give at least one photo that shows it.")
    if model is None and not isinstance(memory, NeighbourMemory) and Path(memory, "config.json").is_file():
        model = memory
    pipe = as_pipeline(model)
    owner = pipe.reader.main
    start = next(each for each in (stored, owner.memory, _empty_memory(owner)) if each is not None)
    try:
        start.check_fits(owner.extractor.spec)
    except SettingError as error:
        raise SettingError(f"{error} Name such a model with --model.") from error
    shown, others = read_photos(pipe, photos), read_photos(pipe, not_photos, described=False)

    def teach(current: NeighbourMemory) -> tuple[Name, Sequence[Name]]:
        current.check_fits(owner.extractor.spec)
        known = find_name(current.names, name) or Name(name, owner.extractor.spec.backbone_id)
        taught = _with_kind(_with_photos(replace(known, text=name), shown, others), kind, pipe)
        return taught, with_name(current.names, taught)

    # Tried first, so that a refusal leaves no new folder behind.
    doubt = check_one_thing(replace(start, names=[teach(start)[0]]), shown, is_kind_given=kind is not None)
    taught = edit_names(folder, teach, start)
    if doubt:
        logger.warning("%s", doubt)
    if taught.kind is None:
        logger.warning("The model can't tell what %s is, so no caption will hold the name. Say it with --kind.", name)
    return taught.info()


def _checked(what: str, text: object) -> str:
    if not isinstance(text, str):
        raise SettingError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text := text.strip()) > _LONGEST_NAME:
        raise SettingError(f"The {what} has {len(text):,} characters. The limit is {_LONGEST_NAME}.")
    if _UNPRINTABLE.search(text):
        raise SettingError(f"The {what} {text!a} holds a line break, a control character or broken Unicode.")
    if not _VISIBLE.search(text):
        raise SettingError(f"The {what} is empty.")
    return text


def _check_count(name: str, count: int) -> None:
    if count > _MOST_PHOTOS:
        raise DataError(f"{name} would have {count:,} photos. The limit is {_MOST_PHOTOS}, and five are enough.")


def _place(memory: Memory) -> tuple[Path, NeighbourMemory | None]:
    """The folder to write to, and the memory that is there."""
    if not isinstance(memory, NeighbourMemory):
        folder = Path(memory)
        if os.fspath(memory) != STARTER and is_vacant(folder):
            return editable(folder), None
        if folder.exists() and not any((folder / file).is_file() for file in (MANIFEST, "config.json")):
            raise StorageError(f"{folder} is neither a memory nor an empty folder, and is left as it is.")
    folder = folder_of(open_memory(memory))
    return folder, NeighbourMemory.load(folder)


def _empty_memory(owner: Any) -> NeighbourMemory:
    config = owner.config
    return NeighbourMemory(owner.extractor, config.retrieval_metric, config.regions_per_neighbour, config.exact_search)


def _with_photos(name: Name, shown: list[NamedPhoto], others: list[NamedPhoto]) -> Name:
    """What is said of a photo now overrules what was said of it before."""
    seen = [*name.photos, *name.not_photos]
    for photo in (*shown, *others):
        seen.append(replace(photo, digest=earlier_digest(photo, seen)))
    given = seen[len(name.photos) + len(name.not_photos) :]
    new, new_others = ({photo.digest: photo for photo in part} for part in (given[: len(shown)], given[len(shown) :]))
    for digest in new.keys() & new_others.keys():
        raise DataError(f"{new[digest].file_name} is given both as {name.text} and as not {name.text}.")
    photos = {photo.digest: photo for photo in name.photos if photo.digest not in new_others} | new
    not_photos = {photo.digest: photo for photo in name.not_photos if photo.digest not in new} | new_others
    if not photos:
        raise DataError(f"That would leave {name.text} without a photo. To forget the name, remove it.")
    _check_count(name.text, max(len(photos), len(not_photos)))
    return replace(name, photos=tuple(photos.values()), not_photos=tuple(not_photos.values()))


def _with_kind(name: Name, kind: str | None, pipe: CaptionPipeline) -> Name:
    given = kind or (name.kind if name.kind_was_given else None)
    kind = given or next(iter(kinds_of(name.photos)), None) or kind_in_common(pipe, name.photos)
    return replace(name, kind=kind, kind_was_given=given is not None, also_called=other_words(kind, name.photos))
