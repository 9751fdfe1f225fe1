"""From the name in an annotation to the image's file, without leaving the data's folder."""

import os
import posixpath
import re
from functools import cached_property
from pathlib import Path

from ...errors import DataError
from .downloads import download_image
from .folders import absolute, list_files
from .options import DataOptions
from .values import fold, is_image_name, is_url, plain_path, split_of_folders

# Around a lone annotation file there may be a whole home folder.
SEARCH_DEPTH = 3
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


class NoImageError(Exception):
    """Its arguments are the kind of problem and the detail."""


class ImageLocator:
    """Tries the path as written, then any file whose path ends that way, ignoring case and accents' form."""

    def __init__(self, root: Path, options: DataOptions, files: list[str] | None = None) -> None:
        self.options = options
        self.image_root = absolute(options.image_dir) if options.image_dir else root
        self._roots = tuple(
            {_prefix(path) for folder in (root, self.image_root) for path in (folder, folder.resolve())}
        )
        self._files = None if options.image_dir else files
        self._holds_images: dict[str, bool] = {}

    @cached_property
    def _images(self) -> list[str]:
        files = list_files(self.image_root, SEARCH_DEPTH) if self._files is None else self._files
        return [path for path in files if is_image_name(path)]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self._images:
            name = fold(path.rpartition(os.sep)[2])
            stem = name.rpartition(".")[0]
            for key in {name, stem, stem.lstrip("0") if stem.isdigit() else stem}:
                index.setdefault(key, []).append(path)
        return index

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
        name = posixpath.normpath(written.replace("\\", "/"))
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
        named = self._by_name.get(file_name, [])
        if not named:
            return []
        matches = [path for path in named if _folder_of(path).endswith(f"/{folder}" if folder else "")]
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


def _prefix(folder: Path) -> str:
    return str(folder).rstrip(os.sep) + os.sep


def _folder_of(path: str) -> str:
    return fold(plain_path(path)).rpartition("/")[0]
