"""From the paths that a user names to single photos or sets of regions."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from ..data.coco_ids import image_id_of
from ..errors import DataError, SettingError
from ..photos.folders import walk_files, walk_paths
from ..photos.images import IMAGE_SUFFIXES
from ..photos.input import Input
from ..photos.raw_pairs import RawPairs
from ..photos.region_files import is_region_file, region_entries

logger = logging.getLogger(__name__)
_SIDECAR_SUFFIXES = (".xmp", ".txt", ".caption")
is_folder = os.path.isdir  # Path.is_dir raises where permission is missing

AnyPaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def place_of(path: str) -> str:
    """One name for every way to reach a folder entry. Two links to one photo stay two entries."""
    folder, name = os.path.split(path)
    return str(Path(os.path.realpath(folder), name))


def each_input(
    roots: Sequence[Path],
    on_error: Callable[[Path, DataError], None],
    takes_photos: bool = True,
    passes_over: Callable[[Path], bool] | None = None,
) -> Iterator[Input]:
    """Each photo once, by however many paths it is reached, unless it `passes_over` the folder that holds it."""
    pairs, seen = RawPairs(), set[str]()
    for root in roots:
        items = find_inputs(root, takes_photos=takes_photos, on_error=on_error, pairs=pairs, passes_over=passes_over)
        if len(roots) == 1 and takes_photos and is_folder(root):  # a walk enters no folder twice
            yield from items
            return
        real = lru_cache(maxsize=1)(os.path.realpath)
        for item in items:
            folder, name = os.path.split(item.path)
            if (place := f"{real(folder)}/{name}") not in seen:
                seen.add(place)
                yield item


def paths_of(paths: AnyPaths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def check_paths(paths: Sequence[Path]) -> None:
    """One missing path among others is only skipped."""
    if not any(os.path.lexists(path) for path in paths):
        names = ", ".join(map(str, paths[:3])) + (", ..." if len(paths) > 3 else "")
        is_url = any(path.parts[:1] in (("http:",), ("https:",)) for path in paths)
        hint = " URLs aren't fetched: download the photo first." if is_url else ""
        raise DataError(f"No such file or folder: {names}.{hint}")


def count_photos(paths: Sequence[Path]) -> int:
    pairs = RawPairs()
    files = (file for path in paths if is_folder(path) for file in walk_files(path, lambda *_: None))
    in_folders = sum(_is_photo(file) and pairs.files_of(file)[0] == file for file in files)
    return in_folders + sum(not is_folder(path) for path in paths)


def find_inputs(
    path: Path,
    *,
    takes_photos: bool,
    on_error: Callable[[Path, DataError], None],
    pairs: RawPairs | None = None,
    passes_over: Callable[[Path], bool] | None = None,
) -> Iterator[Input]:
    """A named file, whatever its suffix; or the files below a folder that are of the kind the model takes.

    A RAW file and its JPEG are one input, whichever is named. Calls for many files of a folder should share `pairs`.
    """
    pairs = pairs or RawPairs()
    if not is_folder(path):
        yield from _region_inputs(path) if is_region_file(path) else [photo_input(*pairs.files_of(path))]
        return

    def unlisted(folder: Path, cause: OSError) -> None:
        error = DataError(f"Couldn't list the folder {folder}: {cause.strerror}.")
        error.__cause__ = cause
        on_error(folder, error)

    found = passed_over = 0
    example: Path | None = None
    for text in walk_paths(path, unlisted, passes_over=passes_over):
        if text.endswith(_SIDECAR_SUFFIXES):  # they may be half of all files, and making a path takes long
            continue
        file = Path(text)
        if _is_photo(file) if takes_photos else is_region_file(file):
            found += 1
            if not takes_photos:
                yield from _region_inputs(file)
            elif (files := pairs.files_of(file))[0] == file:
                yield photo_input(*files)
        elif file.suffix.lower() not in _SIDECAR_SUFFIXES:
            passed_over += 1
            example = file if example is None or _is_photo(file) else example
    if example and not found and _is_photo(example):
        raise SettingError(
            f"This model was trained on precomputed regions, so it can't caption the photos in {path}. "
            "Give it their region files (.tsv, .npz or .npy)."
        )
    if example and not passes_over:
        kind = "photos" if takes_photos else "region files"
        logger.info("Files in %s that aren't named like %s: %d, such as %s.", path, kind, passed_over, example.name)


def _is_photo(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def photo_input(file: Path, *companions: Path) -> Input:
    return Input(str(file), image_id_of(file.stem), file, companions=companions)


def _region_inputs(file: Path) -> Iterator[Input]:
    for image_id, locator in region_entries(file):
        path = locator if locator == str(file) else f"{file}#{image_id}"
        yield Input(path, image_id_of(image_id), file, locator)
