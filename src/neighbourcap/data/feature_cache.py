"""Regions on disk in float16, keyed by an image's content and shared by all runs."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from huggingface_hub import constants

from ..errors import StorageError
from ..storage import (
    FORMAT_VERSIONS,
    atomic_path,
    check_format,
    digest_json,
    read_json,
    remove_folder,
    unique_name,
    write_json,
)
from ..vision.feature_spec import FeatureSpec

_DESCRIPTION = "features.json"
_GATE = ".gate.lock"  # held while a cache is opened or pruned
CacheDir = str | os.PathLike[str] | None


def cache_root(cache_dir: CacheDir = None) -> Path:
    return Path(
        cache_dir or os.environ.get("NEIGHBOURCAP_CACHE") or Path(constants.HF_HOME, "neighbourcap")
    ).expanduser()


class FeatureCache:
    """One folder per `FeatureSpec`. A shard is an array of regions and an index, which is written last."""

    def __init__(self, spec: FeatureSpec, cache_dir: CacheDir = None) -> None:
        self.spec = spec
        self.folder = cache_root(cache_dir) / spec.fingerprint[:16]
        self._places: dict[str, tuple[Path, int, int]] = {}  # file, byte offset, regions
        self._known_shards: set[Path] = set()
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.parent / _GATE):
            # Held until this object goes, so that pruning leaves a cache in use alone.
            self._use = FileLock(self.folder / "locks" / f"user-{unique_name()}", thread_local=False)
            self._use.acquire()
            description = self.folder / _DESCRIPTION
            if description.exists():
                check_format("feature cache", read_json(description).get("format_version"), self.folder)
            else:
                write_json(description, {"format_version": FORMAT_VERSIONS["feature cache"], "features": asdict(spec)})
        self.refresh()

    def __contains__(self, digest: str) -> bool:
        return digest in self._places

    def __getitem__(self, digest: str) -> np.ndarray:
        """(regions, width). Mapped for this read only: a large cache has more shards than a process may keep open."""
        path, offset, count = self._places[digest]
        return np.array(np.memmap(path, "<f2", "r", offset, (count, self.spec.width)))

    def refresh(self) -> None:
        """Take note of shards that other processes have finished."""
        for index in sorted(set(self.folder.glob("shard-*.json")) - self._known_shards):
            try:
                counts, path = read_json(index), index.with_suffix(".npy")
                regions = np.load(path, mmap_mode="r", allow_pickle=False)
            except (OSError, ValueError, EOFError):
                continue  # its images are extracted again
            offset = regions.offset
            for digest, count in counts.items():
                self._places.setdefault(digest, (path, offset, count))
                offset += count * self.spec.width * regions.itemsize
            self._known_shards.add(index)

    def add(self, images: Mapping[str, np.ndarray]) -> None:
        name = f"shard-{unique_name()}"
        with atomic_path(self.folder / f"{name}.npy") as partial:
            np.save(partial, np.concatenate(list(images.values())).astype("<f2"))
        write_json(self.folder / f"{name}.json", {digest: len(regions) for digest, regions in images.items()})
        self.refresh()

    def work_lock(self, digests: Sequence[str]) -> FileLock:
        """Taken by whoever extracts these images, so that two runs split the work and don't repeat it."""
        return FileLock(self.folder / "locks" / f"work-{digest_json(list(digests))}")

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
            "bytes": sum(file.stat().st_size for file in folder.glob("*shard-*")),
        }


def prune_cache(cache_id: str, cache_dir: CacheDir = None) -> None:
    folder = cache_root(cache_dir) / cache_id
    with FileLock(folder.parent / _GATE):
        for user in folder.glob("locks/user-*"):
            try:
                FileLock(user).acquire(blocking=False).lock.release()
            except Timeout:
                raise StorageError(f"The cache {cache_id} is in use by a running process, so it stays.") from None
        remove_folder(folder)
