"""Captioning a whole split from cached features, and scoring the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm

from ..data.collator import Collator
from ..data.extraction import cache_features
from ..data.feature_cache import CacheDir
from ..data.processes import Processes
from ..errors import DataError
from ..metrics.scores import score_captions
from ..models.captioner import STEERING_ARGUMENTS, Captioner
from ..models.ensemble import load_captioner


@dataclass
class Predictions:
    """All keyed by image id."""

    captions: dict[str, str] = field(default_factory=dict)
    references: dict[str, list[str]] = field(default_factory=dict)
    attributes: dict[str, list[str]] = field(default_factory=dict)


def collators_for(
    model: Captioner, dataset: Dataset, cache_dir: CacheDir, processes: Processes, strict: bool = False
) -> list[Collator]:
    """One for each member, which may have its own features and memory."""
    return [
        Collator(member, cache_features(dataset, member.extractor, cache_dir, processes, strict))
        for member in model.members
    ]


@torch.no_grad()
def predict(
    model: Captioner,
    collators: Sequence[Collator],
    processes: Processes,
    batch_size: int,
    limit: int | None = None,
    stop: Event | None = None,
    **generate_kwargs: Any,
) -> Predictions:
    """Each process captions its share, and all get the whole result, with every image once."""
    split, was_training = collators[0].split, model.training
    if not len(split):
        raise DataError("None of the images could be read.")
    steering = {key: generate_kwargs.pop(key) for key in STEERING_ARGUMENTS if key in generate_kwargs}
    tagger = model.tagger_index
    mine, results = processes.share(range(len(split))[:limit]), list[tuple[int, str, list[str]]]()
    model.eval()
    for start in tqdm(
        range(0, len(mine), batch_size), "Captioning", delay=5, leave=False, disable=not processes.is_main
    ):
        if stop is not None and stop.is_set():
            break
        rows = mine[start : start + batch_size]
        encodings = [
            collator.model.encode(**collator.images(rows), **model.options_for(collator.model, steering))
            for collator in collators
        ]
        texts = model.caption_encoder.texts(model.generate(encodings=encodings, **generate_kwargs))
        tags = [[]] * len(rows) if tagger is None else model.members[tagger].describe_attributes(encodings[tagger])
        results += zip(rows, texts, ([tag["word"] for tag in image] for image in tags), strict=True)
    model.train(was_training)

    predictions, table = Predictions(), split.table.select_columns(["image_id", "captions"])[:limit]
    for row, text, words in sorted(result for share in processes.gather(results) for result in share):
        image_id = str(table["image_id"][row])
        predictions.captions[image_id], predictions.references[image_id] = text, table["captions"][row]
        if tagger is not None:
            predictions.attributes[image_id] = words
    return predictions


def score_predictions(model: Captioner, predictions: Predictions, **score_options: Any) -> dict[str, Any]:
    scores = score_captions(predictions.captions, predictions.references, **score_options)
    if (tagger := model.tagger_index) is not None:
        scores |= attribute_scores(
            model.members[tagger].attribute_vocabulary, predictions.attributes, predictions.references
        )
    return scores


def attribute_scores(
    vocabulary: Any, predicted: Mapping[str, Sequence[str]], references: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """In percent, over all (image, attribute) pairs. An attribute is true if any reference has the word."""
    true = {image: set(map(vocabulary.word, vocabulary.ids_in(references[image]))) for image in predicted}
    true_count = sum(map(len, true.values()))
    hits = sum(len(true[image].intersection(words)) for image, words in predicted.items())
    guesses = sum(map(len, predicted.values()))
    # The baseline gives every image the most frequent attributes, as many as serves it best.
    baseline, baseline_hits = 0.0, 0
    for count, word in enumerate(vocabulary.words[:100], start=1):
        baseline_hits += sum(word in words for words in true.values())
        baseline = max(baseline, 200 * baseline_hits / (count * len(true) + true_count))
    return {
        "attribute_precision": 100 * hits / max(guesses, 1),
        "attribute_recall": 100 * hits / max(true_count, 1),
        "attribute_f1": 200 * hits / max(guesses + true_count, 1),
        "attribute_f1_of_most_frequent": baseline,
    }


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
    processes = Processes.alone(captioner.device if captioner is model else None)
    captioner.to(processes.device)
    collators = collators_for(captioner, dataset, cache_dir, processes)
    return score_predictions(
        captioner, predict(captioner, collators, processes, batch_size, **generate_kwargs), metrics=metrics
    )
