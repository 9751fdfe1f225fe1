"""Time a large memory of made-up keys: opening, one query, one addition and one removal; and its recall@10.

The keys imitate a backbone's: a common offset, a falling spectrum, and overlapping topics of very uneven size with
subtopics in them.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from neighbourcap import NeighbourMemory, remove_from_memory
from neighbourcap.memory.editing import as_taught, compacted
from neighbourcap.memory.memory import Identity
from neighbourcap.memory.search import to_vectors
from neighbourcap.memory.segment import MemoryEntry
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec
from neighbourcap.teaching.new_entries import Photo, changed_entries

WIDTH, TOPICS, SUBTOPICS, QUERIES, CHUNK = 768, 300, 20_000, 200, 20_000


class World:
    def __init__(self) -> None:
        self.random = torch.Generator().manual_seed(0)
        self.spectrum = torch.arange(1, WIDTH + 1) ** -0.4
        self.offset, topics = 1.5 * self.noise(1), self.noise(TOPICS)
        parents = torch.multinomial(1 / torch.arange(5.0, TOPICS + 5), SUBTOPICS, True, generator=self.random)
        self.centres = 0.55 * topics[parents] + 0.45 * self.noise(SUBTOPICS)

    def noise(self, count: int) -> torch.Tensor:
        return torch.randn(count, WIDTH, generator=self.random) * self.spectrum

    def keys(self, count: int) -> np.ndarray:
        chosen = torch.randint(SUBTOPICS, (count,), generator=self.random)
        return (self.offset + self.centres[chosen] + 0.7 * self.noise(count)).numpy()

    def entries(self, first: int, count: int) -> Iterator[MemoryEntry]:
        for start in range(first, first + count, CHUNK):
            for row, key in enumerate(self.keys(min(CHUNK, first + count - start)), start):
                yield MemoryEntry(
                    f"{row}.jpg",
                    [f"Made-up caption {n} of photo {row}." for n in range(5)],
                    key,
                    key[None],
                    f"{row:032x}",
                )


def true_nearest(memory: NeighbourMemory, queries: np.ndarray) -> np.ndarray:
    centre = (sum(s.keys[:].sum(0, dtype=np.float64) for s in memory.segments) / len(memory)).astype(np.float32)
    asked = to_vectors(queries, centre, "cosine")
    similarities = [asked @ to_vectors(segment.keys[:], centre, "cosine").T for segment in memory.segments]
    return torch.from_numpy(np.concatenate(similarities, axis=1)).topk(10).indices.numpy()


def resident_megabytes() -> float | None:
    """Mapped files aside. Only Linux tells."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("RssAnon:")[1].split()[0]) / 1024 if status.exists() else None


def measure(size: int, folder: Path) -> dict[str, object]:
    world, began = World(), time.perf_counter()
    empty = NeighbourMemory(RegionExtractor(FeatureSpec(WIDTH)), "cosine", 1)
    empty.extended(world.entries(0, size), size, folder).save(folder)
    report: dict[str, object] = {"entries": size, "build_s": time.perf_counter() - began}

    queries, before, began = world.keys(QUERIES), resident_megabytes(), time.perf_counter()
    memory = NeighbourMemory.load(folder)
    memory.search(queries[:1], 10)
    report |= {"search": memory.info()["search"], "open_and_first_query_s": time.perf_counter() - began}
    found, durations, nearest = [], [], []
    for query in queries:
        began = time.perf_counter()
        rows, distances = memory.search(query[None], 10)
        durations.append(time.perf_counter() - began)
        found.append(set(rows[0].tolist()))
        nearest.append(float(distances[0, 0]))
    after = resident_megabytes()
    report |= {
        "query_ms": 1000 * statistics.median(durations),
        "added_resident_mb": after and before and after - before,
    }
    truth = true_nearest(memory, queries).tolist()
    report["recall_at_10"] = statistics.mean(len(rows & {*true}) for rows, true in zip(found, truth, strict=True)) / 10
    report["median_nearest_distance"] = statistics.median(nearest)

    began = time.perf_counter()
    memory = NeighbourMemory.load(folder)
    changed_entries(memory, [Photo(Identity(f"{size}.jpg", "a new digest"), None, ["A caption."])], replace=False)
    compacted(as_taught(memory.extended(world.entries(size, 1), 1, folder), memory), folder).save(folder)
    report["add_one_s"], began = time.perf_counter() - began, time.perf_counter()
    remove_from_memory(folder, "0.jpg")
    return report | {"remove_one_s": time.perf_counter() - began}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=[100_000, 1_000_000])
    for size in parser.parse_args().entries:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(measure(size, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
