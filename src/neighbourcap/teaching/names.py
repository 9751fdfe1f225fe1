"""Teaching a name from a few photos. No weight changes."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..captioning.reader import Reader
from ..errors import DataError, SettingError, StorageError
from ..memory.folder import MANIFEST, is_vacant
from ..memory.memory import NeighbourMemory
from ..memory.names.stored import MOST_PHOTOS, Name, NamedPhoto
from ..models.stored_files import STARTER, open_memory
from ..text.kinds import same_kind
from ..text.references import updated
from .name_edits import Memory, checked_text, edit_memory, editable, find_name, folder_of, with_name
from .name_kinds import described, with_kind
from .name_photos import check_one_thing, earlier_digest, listed_photos, read_photos
from .name_references import with_captions
from .tagged_photos import tagged_photos

logger = logging.getLogger(__name__)


def add_name(
    memory: Memory,
    name: str,
    photos: Any = (),
    *,
    kind: str | None = None,
    not_photos: Any = (),
    model: Any = None,
    tagged: Any = None,
) -> dict[str, Any]:
    """Teach a name from one photo or a list of them, or add to a known name. Returns what `list_names` gives for it.

    `kind` is the word whose place it takes, and is otherwise found from the photos. `not_photos` show something else.
    `model` reads the photos, and may be a pipeline or a `Reader`. By default it is the model in the folder `memory`,
    or else the starter. A folder that doesn't exist starts as a copy of that model's memory.
    `tagged` is a folder, or several, whose photos with the name as a keyword are learned from too.
    """
    name, kind = checked_text("name", name), None if kind is None else checked_text("kind", kind)
    photos, not_photos = listed_photos(photos), listed_photos(not_photos)
    _check_count(name, max(len(photos), len(not_photos)))
    folder, stored = _place(memory)
    if not (photos or tagged) and find_name(() if stored is None else stored.names, name) is None:
        raise SettingError(f"{name} is a new name. Give at least one photo that shows it.")
    if model is None and not isinstance(memory, NeighbourMemory) and Path(memory, "config.json").is_file():
        model = memory
    reader = model if isinstance(model, Reader) else Reader.load(model)
    owner = reader.main
    start = next(each for each in (stored, owner.memory, _empty_memory(owner)) if each is not None)
    try:
        start.check_fits(owner.extractor.spec)
    except SettingError as error:
        raise SettingError(f"{error} Name such a model with --model.") from error
    photos += tagged_photos(name, tagged, reader, kind) if tagged else []
    shown, others = described(read_photos(reader, photos), reader, model), read_photos(reader, not_photos)

    def taught_in(memory: NeighbourMemory) -> Name:
        known = find_name(memory.names, name) or Name(name, owner.extractor.spec.backbone_id)
        return with_kind(_with_photos(known, shown, others), kind, reader)

    # Tried first, so that a refusal leaves no new folder behind.
    taught = taught_in(start)
    doubt = check_one_thing(replace(start, names=[taught]), shown, is_kind_given=kind is not None)

    def teach(current: NeighbourMemory) -> NeighbourMemory:
        nonlocal taught
        current.check_fits(owner.extractor.spec)
        taught = taught_in(current)
        denied = {earlier_digest(photo, taught.not_photos) for photo in others} | {photo.digest for photo in others}
        if denied:
            current = with_captions(
                current, lambda entry, text: updated(text, taught, None) if entry.digest in denied else text, folder
            )
        return replace(current, names=list(_taken_from_others(with_name(current.names, taught), taught, shown)))

    edit_memory(folder, teach, start)
    if doubt:
        logger.warning("%s", doubt)
    if taught.kind is None:
        logger.warning("The model can't tell what %s is, so the name can only follow a caption. Give --kind.", name)
    return taught.info()


def changed_name(name: Name, reader: Reader, text: str | None = None, kind: str | None = None) -> Name:
    """With another `text` or `kind`. An empty kind is found from the photos again. Nothing is stored."""
    name = name if text is None else replace(name, text=checked_text("name", text))
    if kind is not None and not kind.strip():
        return with_kind(replace(name, kind_was_given=False), None, reader)
    return with_kind(name, None if kind is None else checked_text("kind", kind), reader)


def _taken_from_others(names: Sequence[Name], taught: Name, shown: Sequence[NamedPhoto]) -> Iterator[Name]:
    """A dog that is Max now is no longer Rex. A name keeps its last photo."""
    for name in names:
        if name is not taught and same_kind(name.kind, taught.kind):
            digests = {earlier_digest(photo, name.photos) for photo in shown}
            if 0 < len(kept := [photo for photo in name.photos if photo.digest not in digests]) < len(name.photos):
                logger.warning("What was taught as %s in these photos is now %s.", name.text, taught.text)
                name = replace(name, photos=tuple(kept))
        yield name


def _check_count(name: str, count: int) -> None:
    if count > MOST_PHOTOS:
        raise DataError(f"{name} would have {count:,} photos. The limit is {MOST_PHOTOS}, and five are enough.")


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
