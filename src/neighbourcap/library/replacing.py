"""Replacing a person's file, so that a kill, a full disk or another program's save costs them nothing."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import ImageError, StorageError
from ..storage import PARTIAL_PREFIX, unique_name

_PARTIAL = f"{PARTIAL_PREFIX}neighbourcap-"
_ABANDONED_AFTER_SECONDS = 3600  # until then, another process may be writing it
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)

Version = tuple[int, ...] | None


def version_of(path: Path) -> Version:
    """Changes whenever the file does. None if there is no such file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it isn't a regular file")
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def left_alone(path: Path) -> Iterator[None]:
    """A fault of this file skips its photo. One that every file would meet stops the job."""
    try:
        yield
    except (ImageError, StorageError):
        raise
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        if getattr(error, "errno", None) in _NO_ROOM:
            raise StorageError(f"Couldn't write {path}: {cause}. The captions so far are kept.") from error
        raise ImageError(f"{path} is left as it is: {cause}.") from None


@contextmanager
def replacing(path: Path, version: Version, suffix: str = "") -> Iterator[Path]:
    """Yield a hidden path, which takes the place of `path` if that is still at `version`. A link stays a link."""
    target = path.resolve() if path.is_symlink() else path.absolute()
    if version and not os.access(target, os.W_OK):
        raise ValueError("it is read-only")
    partial = target.with_name(f"{_PARTIAL}{unique_name()}{suffix}")
    try:
        yield partial
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())
        if version:
            _copy_ownership(target, partial)
        if version_of(target) != version:
            raise ValueError("another program has just changed it")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_if_abandoned(entry: os.DirEntry[str]) -> None:
    """Clear away what a killed job was writing."""
    if entry.name.startswith(_PARTIAL):
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                Path(entry).unlink()


def _copy_ownership(source: Path, target: Path) -> None:
    """With the permissions and extended attributes. Not every file system has them."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(target, source.stat().st_uid, source.stat().st_gid)
    with suppress(OSError):
        shutil.copystat(source, target)
        os.utime(target)  # photo managers and backups notice a change by its date
