"""Captioning a whole split from cached features with the pipeline, and scoring the result."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm

from ..data.extraction import CachedSplit, cache_features
from ..data.image_sources import ImageSources
from ..data.processes import Processes
from ..errors import DataError
from ..metrics.scores import score_captions
from ..models.captioner import Captioner
from ..models.images import PreparedImage
from ..photos.cache.feature_cache import CacheDir
from .pipeline import CaptionPipeline, as_pipeline
from .reader import Reader

logger = logging.getLogger(__name__)


@dataclass
class Predictions:
    """All keyed by image id."""

    results: dict[str, dict[str, Any]]  # the pipeline's
    references: dict[str, list[str]]

    @property
    def captions(self) -> dict[str, str]:
        return {image_id: result["generated_text"] for image_id, result in self.results.items()}


def cached_splits(
    model: Captioner | Reader, dataset: Dataset, cache_dir: CacheDir, processes: Processes, strict: bool = False
) -> list[CachedSplit]:
    """One for each of the model's extractors."""
    return [cache_features(dataset, extractor, cache_dir, processes, strict) for extractor in model.extractors]


def predict(
    model: Captioner | CaptionPipeline,
    splits: Sequence[CachedSplit],
    processes: Processes,
    batch_size: int,
    limit: int | None = None,
    stop: Event | None = None,
    dataset: Dataset | None = None,
    **options: Any,
) -> Predictions:
    """Each process captions its share, and all get the whole result, with every image once.

    A writer that reads the photos itself needs the `dataset` that the splits came from.
    """
    if not len(splits[0]):
        raise DataError("None of the images could be read.")
    was_training = getattr(model, "training", False)
    pipe = model if isinstance(model, CaptionPipeline) else CaptionPipeline(model.eval(), device=model.device)
    by_features = {each.spec.fingerprint: split for each, split in zip(pipe.reader.extractors, splits, strict=True)}
    photos = ImageSources(dataset, prefers_regions=False) if dataset is not None and pipe.writer.is_slow else None
    identities, mine = splits[0].identities(), processes.share(range(len(splits[0]))[:limit])

    def image(row: int) -> PreparedImage:
        regions = {name: torch.from_numpy(split.regions(row)) for name, split in by_features.items()}
        photo = photos[splits[0].kept_rows[row]] if photos else None
        return PreparedImage(regions=regions, identity=identities[row], photo=photo, picture=splits[0].digests[row])

    asked = {f"return_{name}": True for name in ("failure", *pipe.reports)}
    stream = pipe(map(image, mine), batch_size, **asked | options)
    done = []
    for row in tqdm(mine, "Captioning", unit="image", delay=5, leave=False, disable=not processes.is_main):
        if stop is not None and stop.is_set():
            break
        done.append((row, next(stream)[0]))
        if failure := done[-1][1].get("failure"):
            logger.warning("Image %s counts as an empty caption: %s", identities[row].image_id, failure)
    if was_training:
        pipe.model.train()

    results, references = (
        dict(pair for share in processes.gather(done) for pair in share),
        splits[0].table["captions"][:],
    )
    ids = {row: str(identities[row].image_id) for row in sorted(results)}
    return Predictions({ids[row]: results[row] for row in ids}, {ids[row]: references[row] for row in ids})


def score_predictions(model: Any, predictions: Predictions, **score_options: Any) -> dict[str, Any]:
    scores = score_captions(predictions.captions, predictions.references, **score_options)
    for name in model.reports if isinstance(model, Captioner) else ():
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
    """The scores on one split of a pipeline, or of whatever `pipeline` takes. No image is its own neighbour."""
    pipe = as_pipeline(model)
    processes = Processes.alone(pipe.device)
    splits = cached_splits(pipe.reader, dataset, cache_dir, processes)
    predictions = predict(pipe, splits, processes, batch_size, dataset=dataset, **generate_kwargs)
    return score_predictions(pipe.writer.model, predictions, metrics=metrics)
