"""Matching each prediction with its image's references."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ..errors import DataError
from ..text.words import caption_words
from .measurement import Corpus

logger = logging.getLogger(__name__)
Value = TypeVar("Value")
LONGEST_CAPTION = 20_000  # characters; ROUGE-L's time and memory grow with the square
_NAMED_IDS = 5
_REPORTED_IDS = 100


def name_ids(ids: Sequence[str]) -> str:
    rest = f" and {len(ids) - _NAMED_IDS} more" if len(ids) > _NAMED_IDS else ""
    return ", ".join(map(repr, ids[:_NAMED_IDS])) + rest


def _by_text_id(values: Mapping[Any, Value], kind: str) -> dict[str, Value]:
    if not isinstance(values, Mapping):
        raise DataError(f"The {kind} should be a mapping from image ids, not a {type(values).__name__}.")
    if repeated := [image for image, count in Counter(map(str, values)).items() if count > 1]:
        raise DataError(f"The {kind} repeat these image ids, as a number and as text: {name_ids(repeated)}.")
    return {str(image): value for image, value in values.items()}


def _normalised(caption: object, image: str) -> str:
    if not isinstance(caption, str):
        raise DataError(f"A caption of image {image!r} should be text, not {type(caption).__name__}.")
    if len(caption) > LONGEST_CAPTION:
        raise DataError(f"A caption of image {image!r} has {len(caption)} characters. The limit is {LONGEST_CAPTION}.")
    return " ".join(caption_words(caption))


def _usable_references(captions: Sequence[str], image: str) -> list[str]:
    if isinstance(captions, str) or not hasattr(captions, "__iter__"):
        raise DataError(f"The references of image {image!r} should be a list of captions.")
    return [words for caption in captions if (words := _normalised(caption, image))]


def pair_up(
    predictions: Mapping[str, str], references: Mapping[str, Sequence[str]]
) -> tuple[list[str], Corpus, dict[str, Any]]:
    """The ids of the images that have both, their corpus, and the ids of the odd ones by kind."""
    predictions, references = _by_text_id(predictions, "predictions"), _by_text_id(references, "references")
    if not predictions:
        raise DataError("There are no predictions to score.")
    # Sorted, so that the bootstrap doesn't depend on the order of a file's rows.
    usable = {image: _usable_references(references[image], image) for image in sorted(predictions.keys() & references)}
    ids = [image for image, captions in usable.items() if captions]
    if not ids:
        raise DataError(
            f"No prediction has a reference caption. The predictions are for {name_ids(list(predictions))}, "
            f"and the references for {name_ids(list(references)) or 'no image'}."
        )
    corpus = Corpus([_normalised(predictions[image], image) for image in ids], [usable[image] for image in ids])
    missing = [image for image, captions in references.items() if image not in predictions and len(captions)]
    extra = [image for image in predictions if not usable.get(image)]
    empty = [image for image, words in zip(ids, corpus.predictions, strict=True) if not words]
    odd = {}
    for key, images, description in (
        ("missing_predictions", missing, "Images with no prediction, left out"),
        ("extra_predictions", extra, "Predictions with no reference, left out"),
        ("empty_predictions", empty, "Empty predictions, scored as 0"),
    ):
        if images:
            logger.warning("%s (%d): %s.", description, len(images), name_ids(images))
            odd[key] = {"count": len(images), "ids": images[:_REPORTED_IDS]}
    return ids, corpus, odd
