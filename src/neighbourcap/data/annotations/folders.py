"""The files under a folder."""

import os
from pathlib import Path

from ...errors import DataError

# Hidden files, Excel's locks, and what systems keep beside photos.
_NOT_DATA = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def absolute(path: str | Path) -> Path:
    """Links stay as they are, so that a linked folder of photos counts as part of the data's folder."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def list_files(root: Path, max_depth: int | None = None) -> list[str]:
    """Absolute paths in a fixed order, without hidden files and saved models. Each folder is entered once."""
    files: list[str] = []
    seen: set[str] = set()
    pending = [(str(root), 0)]
    for folder, depth in pending:  # grows as it goes, so a folder is met by its shortest path first
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as scan:
                items = sorted((item.name, item.path, _is_folder(item)) for item in scan)
        except OSError as error:
            if max_depth is None:
                raise DataError(f"Couldn't list {folder}: {error.strerror}.") from error
            continue
        if depth and {"config.json", "model.safetensors"} <= {name for name, _, _ in items}:
            continue
        for name, path, is_folder in items:
            if name.startswith(_NOT_DATA):
                continue
            if not is_folder:
                files.append(path)
            elif max_depth is None or depth < max_depth:
                pending.append((path, depth + 1))
    return files


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError:  # a link to itself
        return False
