"""The whole way from what the user names to checked images in their splits."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...errors import DataError, ImageError
from ...vision.images import check_image, read_image
from ...vision.region_files import read_regions
from ..formats.base import readable_suffixes
from . import arrow_tables, discovery, hub
from .features import join_features
from .folders import absolute, list_files
from .locating import ImageLocator
from .merging import merge_records
from .naming import assign_ids
from .options import DataOptions
from .records import Entry, Problems, Source
from .split_lists import read_split_lists
from .splitting import apply_source_splits, complete_splits
from .values import SPLITS

Splits = dict[str, list[Entry]]


def read_splits(
    data: Any,
    options: DataOptions,
    problems: Problems,
    *,
    check: Callable[[Entry], None] | None,
    needs_images: bool,
    carves: bool = True,
) -> Splits:
    """Read `data`. Unless it `needs_images`, annotations that come with no image at all are read as they are.

    Unless it `carves`, no split is made up, and data without splits is all `train`.
    """
    with _no_garbage_collection():
        sources, locator, files = _open(data, options, problems)
        entries = merge_records(sources, locator, problems)
    if options.group_column and entries and not any(entry.group for entry in entries):
        raise DataError(f"No image has a value for --group_column {options.group_column!r}.")
    if options.features and entries:
        join_features(entries, options.features)
    if needs_images or options.features or any(entry.fault is None for entry in entries):
        entries = _without_faults(entries, locator, problems)
    assign_ids(entries)
    if not options.resplit:
        entries = apply_source_splits(entries, read_split_lists(files, options, problems), problems)
    # Before any image is opened, so that the split doesn't depend on how closely they are checked.
    complete_splits([entry for entry in entries if entry.captions], options.split_seed if carves else None, problems)
    if check is not None:
        entries = _readable(entries, check, problems)
    if not entries:
        first = f" The first of {len(problems.messages)} problems: {problems.messages[0]}" if problems.messages else ""
        raise DataError(f"The data holds no usable image with a caption.{first}")
    splits: Splits = {name: [] for name in SPLITS}
    for entry in sorted(entries, key=lambda entry: (entry.file_name, entry.image_id)):
        splits[entry.split or "test"].append(entry)
    return {name: members for name, members in splits.items() if members}


def check_header(entry: Entry) -> None:
    if entry.features is None:
        check_image(entry.path or bytes(entry.content))


def check_fully(entry: Entry) -> None:
    if entry.features is None:
        read_image(entry.path or bytes(entry.content))
    else:
        read_regions(entry.features)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A large file is millions of objects without cycles, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _open(data: Any, options: DataOptions, problems: Problems) -> tuple[Iterable[Source], ImageLocator, list[str]]:
    """The sources, the way to their images, and the files that may list their splits."""
    if not isinstance(data, str | os.PathLike):
        # The paths in a data set that the caller has built are the caller's own.
        locator = ImageLocator(Path.cwd(), replace(options, allow_outside_paths=True), files=[])
        return arrow_tables.read_dataset(data, Path.cwd(), options, problems), locator, []
    path, other_subsets = absolute(Path(data)), list[str]()
    if not path.exists() or data == "":
        if not hub.is_hub_id(data, readable_suffixes()):
            raise hub.no_such_path(Path(data)) if data else DataError("The data's path is empty.")
        path, other_subsets = hub.download_dataset(str(data), options)
    if not path.is_dir():
        source = discovery.read_one_file(path, options, problems)
        return [source], ImageLocator(path.parent, options), list_files(path.parent, max_depth=0)
    files = [file for file in list_files(path) if not hub.in_other_subset(file, path, other_subsets)]
    locator = ImageLocator(path, options, files)
    if arrow_tables.is_saved_dataset(path):
        return arrow_tables.read_dataset(arrow_tables.load_saved_dataset(path), path, options, problems), locator, []
    return discovery.read_folder(path, files, options, problems), locator, files


def _without_faults(entries: list[Entry], locator: ImageLocator, problems: Problems) -> list[Entry]:
    kept = [entry for entry in entries if entry.fault is None]
    for entry in entries:
        if entry.fault is None:
            continue
        if not kept:
            advice = "Features are matched by id, file name or stem."
            if not locator.options.features:
                advice = f"If they aren't in {locator.image_root}, give their folder with --image_dir."
            raise DataError(
                f"None of the {len(entries)} images was found ({entry.place}: {': '.join(entry.fault)}). {advice}"
            )
        problems.add(entry.place, *entry.fault)
    return kept


def _readable(entries: list[Entry], check: Callable[[Entry], None], problems: Problems) -> list[Entry]:
    kept = []
    for entry in tqdm(entries, desc="Checking images", unit="image", delay=2, disable=None, leave=False):
        try:
            if entry.fault is None:
                check(entry)
            kept.append(entry)
        except ImageError as error:
            kind = "broken features" if entry.features else "broken image"
            problems.add(entry.place, kind, str(error) if entry.content is None else f"{entry.name}: {error}")
    return kept
