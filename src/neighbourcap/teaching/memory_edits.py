"""Building and editing a memory from captioned photos, and from captions alone. No weight changes."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import datasets

from ..captioning.reader import Reader
from ..data.extraction import Extraction, identities_of
from ..data.loading import load_uncarved
from ..data.tagged_people import NameFilter
from ..data.text.bridge import MOST_PHOTOS, Bridge
from ..data.text.entries import text_tower_for, with_text
from ..data.text.reading import Groups, read_text
from ..errors import DataError, SettingError, StorageError, unknown_choice
from ..memory.editing import as_taught, compacted, entries_named, without
from ..memory.folder import MANIFEST, check_writable, edit_lock, is_vacant, remove_unused
from ..memory.memory import NeighbourMemory
from ..models.configuration_base import CaptionConfig
from ..models.stored_files import open_memory
from ..photos.cache.feature_cache import CacheDir
from ..photos.extractor import RegionExtractor
from .name_edits import exported_names, with_exported
from .name_references import with_examples
from .new_entries import Photo, changed_entries, checked_captions
from .same_photo import stored_digests

logger = logging.getLogger(__name__)
Folder = str | os.PathLike[str]
Change = Callable[[NeighbourMemory], NeighbourMemory]


def build_memory(
    data: Any,
    output_dir: Folder,
    model: Any = None,
    *,
    text: Any = None,
    metric: str | None = None,
    split: str = "train",
    cache_dir: CacheDir = None,
    **data_options: Any,
) -> NeighbourMemory:
    """A new memory in `output_dir` that fits `model`, or without one any model of the default recipe.

    `data` is anything that `load_captions` reads or returns, or a mapping from photos' paths to their captions.
    Only its training split enters, unless `split` names another or is "all". Data without splits enters whole.
    `text` adds captions without photos: a file, or a list of captions or of lists of captions.
    """
    folder, dataset = _new_folder(output_dir), _dataset(data, split, data_options)
    groups = _text(text, data_options)
    edit = _Edit(with_exported(_empty_memory(model, metric), exported_names(data)), folder)
    return edit.apply(edit.adding(dataset, groups, False, cache_dir, data_options.get("strict", False)))


def add_to_memory(
    memory: Folder | NeighbourMemory,
    data: Any = None,
    *,
    text: Any = None,
    replace: bool = False,
    output_dir: Folder | None = None,
    split: str = "train",
    cache_dir: CacheDir = None,
    **data_options: Any,
) -> NeighbourMemory:
    """Add `data`, `text` or both (see `build_memory`) to a memory, or to a copy in `output_dir`. Returns the result.

    A photo that is there already gains the new captions. With `replace` an entry gives way to the new one with its
    id. Without it, another photo under a known id enters under a longer one, such as `holiday/02.jpg`.
    """
    if data is None and text is None:
        raise SettingError("Name the photos to add, or captions without photos with --text.")
    edit = _Edit(open_memory(memory), output_dir)
    dataset = None if data is None else _dataset(data, split, data_options)
    add = edit.adding(dataset, _text(text, data_options), replace, cache_dir, data_options.get("strict", False))
    names = exported_names(data)
    return edit.apply(lambda current: with_exported(compacted(add(current), edit.folder), names))


def remove_from_memory(
    memory: Folder | NeighbourMemory, image_ids: str | Sequence[str], *, output_dir: Folder | None = None
) -> NeighbourMemory:
    """Delete entries from a memory's files, or from a copy in `output_dir`. An unknown id refuses the whole edit."""
    image_ids = [image_ids] if isinstance(image_ids, str) else list(map(str, image_ids))
    edit = _Edit(open_memory(memory), output_dir)

    def remove(current: NeighbourMemory) -> NeighbourMemory:
        if unknown := set(image_ids) - entries_named(current, image_ids).keys():
            raise SettingError(f"{unknown_choice('entry', min(unknown), current.image_ids)} Nothing was removed.")
        return with_examples(without(current, image_ids, edit.folder), dict.fromkeys(image_ids))

    return edit.apply(remove)


class _Edit:
    """It keeps no memory of its folder open, since Windows can't delete the files that one has mapped."""

    def __init__(self, source: NeighbourMemory, output_dir: Folder | None) -> None:
        if (folder := source.folder if output_dir is None else Path(output_dir).resolve()) is None:
            raise StorageError("This memory hasn't been saved. Name a folder for it with --output_dir.")
        self.folder, self._extractor = folder, source.extractor
        self._copied = None if folder == source.folder else source
        check_writable(folder) if self._copied is None else _new_folder(folder)

    def _current(self) -> NeighbourMemory:
        """The folder's memory as the last edit left it, or the source if the folder is a new one."""
        if self._copied is not None:
            _new_folder(self.folder)
            return self._copied
        memory = NeighbourMemory.load(self.folder)
        memory.check_fits(self._extractor.spec)
        return memory

    def apply(self, change: Change) -> NeighbourMemory:
        with edit_lock(self.folder):
            change(self._current()).write(self.folder)
            remove_unused(self.folder)
            return NeighbourMemory.load(self.folder)

    def adding(
        self, dataset: datasets.Dataset | None, text: Groups, replace: bool, cache_dir: CacheDir, strict: bool
    ) -> Change:
        """Does the slow work now, so that other edits needn't wait for it."""
        tower = text_tower_for(self._extractor, self._current().metric) if text else None
        add_photos, new_photos = self._adding_photos(dataset, replace, cache_dir, strict)
        if tower is None:
            return add_photos
        held = [(entry.key.copy(), entry.captions) for entry in self._current().photos.sample(MOST_PHOTOS)]
        bridge = Bridge([*islice(new_photos, MOST_PHOTOS), *held], text.values(), tower, cache_dir)
        return lambda memory: as_taught(with_text(before := add_photos(memory), text, bridge, self.folder), before)

    def _adding_photos(
        self, dataset: datasets.Dataset | None, replace: bool, cache_dir: CacheDir, strict: bool
    ) -> tuple[Change, Any]:
        """The change, and each photo's first region with its captions."""
        if dataset is None:
            return lambda memory: memory, ()
        job = Extraction(dataset, self._extractor, cache_dir, None, strict)
        table = job.data.remove_columns(job.sources.column).select(list(job.digests))
        rows = zip(job.digests, identities_of(table, list(job.digests.values())), table["captions"][:], strict=True)
        unnamed, photos = NameFilter(name.text for name in self._current().names), dict[int, Photo]()
        for row, own, texts in rows:
            photos[row] = Photo(
                own, path := job.sources.path(row), unnamed(checked_captions(own.image_id, texts), path)
            )
        if job.to_do:  # too many captions are refused before the backbone loads
            changed_entries(self._current(), list(photos.values()), replace)
        if not (readable := [photos[row] for row in job.run().kept_rows]):
            raise DataError("None of the images could be read.")

        keys = {job.digests[row]: key for row, key in job.keys.items()}

        def add(memory: NeighbourMemory) -> NeighbourMemory:
            digests = stored_digests(memory, readable, job.known, lambda digest: job.cache[keys[digest]])
            pairs = list(zip(readable, digests, strict=True))
            keys.update({digest: keys[str(photo.identity.digest)] for photo, digest in pairs})
            as_stored = [photo._replace(identity=photo.identity._replace(digest=digest)) for photo, digest in pairs]
            changed = changed_entries(memory, as_stored, replace)
            entries = (
                memory.entry_of(job.cache[keys[str(own.digest)]], captions, own._replace(image_id=image_id))
                for image_id, (own, _, captions, _) in changed.items()
            )
            if renamed := [image_id for image_id, photo in changed.items() if image_id != photo.identity.image_id]:
                logger.warning(
                    "Photos that share a name have longer ids: %d here, such as %r.", len(renamed), renamed[0]
                )
            outdated = [image_id for image_id, photo in changed.items() if photo.replaces]
            others = without(memory, outdated, self.folder)
            memory = as_taught(others.extended(entries, len(changed), self.folder), others)
            for image_id, entry in entries_named(memory, list(changed)).items() if memory.names else ():
                memory = with_examples(memory, {image_id: (entry, job.cache[keys[str(entry.digest)]])})
            return memory

        return add, ((job.cache[keys[str(own.digest)]][0].copy(), captions) for own, _, captions, *_ in readable)


def _text(text: Any, options: dict[str, Any]) -> Groups:
    return {} if text is None else read_text(text, options.get("strict", False), options.get("encoding"))


def _new_folder(name: Folder) -> Path:
    folder = Path(name)
    if not is_vacant(folder):
        holds = "holds a memory already" if (folder / MANIFEST).exists() else "isn't an empty folder"
        raise StorageError(f"{folder} {holds}, and is left as it is. Choose another --output_dir.")
    check_writable(folder)
    return folder


def _empty_memory(model: Any, metric: str | None) -> NeighbourMemory:
    if model is None:
        config = CaptionConfig()
        assert config.backbone is not None
        extractor = RegionExtractor.from_backbone(config.backbone, grid=config.region_grid, pooled=config.pooled_region)
    else:
        config, extractor = (owner := Reader.load(model).main).config, owner.extractor
    metric = metric or config.retrieval_metric
    return NeighbourMemory(extractor, metric, config.regions_per_neighbour, config.exact_search)


def _dataset(data: Any, split: str, options: dict[str, Any]) -> datasets.Dataset:
    """The photos to add. Their captions are checked here, before any backbone loads."""
    if isinstance(data, Mapping) and not isinstance(data, datasets.DatasetDict):
        rows = {"image_id": [Path(path).name for path in data], "image": list(map(os.fspath, data))}
        captions = [checked_captions(path, texts) for path, texts in data.items()]
        options["strict"] = True  # each of these was named by hand
        try:
            data, split = datasets.Dataset.from_dict(rows | {"captions": captions}), "train"
        except UnicodeEncodeError as error:
            raise DataError(f"{error.object!r:.200} isn't valid Unicode, so a memory can't store it.") from error
    splits = {"train": data} if isinstance(data, datasets.Dataset) else data
    if not (isinstance(splits, dict) and all({"image_id", "captions"} <= {*s.column_names} for s in splits.values())):
        splits = load_uncarved(data, **options)
    if split != "all" and split not in splits:
        raise SettingError(f"The data has no {split} split. Choose one with --split: {', '.join(splits)} or all.")
    dataset = datasets.concatenate_datasets(list(splits.values())) if split == "all" else splits[split]
    if not len(dataset):
        raise DataError("There is no photo to add.")
    for row in dataset.select_columns(["image_id", "captions"]).with_format(None):
        checked_captions(row["image_id"], row["captions"])
    return dataset
