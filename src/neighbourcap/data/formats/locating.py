"""From the name in an annotation to the image's file or its precomputed regions, without leaving the data's folder."""

import os
import posixpath
import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from ...errors import DataError
from ...photos.folders import walk_paths
from ...photos.region_files import index_region_files
from ..coco_ids import coco_id
from ..downloads import download_image
from ..options import DataOptions
from .records import Entry
from .values import fold, is_image_name, is_url, plain_path, split_of_folders

# Around a lone annotation file there may be a whole home folder.
SEARCH_DEPTH = 3
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_ADDRESS_OF_FILE = re.compile(r"file://(?:/(?=[A-Za-z]:))?(.+)|/data/local-files/\?d=(.+)")  # the second: Label Studio
_UPLOAD = re.compile(r"/data/upload/(?:\d+/)?((?:[0-9a-f]{8}-)?([^/]+))")  # Label Studio adds a prefix to the name


def absolute(path: str | Path) -> Path:
    """Links stay as they are, so that a linked folder of photos counts as part of the data's folder."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def list_files(root: Path, max_depth: int | None = None) -> list[str]:
    """Without saved models. A linked folder is met by its shortest path."""

    def enters(folder: Path) -> bool:
        is_model = all(os.path.lexists(folder / name) for name in ("config.json", "model.safetensors"))
        return not is_model and (max_depth is None or len(folder.parts) - len(root.parts) <= max_depth)

    def on_error(folder: Path, error: OSError) -> None:
        if max_depth is None:
            raise DataError(f"Couldn't list {folder}: {error.strerror}.") from error

    return list(walk_paths(root, on_error, enters, shallow_first=True))


class NoImageError(Exception):
    """Its arguments are the kind of problem and the detail."""


class ImageLocator:
    """Tries the path as written, then any file whose path ends that way, ignoring case and accents' form."""

    def __init__(self, root: Path, options: DataOptions, files: list[str] | None = None) -> None:
        self.options = options
        self.image_root = absolute(options.image_dir) if options.image_dir else root
        self._roots = tuple(map(_prefix, {root, root.resolve(), self.image_root, self.image_root.resolve()}))
        self._files = None if options.image_dir else files
        self._holds_images: dict[str, bool] = {}
        self._uploads: dict[str, str] = {}

    @cached_property
    def _images(self) -> list[str]:
        files = list_files(self.image_root, SEARCH_DEPTH) if self._files is None else self._files
        return [path for path in files if is_image_name(path)]

    @cached_property
    def _by_stem(self) -> dict[str, tuple[str, ...]]:
        """One key for each image, since there may be millions."""
        index: dict[str, tuple[str, ...]] = {}
        for path in self._images:
            key = _spellings(path)[-1]
            index[key] = (*index.get(key, ()), path)
        return index

    def _named(self, name: str) -> list[str]:
        keys = dict.fromkeys(map(_unpadded, (name.rpartition(".")[0], name)))
        return [path for key in keys for path in self._by_stem.get(key, ()) if name in _spellings(path)]

    def relative(self, path: str) -> str:
        return plain_path(path.removeprefix(_prefix(self.image_root)))

    def locate(self, written: str, base: Path, split: str | None) -> str:
        """The file that `written` means in an annotation of `split` that lies in the folder `base`."""
        if is_url(written):
            if not self.options.allow_urls:
                raise NoImageError("URL not fetched", f"{written[:200]} (--allow_urls downloads it)")
            try:
                return download_image(written)
            except DataError as error:
                raise NoImageError("failed download", str(error)) from error
        address = _ADDRESS_OF_FILE.fullmatch(written)
        name = posixpath.normpath((unquote(address[1] or address[2]) if address else written).replace("\\", "/"))
        bases = (self.image_root, base) if self.options.image_dir else (base, self.image_root if "/" in name else base)
        paths = [os.path.normpath(os.path.join(start, name)) for start in dict.fromkeys(bases)]  # noqa: PTH118
        allowed = [path for path in paths if self.options.allow_outside_paths or path.startswith(self._roots)]
        # pathlib would take most of the time on a large data set.
        if path := next(filter(os.path.isfile, allowed), None):
            return path
        # An absolute path from another computer, for a folder that has moved here with its photos.
        # On Windows, asking whether //host/share exists would contact that host.
        moved = bool(_ABSOLUTE.match(name)) and bool(
            self.options.image_dir or name.startswith("//") or not os.path.lexists(name)
        )
        matches = self._search(fold(name), base, split, moved) if allowed or moved else []
        if not matches and (upload := _UPLOAD.fullmatch(unquote(name))):
            matches, allowed = self._search(fold(upload[1]), base, split, False), paths
            # Two uploads of one name may be two photos, and then the file can stand for only one of them.
            if not matches and self._uploads.setdefault(upload[2], upload[1]) != upload[1]:
                raise NoImageError("ambiguous image", f"{written} and {self._uploads[upload[2]]} have one name")
            matches = matches or self._search(fold(upload[2]), base, split, False)
        if len(matches) == 1:
            return matches[0]
        if matches:
            listed = " or ".join(self.relative(path) for path in matches[:3])
            raise NoImageError("ambiguous image", f"{written} could be {listed}. Write its path, or give --image_dir")
        if not allowed:
            raise NoImageError("path outside the data's folder", f"{written} (--allow_outside_paths permits it)")
        raise NoImageError("missing image", written)

    def _search(self, name: str, base: Path, split: str | None, moved: bool) -> list[str]:
        folder, _, file_name = name.rpartition("/")
        if not (named := self._named(file_name)):
            return []
        folders = {path: fold(plain_path(path)).rpartition("/")[0] for path in named}
        matches = [path for path in named if folders[path].endswith(f"/{folder}" if folder else "")]
        # TextCaps writes `train/` for the folder `train_images`.
        matches = matches or [path for path in named if folders[path].endswith(f"/{folder}_images")]
        if not matches and (moved or self.options.image_dir):
            matches = [path for path in named if name.endswith("/" + fold(self.relative(path)))]
        # A file that has photos beside or below it means those, not a namesake in another folder.
        own = _prefix(base)
        if own not in self._holds_images:
            self._holds_images[own] = any(path.startswith(own) for path in self._images)
        if self._holds_images[own] and not folder:
            matches = [path for path in matches if path.startswith(own)]
        if len(matches) > 1 and split:
            matches = [path for path in matches if split_of_folders(self.relative(path)) == split] or matches
        return matches


def _spellings(path: str) -> tuple[str, str, str]:
    """What an annotation may call the file: 007.jpg, 007 or 7."""
    name = fold(path.rpartition(os.sep)[2])
    return name, (stem := name.rpartition(".")[0]), _unpadded(stem)


def _unpadded(stem: str) -> str:
    return stem.lstrip("0") if stem.isdigit() else stem


def _prefix(folder: Path) -> str:
    return str(folder).rstrip(os.sep) + os.sep


def join_features(entries: list[Entry], features: str | Path) -> None:
    """Give each entry its locator, or the reason why it has none."""
    index = index_region_files(Path(features).expanduser())
    index = {fold(name): locator for name, locator in index.items()} | index
    # One kind of key serves all images: mixed, the id of one could meet the stem of another.
    kinds = zip(*((e.image_id, e.file_name, e.stem, str(coco_id(e.stem))) for e in entries), strict=True)
    found = ([index.get(key) or index.get(fold(key)) for key in keys] for keys in kinds)
    locators = min(found, key=lambda locators: locators.count(None))
    claims = Counter(locators)
    for entry, locator in zip(entries, locators, strict=True):
        if locator is None:
            entry.fault = ("missing features", f"{entry.name} has none in {features}")
        elif claims[locator] > 1:
            entry.fault = ("ambiguous features", f"{entry.name} and another image both match {locator}")
        else:
            entry.features, entry.fault = locator, None
