"""Walking a user's folders."""

import logging
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

logger = logging.getLogger(__name__)
# What operating systems and network drives keep beside people's photos: thumbnails, snapshots and deleted files.
_SYSTEM_FOLDER = re.compile(
    r"__MACOSX|@eaDir|\.?@__thumb|@Transcode|System Volume Information|lost\+found|Backups\.backupdb"
    r"|[#@.]recycle|\$RECYCLE\.BIN|Network Trash Folder|\.Trash(es|-\d+)?|[#~.]snapshots?|@Recently-Snapshot|\.zfs",
    re.IGNORECASE,
)
# Apple's Photos, iPhoto, Aperture, iMovie and Final Cut, Lightroom, and Capture One.
_PROGRAMS_LIBRARY = re.compile(
    r"(iPhoto|Photo Booth) Library|.+\.((migrated)?(photos?|ap)library|imovielibrary|fcpbundle"
    r"|lrlibrary|lrdata|lrcat-data|cocatalog)",
    re.IGNORECASE | re.DOTALL,
)
_MASK = re.compile(r"(.+)(?:(-masklabel|-condlabel)|[-_.]mask)\.png", re.IGNORECASE | re.DOTALL)
OnError = Callable[[Path, OSError], None]


def managed_folder_of(path: Path) -> Path | None:
    """The bin, snapshot or other program's library that `path` is or lies in. Nothing may be written there."""
    real = Path(os.path.realpath(path))
    return next((folder for folder in (real, *real.parents) if _is_managed(folder.name)), None)


def walk_files(folder: Path, on_error: OnError | None = None) -> Iterator[Path]:
    """The files below `folder` by name, without hidden ones. Links are followed, and each folder is entered once.

    Managed folders and the masks of training tools are left out. A folder that can't be listed goes to `on_error`,
    or raises without one.
    """
    return map(Path, walk_paths(folder, on_error))


def walk_paths(
    folder: Path,
    on_error: OnError | None,
    enters: Callable[[Path], bool] = bool,
    shallow_first: bool = False,
    passes_over: Callable[[Path], bool] | None = None,
) -> Iterator[str]:
    """As `walk_files`, but as text, which is much lighter, and only into the subfolders that it `enters`.

    Of a folder that it `passes_over`, it takes only the subfolders.
    """
    entered: set[str] = set()
    waiting, asked_for = deque([folder]), managed_folder_of(folder)
    while waiting:
        current = waiting.popleft()
        if (real := os.path.realpath(current)) in entered:
            continue
        entered.add(real)
        if (managed := managed_folder_of(Path(real))) not in (None, asked_for):
            _say_passed_over(managed)
            continue
        try:
            files, folders = _names_in(current, bool(passes_over and passes_over(current)))
        except OSError as error:
            if on_error is None:
                raise
            on_error(current, error)
            continue
        prefix = os.path.join(current, "")  # noqa: PTH118
        yield from (prefix + os.fsdecode(name) for name in files)
        subfolders = list(filter(enters, (current / os.fsdecode(name) for name in folders)))
        if shallow_first:
            waiting.extend(subfolders)
        else:
            waiting.extendleft(reversed(subfolders))


def _names_in(folder: Path, only_folders: bool) -> tuple[list[bytes], list[bytes]]:
    """Its files and its folders, each in order."""
    files, folders = list[bytes](), list[bytes]()
    with os.scandir(folder) as entries:
        for entry in filter(_is_folder, entries) if only_folders else entries:
            # "~$" starts the lock file of an open workbook.
            if not entry.name.startswith((".", "~$")) and not _is_mask(entry):
                (folders if _is_folder(entry) else files).append(os.fsencode(entry.name))
    return sorted(files), sorted(folders)


def _is_managed(name: str) -> bool:
    return bool(_SYSTEM_FOLDER.fullmatch(name) or _PROGRAMS_LIBRARY.fullmatch(name))


@cache  # a job walks its folders more than once
def _say_passed_over(folder: Path) -> None:
    if _PROGRAMS_LIBRARY.fullmatch(folder.name):
        logger.warning("Passed over %s, which belongs to another program. Export its photos to caption them.", folder)


def _is_mask(entry: os.DirEntry[str]) -> bool:
    """OneTrainer's names are unmistakable. `face_mask.png` is a mask only if it is grey, and beside a photo `face`."""
    if entry.name[-4:].lower() != ".png" or not (name := _MASK.fullmatch(entry.name)):
        return False
    photos = (Path(entry).with_name(name[1] + suffix) for suffix in ("", ".png", ".jpg", ".jpeg", ".JPG", ".webp"))
    with suppress(OSError):
        if not name[2] and entry.is_file() and any(photo.is_file() for photo in photos):
            with Path(entry).open("rb") as stream:
                return stream.read(26)[25:] == b"\0"  # the header's colour type
    return bool(name[2])


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
