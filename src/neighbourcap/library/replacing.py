"""Replacing a person's file, so that a kill, a full disk or another program's save costs them nothing."""

import errno
import os
import platform
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import ImageError, StorageError
from ..storage import PARTIAL_PREFIX, digest_bytes, unique_name

_PARTIAL = f"{PARTIAL_PREFIX}neighbourcap-"
_ON_THIS_MACHINE = f"{_PARTIAL}{digest_bytes(platform.node().encode())[:8]}-"
_ABANDONED_AFTER_SECONDS = 3600  # until then, another machine may be writing it
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)

Version = tuple[int, ...] | None


class ChangedMeanwhileError(ImageError):
    """Reading the file again and starting over may succeed."""


def version_of(path: Path) -> Version:
    """Changes whenever the file does. None if there is no such file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it isn't a regular file")
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def left_alone(path: Path, advice: str = "") -> Iterator[None]:
    """A fault of this file skips its photo. One that every file would meet stops the job."""
    try:
        yield
    except (ImageError, StorageError):
        raise
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        if getattr(error, "errno", None) in _NO_ROOM:
            raise StorageError(f"Couldn't write {path}: {cause}. The captions so far are kept.") from error
        raise ImageError(f"{path} is left as it is: {cause}. {advice}".strip()) from None


@dataclass(frozen=True)
class Replacement:
    """Of a file that was read at `version`. A dry run takes every step but the last, in the temporary folder."""

    path: Path
    version: Version
    model: Path  # a new file is as private as this one
    dry_run: bool = False

    @contextmanager
    def copy(self, keeps_date: bool = False) -> Iterator[Path]:
        """Yield a hidden, private file, which then takes the file's place. A link stays a link."""
        target = self.path.resolve() if self.path.is_symlink() else self.path.absolute()
        self._check_writable(target)
        folder = Path(tempfile.gettempdir()) if self.dry_run else target.parent
        partial = folder / f"{_ON_THIS_MACHINE}{os.getpid()}-{unique_name()}"
        try:
            partial.touch(0o600, exist_ok=False)
            yield partial
            with partial.open("rb+") as stream:
                os.fsync(stream.fileno())
            _copy_ownership(target, partial, keeps_date) if self.version else share_like(self.model, partial)
            self._check_unchanged()
            if not self.dry_run:
                partial.replace(target)
        except (OSError, ValueError):
            self._check_unchanged()  # which would explain any other failure
            raise
        finally:
            partial.unlink(missing_ok=True)

    def remove(self) -> None:
        if self.version:
            self._check_writable(self.path.absolute())
            self._check_unchanged()
            if not self.dry_run:
                self.path.unlink()

    def _check_writable(self, target: Path) -> None:
        if self.version and not os.access(target, os.W_OK):
            raise ValueError("it is read-only")
        if self.dry_run and not os.access(target.parent, os.W_OK):
            raise ValueError("its folder is read-only")

    def _check_unchanged(self) -> None:
        if version_of(self.path) != self.version:
            raise ChangedMeanwhileError(f"{self.path} is left as it is: another program has just changed it.")


def remove_if_abandoned(entry: os.DirEntry[str]) -> None:
    """Clear away what a killed job was writing."""
    if entry.name.startswith(_PARTIAL):
        with suppress(OSError):
            process = re.match(rf"{re.escape(_ON_THIS_MACHINE)}(\d+)-", entry.name) if os.name == "posix" else None
            if (
                _has_ended(int(process[1]))
                if process
                else time.time() - entry.stat().st_mtime > _ABANDONED_AFTER_SECONDS
            ):
                Path(entry).unlink()


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def share_like(model: Path, new: Path) -> None:
    """Whoever may read or write `model` may do so with `new`, and nobody else."""
    status = model.stat()
    _chown(new, status)
    rights = 0o644 if status.st_mode & stat.S_ISVTX else 0o666  # in a sticky folder, a file is its owner's alone
    mode = stat.S_IMODE(status.st_mode) if new.is_dir() else status.st_mode & rights | 0o600
    with suppress(OSError):  # not every file system has permissions
        new.chmod(mode if new.stat().st_gid == status.st_gid else mode & ~0o070 | (mode & 0o007) << 3)


def _chown(path: Path, like: os.stat_result) -> None:
    """Only root may give a file away, but its owner may choose among their own groups."""
    for owner in (like.st_uid, -1) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(path, owner, like.st_gid)
            return


def _copy_ownership(source: Path, target: Path, keeps_date: bool) -> None:
    """With the permissions and extended attributes. Not every file system has them."""
    _chown(target, old := source.stat())
    if (new := target.stat()).st_gid != old.st_gid:
        raise ValueError("it would lose its group, of which you aren't a member")
    if new.st_uid != old.st_uid and not _owner_keeps_access(old):
        raise ValueError("it would become yours, and its owner would be locked out")
    with suppress(OSError):
        shutil.copystat(source, target)
    if not keeps_date:
        os.utime(target)  # photo managers and backups notice a change by its date
    elif abs(target.stat().st_mtime - old.st_mtime) > 2:
        raise ValueError("its file system wouldn't let it keep its date")


def _owner_keeps_access(status: os.stat_result) -> bool:
    import pwd

    rights = status.st_mode >> 3  # the group's
    with suppress(KeyError):  # a network drive's accounts may be unknown here
        owner = pwd.getpwuid(status.st_uid)
        if status.st_gid not in os.getgrouplist(owner.pw_name, owner.pw_gid):
            rights = status.st_mode
    return status.st_uid == 0 or not status.st_mode >> 6 & 0o6 & ~rights
