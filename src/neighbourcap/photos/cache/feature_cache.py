"""Regions on disk in float16, keyed by an image's content and shared by all runs."""

import logging
import os
import shutil
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout
from huggingface_hub import constants

from ...errors import StorageError
from ...storage import (
    FORMAT_VERSIONS,
    atomic_path,
    check_format,
    digest_bytes,
    digest_json,
    hold_lock,
    naming_damage,
    read_json,
    remove_folder,
    unique_name,
    write_json,
    writing,
)

if TYPE_CHECKING:
    from ..feature_spec import FeatureSpec
from .cache_index import CacheIndex, Place

logger = logging.getLogger(__name__)
_DESCRIPTION = "features.json"
_GATE = ".gate.lock"  # held while a cache is opened or pruned
CacheDir = str | os.PathLike[str] | None


def cache_root(cache_dir: CacheDir = None) -> Path:
    return Path(
        cache_dir or os.environ.get("NEIGHBOURCAP_CACHE") or Path(constants.HF_HOME, "neighbourcap")
    ).expanduser()


def _give_up(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


class FeatureCache:
    """One folder per `FeatureSpec`. A shard is an array of regions and a list of its images, which is written last."""

    def __init__(self, spec: "FeatureSpec", cache_dir: CacheDir = None) -> None:
        self.spec = spec
        self.folder = cache_root(cache_dir) / spec.fingerprint[:16]
        self._places: dict[str, Place] = {}  # of the images that were found whole
        self._damaged: set[str] = set()
        with hold_lock(self.folder.parent, _GATE), writing(self.folder):
            # Held until this object is closed or goes, so that pruning leaves a cache in use alone.
            use = FileLock(self.folder / "locks" / f"user-{unique_name()}", thread_local=False)
            use.acquire()
            self.close = weakref.finalize(self, _give_up, use)
            description = self.folder / _DESCRIPTION
            if description.exists():
                check_format("feature cache", read_json(description).get("format_version"), self.folder)
            else:
                write_json(description, {"format_version": FORMAT_VERSIONS["feature cache"], "features": asdict(spec)})
            self._index = CacheIndex(self.folder)

    def __contains__(self, digest: str) -> bool:
        """An image whose regions are damaged counts as missing, so that it is extracted again."""
        if digest not in self._places and (place := self._index.find(digest)) and self._whole(place) is not None:
            self._places[digest] = place
        return digest in self._places

    def lists(self, digest: str) -> bool:
        """Whether the image was stored, without reading it."""
        return self._index.find(digest) is not None

    def get(self, digest: str) -> np.ndarray | None:
        """For images that are read once: unlike `in`, it remembers nothing about them."""
        return self._whole(place) if (place := self._index.find(digest)) else None

    def _whole(self, place: Place) -> np.ndarray | None:
        try:
            return self._read(place)
        except StorageError as error:
            if place.shard not in self._damaged:
                logger.warning("%s What it lost is extracted again.", error)
            self._damaged.add(place.shard)
            return None

    def __getitem__(self, digest: str) -> np.ndarray:
        """(regions, width)"""
        if digest not in self:
            raise StorageError(f"The feature cache {self.folder} lacks the image {digest}.")
        return self._read(self._places[digest])

    def _read(self, place: Place) -> np.ndarray:
        path, content = self.folder / f"{place.shard}.npy", bytearray(place.size)
        with naming_damage(f"The cache file {path}"), path.open("rb") as stream:
            stream.seek(place.start)
            if stream.readinto(content) < place.size:
                raise EOFError("it ends too soon.")
            regions = np.frombuffer(content, "<f2").reshape(-1, self.spec.width)
            if not (digest_bytes(content) == place.checksum if place.checksum else np.isfinite(regions).all()):
                raise ValueError("its numbers have changed.")
        return regions

    def add(self, images: Mapping[str, np.ndarray]) -> None:
        name, halves = f"shard-{unique_name()}", {digest: regions.astype("<f2") for digest, regions in images.items()}
        counts = {digest: len(regions) for digest, regions in halves.items()}
        with atomic_path(self.folder / f"{name}.npy") as partial:
            np.save(partial, np.concatenate(list(halves.values())))
        self._index.add(name, counts, {digest: digest_bytes(regions.tobytes()) for digest, regions in halves.items()})
        write_json(self.folder / f"{name}.json", counts)

    def work_lock(self, digests: Sequence[str]) -> FileLock:
        """Taken by whoever extracts these images, so that two runs split the work and don't repeat it."""
        return FileLock(self.folder / "locks" / f"work-{digest_json(list(digests))[:2]}")  # so that few files pile up

    def check_space(self, needed: int, images: int) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise StorageError(
                f"The features of {images} images need {needed / 1e9:.2f} GB, and {self.folder.parent} has "
                f"{free / 1e9:.2f} GB free. Move the cache with --cache_dir, "
                "or free space with `neighbourcap cache prune`."
            )


def list_caches(cache_dir: CacheDir = None) -> Iterator[dict[str, Any]]:
    for description in sorted(cache_root(cache_dir).glob(f"[!.]*/{_DESCRIPTION}")):
        folder, features = description.parent, read_json(description).get("features", {})
        yield {
            "id": folder.name,
            "backbone": features.get("backbone"),
            "grid": features.get("grid"),
            "images": len({digest for index in folder.glob("shard-*.json") for digest in read_json(index)}),
            "bytes": sum(file.stat().st_size for pattern in ("*shard-*", "*.sqlite3") for file in folder.glob(pattern)),
        }


def prune_cache(cache_id: str, cache_dir: CacheDir = None) -> None:
    folder = cache_root(cache_dir) / cache_id
    with hold_lock(folder.parent, _GATE), writing(folder):
        for user in folder.glob("locks/user-*"):
            try:
                FileLock(user).acquire(blocking=False).lock.release()
            except Timeout:
                raise StorageError(f"The cache {cache_id} is in use by a running process, so it stays.") from None
        remove_folder(folder)
