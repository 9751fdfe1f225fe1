"""What a memory's folder holds. Describing it needs no backbone, and so doesn't import torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import StorageError, unknown_choice
from .approximate import Codes
from .distances import METRICS
from .folder import MANIFEST, read_manifest
from .names.stored import Name, name_file
from .search import uses_faiss
from .segment import Segment


@contextmanager
def naming_manifest(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{folder / MANIFEST} is damaged: {error!r}.") from error


@dataclass(frozen=True)
class Contents:
    """The fields of a `NeighbourMemory`, with those of a `FeatureSpec` in place of its extractor."""

    features: dict[str, Any]
    metric: str
    num_regions: int
    exact: bool
    segments: Sequence[Segment]
    codes: Codes | None
    names: Sequence[Name]
    taught: frozenset[str] = frozenset()
    notes_teaching: bool = True

    @classmethod
    def read(cls, folder: Path) -> "Contents":
        while True:
            manifest = read_manifest(folder)
            try:
                return cls._open(folder, manifest)
            except StorageError:
                if read_manifest(folder) == manifest:  # or else an edit has just replaced its files
                    raise

    @classmethod
    def _open(cls, folder: Path, manifest: dict[str, Any]) -> "Contents":
        with naming_manifest(folder):
            features, metric, num_regions, exact = (
                manifest[key] for key in ("features", "metric", "num_regions", "exact")
            )
            if metric not in METRICS:
                raise unknown_choice("retrieval metric", metric, METRICS)
            checksums, quantiser = dict(manifest.get("checksums", {})), manifest["quantiser"]
            regions = dict.fromkeys(manifest["segments"], num_regions)
            regions |= dict.fromkeys(manifest["segments_without_photos"], 0)
            segments = [
                Segment.open(folder, name, regions[name], features["width"], checksums) for name in manifest["segments"]
            ]
            codes = Codes.open(folder, quantiser, segments, checksums) if quantiser else None
            teaching = frozenset(manifest["taught_segments"]), bool(manifest["notes_teaching"])
        names = [Name.read(folder / name_file(stem)) for stem in manifest["names"]]
        return cls(features, metric, num_regions, exact, segments, codes, names, *teaching)

    @property
    def image_ids(self) -> list[str]:
        return [image_id for segment in self.segments for image_id in segment.column("image_id").to_pylist()]

    @property
    def is_approximate(self) -> bool:
        return self.codes is not None and self.codes.cover(self.segments) and uses_faiss()

    def info(self) -> dict[str, Any]:
        without_photo = sum(len(segment) for segment in self.segments if not segment.num_regions)
        return {
            "entries": sum(map(len, self.segments)),
            **({"entries_without_photo": without_photo} if without_photo else {}),
            **({"names": len(self.names)} if self.names else {}),
            "backbone": self.features.get("backbone"),
            "width": self.features["width"],
            "regions_per_entry": self.num_regions,
            "metric": self.metric,
            "search": "approximate" if self.is_approximate else "exact",
            "segments": len(self.segments),
        }
