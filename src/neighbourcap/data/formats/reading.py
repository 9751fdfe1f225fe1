"""The whole way from what the user names to checked images in their splits."""

import difflib
import gc
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from ...errors import DataError, ImageError
from ...photos.images import check_image, read_image
from ...photos.region_files import read_regions
from ..downloads import download_dataset
from ..options import DataOptions
from .arrow import is_saved_dataset, read_dataset
from .discovery import Folder
from .files import readable_suffixes
from .locating import ImageLocator, absolute, join_features, list_files
from .merging import assign_ids, merge_records
from .records import Entry, Problems, Source
from .splitting import apply_source_splits, complete_splits, read_split_lists
from .values import SPLITS

Splits = dict[str, list[Entry]]
Check = Literal["head", "whole"] | None  # how much of each image is read


def read_splits(
    data: Any, options: DataOptions, problems: Problems, needs_images: bool, check: Check = "head", carves: bool = True
) -> Splits:
    """Read `data`. Unless it `needs_images`, annotations that come with no image at all are read as they are.

    Unless it `carves`, no split is made up, and data without splits is all `train`.
    """
    was_collecting = gc.isenabled()
    gc.disable()  # a large file is millions of objects without cycles, which it would scan again and again
    try:
        sources, locator, folder = _open(data, options, problems)
        entries = merge_records(sources, locator, problems)
    finally:
        if was_collecting:
            gc.enable()
    if options.group_column and entries and not any(entry.group for entry in entries):
        raise DataError(f"No image has a value for --group_column {options.group_column!r}.")
    if options.features and entries:
        join_features(entries, options.features)
    if needs_images or options.features or any(entry.fault is None for entry in entries):
        entries = _without_faults(entries, locator, problems)
    assign_ids(entries)
    if not options.resplit:
        entries = apply_source_splits(entries, read_split_lists(folder), problems)
    # Before any image is opened, so that the split doesn't depend on how closely they are checked.
    complete_splits([entry for entry in entries if entry.captions], options.split_seed if carves else None, problems)
    if check:
        progress = tqdm(entries, desc="Checking images", unit="image", delay=2, disable=None, leave=False)
        entries = [entry for entry in progress if entry.fault or _is_readable(entry, check, problems)]
    if not entries:
        first = f" The first of {len(problems.found)} problems: {problems.messages[0]}" if problems.found else ""
        raise DataError(f"The data holds no usable image with a caption.{first}")
    splits: Splits = {name: [] for name in SPLITS}
    for entry in sorted(entries, key=lambda entry: (entry.file_name, entry.image_id)):
        splits[entry.split or "test"].append(entry)
    return {name: members for name, members in splits.items() if members}


def read_and_report(data: Any, options: dict[str, Any], needs_images: bool = True, carves: bool = True) -> Splits:
    """As `read_splits`, with `load_captions`' options. The problems are logged."""
    settings = DataOptions(**options)
    problems = Problems(settings.strict)
    splits = read_splits(data, settings, problems, needs_images, carves=carves)
    problems.log()
    return splits


def _open(data: Any, options: DataOptions, problems: Problems) -> tuple[Iterable[Source], ImageLocator, Folder]:
    """The sources, the way to their images, and the folder whose files may list their splits."""
    nowhere = Folder(Path.cwd(), [], options, problems)
    if not isinstance(data, str | os.PathLike):
        # The paths in a data set that the caller has built are the caller's own.
        locator = ImageLocator(Path.cwd(), replace(options, allow_outside_paths=True), files=[])
        return read_dataset(data, Path.cwd(), options, problems), locator, nowhere
    path, other_subsets = absolute(Path(data)), list[str]()
    if not path.exists() or data == "":
        path, other_subsets = download_dataset(_as_hub_id(data), options.subset, options.revision)
    if not path.is_dir():
        folder = Folder(path.parent, list_files(path.parent, max_depth=0), options, problems)
        return folder.read_one(path), ImageLocator(path.parent, options), folder
    files = list_files(path)
    for pattern in other_subsets:
        files = [file for file in files if not fnmatch(Path(file).relative_to(path).as_posix(), pattern)]
    folder, locator = Folder(path, files, options, problems), ImageLocator(path, options, files)
    if is_saved_dataset(path):
        return read_dataset(path, path, options, problems), locator, nowhere
    return folder.read_all(), locator, folder


def _as_hub_id(data: Any) -> str:
    """A path that doesn't exist is `owner/name`, unless `owner` is a folder here or `name` ends like a file."""
    path = Path(data).expanduser()
    fits = isinstance(data, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", data)
    if fits and not path.parent.exists() and not data.lower().endswith(readable_suffixes()):
        return data
    siblings = [item.name for item in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = "".join(f" Did you mean {path.parent / name}?" for name in difflib.get_close_matches(path.name, siblings, 1))
    raise DataError(f"There is no file or folder {Path(data)}.{hint}" if data else "The data's path is empty.")


def _without_faults(entries: list[Entry], locator: ImageLocator, problems: Problems) -> list[Entry]:
    faults = [(entry.place, *entry.fault) for entry in entries if entry.fault]
    if faults and len(faults) == len(entries):
        advice = f"If they aren't in {locator.image_root}, give their folder with --image_dir."
        advice = "Features are matched by id, file name or stem." if locator.options.features else advice
        raise DataError(f"None of the {len(entries)} images was found ({': '.join(faults[0])}). {advice}")
    for fault in faults:
        problems.add(*fault)
    return [entry for entry in entries if not entry.fault]


def _is_readable(entry: Entry, check: Check, problems: Problems) -> bool:
    try:
        if not entry.features:
            (read_image if check == "whole" else check_image)(entry.path or bytes(entry.content))
        elif check == "whole":
            read_regions(entry.features)
    except ImageError as error:
        kind = "broken features" if entry.features else "broken image"
        problems.add(entry.place, kind, str(error) if entry.content is None else f"{entry.name}: {error}")
        return False
    return True
