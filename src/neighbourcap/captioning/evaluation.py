"""Captioning a whole split from cached features with the pipeline, and scoring the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm

from ..data.extraction import CachedSplit, cache_features
from ..data.processes import Processes
from ..errors import DataError
from ..metrics.scores import score_captions
from ..models.captioner import Captioner
from ..models.ensemble import load_captioner
from ..models.images import PreparedImage
from ..photos.cache.feature_cache import CacheDir
from .pipeline import CaptionPipeline


@dataclass
class Predictions:
    """All keyed by image id."""

    results: dict[str, dict[str, Any]]  # the pipeline's
    references: dict[str, list[str]]

    @property
    def captions(self) -> dict[str, str]:
        return {image_id: result["generated_text"] for image_id, result in self.results.items()}


def cached_splits(
    model: Captioner, dataset: Dataset, cache_dir: CacheDir, processes: Processes, strict: bool = False
) -> list[CachedSplit]:
    """One for each of the model's extractors."""
    return [cache_features(dataset, extractor, cache_dir, processes, strict) for extractor in model.extractors]


def predict(
    model: Captioner,
    splits: Sequence[CachedSplit],
    processes: Processes,
    batch_size: int,
    limit: int | None = None,
    stop: Event | None = None,
    **options: Any,
) -> Predictions:
    """Each process captions its share, and all get the whole result, with every image once."""
    if not len(splits[0]):
        raise DataError("None of the images could be read.")
    by_features = {extractor.spec.fingerprint: split for extractor, split in zip(model.extractors, splits, strict=True)}
    identities, mine = splits[0].identities(), processes.share(range(len(splits[0]))[:limit])

    def image(row: int) -> PreparedImage:
        regions = {name: torch.from_numpy(split.regions(row)) for name, split in by_features.items()}
        return PreparedImage(regions=regions, identity=identities[row])

    was_training, pipe = model.training, CaptionPipeline(model.eval(), device=model.device)
    stream = pipe(map(image, mine), batch_size, **{f"return_{name}": True for name in pipe.reports} | options)
    done = []
    for row in tqdm(mine, "Captioning", unit="image", delay=5, leave=False, disable=not processes.is_main):
        if stop is not None and stop.is_set():
            break
        done.append((row, next(stream)[0]))
    model.train(was_training)

    results, references = (
        dict(pair for share in processes.gather(done) for pair in share),
        splits[0].table["captions"][:],
    )
    ids = {row: str(identities[row].image_id) for row in sorted(results)}
    return Predictions({ids[row]: results[row] for row in ids}, {ids[row]: references[row] for row in ids})


def score_predictions(model: Captioner, predictions: Predictions, **score_options: Any) -> dict[str, Any]:
    scores = score_captions(predictions.captions, predictions.references, **score_options)
    for name in model.reports:
        values = {image_id: result[name] for image_id, result in predictions.results.items()}
        scores |= model.score_report(name, values, predictions.references)
    return scores


def evaluate_model(
    model: Any,
    dataset: Dataset,
    *,
    metrics: Sequence[str] | None = None,
    batch_size: int = 32,
    cache_dir: CacheDir = None,
    **generate_kwargs: Any,
) -> dict[str, Any]:
    """The scores of a model, a folder or a Hub id on one split. No image is its own neighbour."""
    captioner = load_captioner(model)
    processes = Processes.alone(model=captioner)
    splits = cached_splits(captioner.to(processes.device), dataset, cache_dir, processes)
    predictions = predict(captioner, splits, processes, batch_size, **generate_kwargs)
    return score_predictions(captioner, predictions, metrics=metrics)
