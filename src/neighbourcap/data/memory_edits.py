"""Building and editing a memory from captioned photos. No weight changes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets

from ..errors import DataError, SettingError, StorageError, unknown_choice
from ..memory.editing import compacted, entries_named, without
from ..memory.folder import LOCK, MANIFEST, edit_lock, remove_unused, why_read_only
from ..memory.memory import NeighbourMemory
from ..models.configuration_base import CaptionConfig
from ..models.ensemble import load_captioner
from ..models.stored_files import open_memory
from ..storage import PARTIAL_PREFIX
from ..vision.extractor import RegionExtractor
from .extraction import CachedSplit, cache_features
from .feature_cache import CacheDir
from .loading import load_uncarved

Folder = str | os.PathLike[str]


def build_memory(
    data: Any,
    output_dir: Folder,
    model: Any = None,
    *,
    metric: str | None = None,
    split: str = "train",
    cache_dir: CacheDir = None,
    **data_options: Any,
) -> NeighbourMemory:
    """A new memory in `output_dir` that fits `model`, or without one any model of the default recipe.

    `data` is anything that `load_captions` reads or returns, or a mapping from photos' paths to their captions.
    Only its training split enters, unless `split` names another or is "all". Data without splits enters whole.
    """
    folder = _new_folder(output_dir)
    dataset = _dataset(data, split, data_options)
    empty = _empty_memory(model, metric)
    photos = _features(dataset, empty, cache_dir, data_options)
    with _editing(empty, folder):
        _with_photos(empty, photos, folder, replace_known=False).write(folder)
        return NeighbourMemory.load(folder)


def add_to_memory(
    memory: Folder | NeighbourMemory,
    data: Any,
    *,
    replace: bool = False,
    output_dir: Folder | None = None,
    split: str = "train",
    cache_dir: CacheDir = None,
    **data_options: Any,
) -> NeighbourMemory:
    """Add `data` (see `build_memory`) to a memory's folder, or to a copy in `output_dir`. Returns the result.

    A photo that is there already gains the new captions. With `replace` an entry gives way to the new one with its
    id, and without it another photo under a known id is refused.
    """
    source, folder = _source_and_target(memory, output_dir)
    photos = _features(_dataset(data, split, data_options), source, cache_dir, data_options)
    with _editing(source, folder) as current:
        current.check_fits(source.extractor.spec)
        compacted(_with_photos(current, photos, folder, replace), folder).write(folder)
        return NeighbourMemory.load(folder)


def remove_from_memory(
    memory: Folder | NeighbourMemory, image_ids: str | Sequence[str], *, output_dir: Folder | None = None
) -> NeighbourMemory:
    """Delete entries from a memory's files, or from a copy in `output_dir`. An unknown id refuses the whole edit."""
    image_ids = [image_ids] if isinstance(image_ids, str) else list(map(str, image_ids))
    source, folder = _source_and_target(memory, output_dir)
    with _editing(source, folder) as current:
        if unknown := set(image_ids) - entries_named(current, image_ids).keys():
            raise SettingError(f"{unknown_choice('entry', min(unknown), current.image_ids)} Nothing was removed.")
        without(current, image_ids, folder).write(folder)
        return NeighbourMemory.load(folder)


def _new_folder(name: Folder) -> Path:
    folder = Path(name)
    ours = (LOCK, PARTIAL_PREFIX, "segment-")  # what a killed or refused edit leaves
    if folder.exists() and (folder.is_file() or not all(path.name.startswith(ours) for path in folder.iterdir())):
        holds = "holds a memory already" if (folder / MANIFEST).exists() else "isn't an empty folder"
        raise StorageError(f"{folder} {holds}, and is left as it is. Choose another --output_dir.")
    return folder


def _source_and_target(memory: Folder | NeighbourMemory, output_dir: Folder | None) -> tuple[NeighbourMemory, Path]:
    source = open_memory(memory)
    if output_dir is not None and Path(output_dir).resolve() != source.folder:
        return source, _new_folder(output_dir).resolve()
    reason = "hasn't been saved" if source.folder is None else why_read_only(source.folder)
    if reason or source.folder is None:
        raise StorageError(f"This memory {reason}. Edit a copy: name a folder for it with --output_dir.")
    return source, source.folder


@contextmanager
def _editing(source: NeighbourMemory, folder: Path) -> Iterator[NeighbourMemory]:
    """What to change: the folder's memory as the last edit left it, or `source` if the folder is a new one."""
    with edit_lock(folder):
        if folder != source.folder:
            _new_folder(folder)
            yield source
        else:
            remove_unused(folder)
            yield NeighbourMemory.load(folder)


def _empty_memory(model: Any, metric: str | None) -> NeighbourMemory:
    if model is None:
        config = CaptionConfig()
        assert config.backbone is not None
        extractor = RegionExtractor.from_backbone(config.backbone, grid=config.region_grid, pooled=config.pooled_region)
    else:
        members = load_captioner(model).members
        member = next((member for member in members if member.memory is not None), members[0])
        config, extractor = member.config, member.extractor
    metric = metric or config.retrieval_metric
    return NeighbourMemory(extractor, metric, config.regions_per_neighbour, config.exact_search)


def _dataset(data: Any, split: str, options: dict[str, Any]) -> datasets.Dataset:
    if isinstance(data, Mapping) and not isinstance(data, datasets.DatasetDict):
        rows = {"image_id": [Path(path).name for path in data], "image": list(map(os.fspath, data))}
        captions = [[texts] if isinstance(texts, str) else list(texts) for texts in data.values()]
        options["strict"] = True  # each of these was named by hand
        return datasets.Dataset.from_dict(rows | {"captions": captions}).cast_column("image", datasets.Image())
    splits = {"train": data} if isinstance(data, datasets.Dataset) else data
    if not (isinstance(splits, dict) and all({"image_id", "captions"} <= {*s.column_names} for s in splits.values())):
        splits = load_uncarved(data, **options)
    if split != "all" and split not in splits:
        raise SettingError(f"The data has no {split} split. Choose one with --split: {', '.join(splits)} or all.")
    return datasets.concatenate_datasets(list(splits.values())) if split == "all" else splits[split]


def _features(
    dataset: datasets.Dataset, memory: NeighbourMemory, cache_dir: CacheDir, options: dict[str, Any]
) -> CachedSplit:
    if not len(dataset):
        raise DataError("There is no photo to add.")
    seen = set()
    for row in dataset.select_columns(["image_id", "captions"]).with_format(None):
        if not any(map(str.strip, row["captions"] or ())):
            raise DataError(f"{row['image_id']} has no caption, and a memory holds only captioned photos.")
        if row["image_id"] in seen:
            raise DataError(f"Two of the photos have the id {row['image_id']!r}. Rename one.")
        seen.add(row["image_id"])
    photos = cache_features(dataset, memory.extractor, cache_dir, strict=options.get("strict", False))
    if not len(photos):
        raise DataError("None of the images could be read.")
    return photos


def _with_photos(memory: NeighbourMemory, photos: CachedSplit, folder: Path, replace_known: bool) -> NeighbourMemory:
    identities = photos.identities()
    known = entries_named(memory, [str(identity.image_id) for identity in identities])
    changed, clashes = {}, []
    for row, (identity, given) in enumerate(zip(identities, photos.table["captions"][:], strict=True)):
        captions, earlier = [text for text in given if text.strip()], known.get(str(identity.image_id))
        is_same_photo = earlier is not None and earlier.digest == identity.digest
        if earlier is not None and not replace_known:
            clashes += [] if is_same_photo else [earlier.image_id]
            captions = [*earlier.captions, *(text for text in captions if text not in earlier.captions)]
            identities[row] = identity._replace(group=identity.group or earlier.group)
        if not (earlier is not None and is_same_photo and captions == earlier.captions):
            changed[row] = captions
    if clashes:
        raise DataError(
            f"The memory holds another photo under {len(clashes)} of these ids, such as {clashes[0]!r}. Nothing was "
            "added. Rename the new files to keep both, or give --replace."
        )
    outdated = [name for row in changed if (name := str(identities[row].image_id)) in known]
    entries = (memory.entry_of(photos.regions(row), captions, identities[row]) for row, captions in changed.items())
    return without(memory, outdated, folder).extended(entries, len(changed), folder)
