"""Karpathy's split files: `images`, each with its `filename`, `split` and `sentences`."""

from collections.abc import Iterator
from typing import Any

from ..annotations.files import AnnotationFile
from ..annotations.json_items import group_of, list_of_objects
from ..annotations.records import Record
from ..annotations.values import as_text, caption_values
from .base import register_format


@register_format("karpathy", suffixes=[".json"])
def read_karpathy(file: AnnotationFile) -> Iterator[Record] | None:
    images = file.json.get("images") if isinstance(file.json, dict) else None
    if not isinstance(images, list):
        return None
    if not any(isinstance(image, dict) and "sentences" in image and "filename" in image for image in images):
        return None
    return (_record(file, place, image) for place, image in list_of_objects(file, file.json, "images"))


def _record(file: AnnotationFile, place: str, image: dict[str, Any]) -> Record:
    name, folder = as_text(image.get("filename")), as_text(image.get("filepath"))
    sentences = image.get("sentences")
    return Record(
        image=f"{folder}/{name}" if folder and name else name,
        captions=caption_values(list(map(_from_tokens, sentences)) if isinstance(sentences, list) else sentences),
        place=place,
        image_id=as_text(image.get("cocoid")),
        split=as_text(image.get("split")),
        group=group_of(file, image),
    )


def _from_tokens(sentence: Any) -> Any:
    """Tokens have lost case and punctuation, so they serve only where there is no `raw`."""
    if isinstance(sentence, dict) and "raw" not in sentence and isinstance(sentence.get("tokens"), list):
        return " ".join(map(as_text, sentence["tokens"]))
    return sentence
