"""Atomic writes, content digests and format versions."""

import filecmp
import hashlib
import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock
from safetensors import SafetensorError

from .errors import NeighbourcapError, StorageError

# The newest version of each stored format. A reader opens that one and every earlier one.
FORMAT_VERSIONS = {"model": 2, "memory": 3, "feature cache": 1, "checkpoint": 1}
PARTIAL_PREFIX = ".partial-"


def check_format(kind: str, version: object, where: object) -> None:
    if not isinstance(version, int) or version < 1:
        raise StorageError(f"{where} is damaged or isn't a neighbourcap {kind}: it has no valid format version.")
    if version > FORMAT_VERSIONS[kind]:
        raise StorageError(
            f"{where} is a {kind} of format {version}, and this release reads up to format {FORMAT_VERSIONS[kind]}. "
            "Upgrade neighbourcap to open it."
        )


def digest_bytes(content: bytes | bytearray | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def digest_stream(stream: Any) -> str:
    return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as stream:
        return digest_stream(stream)


def digest_json(value: Any) -> str:
    return digest_bytes(json.dumps(value, sort_keys=True, default=str).encode())


def unique_name() -> str:
    return uuid.uuid4().hex[:16]


@contextmanager
def naming_damage(what: str) -> Iterator[None]:
    """The libraries report a damaged file in many ways, some as a bare Exception and without its name."""
    try:
        yield
    except (NeighbourcapError, TypeError):  # the latter is a wrong argument
        raise
    except Exception as error:
        raise StorageError(f"{what} is damaged or cut off: {error}") from error


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """A failure names `target`, and not the lock or temporary file that met it."""
    try:
        yield
    except StorageError:
        raise
    except (OSError, SafetensorError) as error:
        raise StorageError(f"Couldn't write {target}: {getattr(error, 'strerror', None) or error}.") from error


def hold_lock(folder: Path, name: str) -> Any:
    """Wait for the lock `name` in `folder`, which is made if need be. The result's `with` block releases it."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / name).acquire()


@contextmanager
def _partial(target: Path, path: Path) -> Iterator[Path]:
    """Yield `path` to write to, and remove whatever is left of it."""
    try:
        with writing(target):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
    finally:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.exists():
            path.unlink()


def _give_usual_permissions(file: Path) -> None:
    """safetensors leaves a file to its owner alone, so a server under another account couldn't load the model."""
    with _partial(file, file.with_name(f"{PARTIAL_PREFIX}{unique_name()}")) as new_file:
        new_file.touch()
        with suppress(OSError):  # some file systems have no permissions
            shutil.copymode(new_file, file)


def _flush(path: Path) -> None:
    for file in list(path.rglob("*")) if path.is_dir() else [path]:
        if file.suffix == ".safetensors" and file.stat().st_nlink == 1:
            _give_usual_permissions(file)
        # Windows flushes only files that are open for writing; a linked read-only file is on disk already.
        if file.is_file() and os.access(file, os.W_OK):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


def _replace(target: Path, path: Path) -> None:
    """A file that has these bytes already stays, since Windows can't replace one that a reader has mapped."""
    if not (target.is_file() and filecmp.cmp(path, target, shallow=False)):
        path.replace(target)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a new folder, which becomes `target` only when it is whole."""
    with _partial(target, target.with_name(f"{PARTIAL_PREFIX}{unique_name()}-{target.name}")) as path:
        yield path
        _flush(path)
        _replace(target, path)


@contextmanager
def atomic_files(folder: Path) -> Iterator[Path]:
    """Yield a staging folder. Once all of its files are whole, each replaces its namesake in `folder`."""
    with _partial(folder, folder / f"{PARTIAL_PREFIX}{unique_name()}") as staging:
        staging.mkdir()
        yield staging
        _flush(staging)
        for file in sorted(staging.iterdir()):
            _replace(folder / file.name, file)


def remove_partials(folder: Path) -> None:
    """Remove what killed writers left behind. The caller must be the folder's only writer."""
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def remove_folder(folder: Path) -> None:
    """Rename first, so that a kill never leaves half a folder under its real name."""
    shutil.rmtree(folder.rename(folder.with_name(f"{PARTIAL_PREFIX}{unique_name()}")))


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Share the bytes of a file that is never changed in place, where the file system allows it."""
    try:
        os.link(Path(source).resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def open_database(file: Path, **options: Any) -> sqlite3.Connection:
    """They list people's photos. So only the owner may read one, and the group if it may write to the folder."""
    mode = 0o660 if file.parent.stat().st_mode & 0o020 else 0o600
    with suppress(FileExistsError):
        file.touch(mode, exist_ok=False)
    with suppress(OSError):  # it may be another member's
        if file.stat().st_mode & 0o777 != mode:
            file.chmod(mode)
    return sqlite3.connect(file, **options)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object that this package wrote."""
    try:
        value = json.loads(path.read_text(encoding="utf-8"))
    except OSError as error:
        raise StorageError(f"Couldn't read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise StorageError(f"{path} is damaged or cut off: {error}.") from error
    if not isinstance(value, dict):
        raise StorageError(f"{path} is damaged: it should hold a JSON object.")
    return value
