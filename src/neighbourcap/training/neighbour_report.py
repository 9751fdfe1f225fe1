"""Whether neighbours will help on a data set, known before any training."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.extraction import CachedSplit
from ..data.neighbours import find_neighbours, remember
from ..memory.distances import METRICS
from ..memory.memory import NO_NEIGHBOUR, NeighbourMemory
from ..memory.retriever import RETRIEVED_ENTRIES
from ..metrics.reward import CiderReward
from ..metrics.scores import score_captions
from ..models.search.consensus import cider_of
from ..photos.extractor import RegionExtractor
from ..storage import atomic_path

MOST_NEIGHBOURS = 15
NEAR_COPY_DISTANCE = 0.1
_HUB_RANK = 10
_SHOWN = 20


def report_neighbours(splits: Mapping[str, CachedSplit], extractor: RegionExtractor, queried: str) -> dict[str, Any]:
    """`splits["train"]` is the memory, and the split `queried` is captioned from it."""
    train, queries = splits["train"], splits[queried]
    report: dict[str, Any] = {"memory_entries": len(train), "split": queried, "images": len(queries), "metrics": {}}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for metric in METRICS:
            memory = remember(NeighbourMemory(extractor, metric, 1, exact=True), train, Path(folder))
            rows = find_neighbours(queries, memory, MOST_NEIGHBOURS)[0]
            report["metrics"][metric] = {
                "retrieval_alone": retrieval_scores(memory, queries, rows),
                "hubness": _hubness(memory, find_neighbours(train, memory, _HUB_RANK)[0]),
            }
            if metric == "cosine":
                report["cider_by_neighbours"] = _cider_by_count(memory, queries, rows)
                report["near_copies"] = {name: _near_copies(memory, s) for name, s in splits.items() if s is not train}
                chance = np.random.default_rng(0).integers(len(memory), size=rows.shape)
                report["random_neighbours"] = retrieval_scores(memory, queries, chance)
    return report


def retrieved_captions(memory: NeighbourMemory, rows: np.ndarray) -> list[str]:
    """Retrieval alone: of the captions of an image's nine neighbours, the one that agrees most with the others."""
    chosen = []
    for image in rows[:, :RETRIEVED_ENTRIES].tolist():
        candidates = _captions_at(memory, image) or [""]
        agreement = cider_of(memory).pairwise(candidates, candidates)
        chosen.append(candidates[int(np.argmax(agreement.sum(1) - agreement.diagonal()))])
    return chosen


def retrieval_scores(memory: NeighbourMemory, queries: CachedSplit, rows: np.ndarray) -> dict[str, float]:
    ids, references = queries.table["image_id"][:], queries.table["captions"][:]
    captions = dict(zip(ids, retrieved_captions(memory, rows), strict=True))
    scores = score_captions(captions, dict(zip(ids, references, strict=True)), metrics=["bleu_4", "cider"])
    return {name: scores[name] for name in ("bleu_4", "cider")}


def _captions_at(memory: NeighbourMemory, rows: Sequence[int]) -> list[str]:
    return [caption for row in rows if row != NO_NEIGHBOUR for caption in memory[row].captions]


def _cider_by_count(memory: NeighbourMemory, queries: CachedSplit, rows: np.ndarray) -> list[dict[str, float]]:
    """Figure 1 of *Neighbours Matter*: the best, mean and worst caption of the n nearest, averaged over images."""
    references = queries.table["captions"][:]
    cider, curves = CiderReward(references), []
    for own, image in zip(references, rows.tolist(), strict=True):
        if not (captions := _captions_at(memory, image)):
            continue
        scores = 100 * cider.pairwise(captions, own).mean(1)
        ends = np.cumsum([len(_captions_at(memory, [row])) for row in image])
        curves.append([(scores[:end].max(), scores[:end].mean(), scores[:end].min()) for end in ends])
    means = np.mean(curves, axis=0).tolist() if curves else []
    return [dict(zip(("n", "max", "mean", "min"), (n, *row), strict=True)) for n, row in enumerate(means, start=1)]


def _hubness(memory: NeighbourMemory, rows: np.ndarray) -> dict[str, Any]:
    """From how often each entry is among the ten nearest of the others."""
    counts = np.bincount(rows[rows != NO_NEIGHBOUR], minlength=len(memory))
    return {
        "skewness": float(((counts - counts.mean()) ** 3).mean() / (counts.std() ** 3 or 1)),
        "never_retrieved_percent": 100 * float((counts == 0).mean()),
        "hubs": {memory[row].image_id: int(counts[row]) for row in np.argsort(-counts, kind="stable")[:3].tolist()},
    }


def _near_copies(memory: NeighbourMemory, split: CachedSplit) -> dict[str, Any]:
    """Held-out images that are all but in the training split, which flatter every score."""
    keys = np.stack([memory.key_of(split.regions(row)) for row in range(len(split))])
    rows, distances = (part[:, 0] for part in memory.search(keys, 1))
    close = [row for row in np.argsort(distances, kind="stable").tolist() if distances[row] < NEAR_COPY_DISTANCE]
    pairs = [
        {
            "image_id": split.table[row]["image_id"],
            "train_image_id": memory[int(rows[row])].image_id,
            "distance": float(distances[row]),
        }
        for row in close[:_SHOWN]
    ]
    return {"count": len(close), "closest": pairs}


def plot_cider_by_count(points: Sequence[Mapping[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.subplots()
    for key, label in (("max", "Maximum"), ("mean", "Mean"), ("min", "Minimum")):
        axes.plot([point["n"] for point in points], [point[key] for point in points], "o-", markersize=3, label=label)
    axes.set(title="CIDEr of the neighbours' captions", xlabel="Neighbours", ylabel="CIDEr")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=130)
