"""Precomputed regions: bottom-up TSV files, and one `.npy` or `.npz` file per image."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import DataError, ImageError
from . import _bottom_up
from .folders import walk_files

MAX_ARRAY_BYTES = 256 * 2**20
_ARRAY_SUFFIXES = (".npy", ".npz")
_ARRAY_NAMES = ("feat", "features", "feats", "regions", "x")
_BOX_NAMES = ("bbox", "boxes", "box")
# The Karpathy training split comes in parts: `.tsv.0`, `.tsv.1`.
_TSV_SUFFIX = r"\.tsv(?:\.\d+)?"
_ROW_LOCATOR = re.compile(rf"(?P<path>.+{_TSV_SUFFIX})#(?P<offset>\d+):(?P<id>.*)", re.IGNORECASE | re.DOTALL)


def index_region_files(path: str | os.PathLike[str]) -> dict[str, str]:
    """Map each id in a file, or in a folder of them, to a locator for `read_regions`."""
    path = Path(path).absolute()
    if not path.exists():
        raise DataError(f"There are no region files at {path}: it doesn't exist.")
    index: dict[str, str] = {}
    for file in filter(is_region_file, walk_files(path) if path.is_dir() else [path]):
        for image_id, locator in region_entries(file):
            first = index.setdefault(image_id, locator)
            if first != locator and not np.array_equal(read_regions(first), read_regions(locator)):
                raise DataError(f"The id {image_id!r} has different regions in {_name(first)} and {_name(locator)}.")
    if not index:
        raise DataError(
            f"Found no regions in {path}. Expected a .npy or .npz file per image, or a bottom-up .tsv file: UTF-8, "
            "with tabs between image_id, image_w, image_h, num_boxes, boxes and features."
        )
    return index


def read_regions(locator: str | os.PathLike[str]) -> np.ndarray:
    """One image's regions as float32 `(regions, width)`. The path of a `.npy` or `.npz` file is its own locator."""
    locator = os.fspath(locator)
    try:
        if row := _ROW_LOCATOR.fullmatch(locator):
            return _checked(_bottom_up.read_row(Path(row["path"]), int(row["offset"]), row["id"]))
        return _checked(_read_array(Path(locator)))
    except Exception as error:  # NumPy, zipfile and zlib share no base class for damaged files.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ImageError(f"Couldn't read the regions in {_name(locator)}: {cause.rstrip('.')}.") from error


def is_region_file(path: Path) -> bool:
    """A TSV file is judged by its first rows, since it may as well hold captions."""
    if path.suffix.lower() in _ARRAY_SUFFIXES:
        return True
    return bool(re.search(f"{_TSV_SUFFIX}$", path.name, re.IGNORECASE)) and _bottom_up.holds_regions(path)


def region_entries(path: Path) -> Iterator[tuple[str, str]]:
    """The id and locator of each image in one region file, as they are read."""
    if path.suffix.lower() in _ARRAY_SUFFIXES:
        yield path.stem, str(path)
    else:
        yield from ((image_id, f"{path}#{offset}:{image_id}") for image_id, offset in _bottom_up.row_offsets(path))


def _name(locator: str) -> str:
    row = _ROW_LOCATOR.fullmatch(locator)
    return f"{row['path']} (id {row['id']}, at byte {row['offset']})" if row else locator


def _read_array(path: Path) -> np.ndarray:
    _check_size(path.stat().st_size)
    if not path.is_file():
        raise ValueError("it isn't a regular file")
    with path.open("rb") as stream:
        if not stream.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it is damaged, or isn't a NumPy file (pickles aren't loaded)")
        stream.seek(0)
        content = np.load(stream, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        _check_size(sum(member.file_size for member in content.zip.infolist()))
        names = [name for name in _ARRAY_NAMES if name in content][:1]
        names = names or [name for name in content if name not in _BOX_NAMES]
        if len(names) != 1:
            raise ValueError(f"it holds the arrays {list(content)}. Name the one with the regions 'features'")
        return content[names[0]]


def _check_size(size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_ARRAY_BYTES >> 20} MiB. Save one file per image")


def _checked(regions: np.ndarray) -> np.ndarray:
    if regions.dtype.kind != "f":
        raise ValueError(f"regions are floating-point numbers, not {regions.dtype}")
    # (1, regions, width) and a grid (side, side, width) can only be read one way.
    is_wrapped = regions.ndim == 3 and regions.shape[0] in (1, regions.shape[1]) and regions.shape[2] > 4
    if not regions.size or not (regions.ndim == 2 or is_wrapped):
        raise ValueError(f"expected the shape (regions, width) with at least one region, not {regions.shape}")
    with np.errstate(over="ignore"):
        regions = np.array(regions.reshape(-1, regions.shape[-1]), dtype=np.float32, order="C")
    if not np.isfinite(regions).all():
        raise ValueError("some values are NaN or infinite")
    return regions
