"""COCO's caption annotations, its lists of images without captions, and Karpathy's split files."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ...errors import DataError
from .columns import CAPTION_NAME
from .files import AnnotationFile, register_format
from .guessing import are_phrases
from .json_stream import StreamedList
from .json_tables import only_objects
from .records import ImageList, Record
from .tables import SAMPLE_ROWS, Row
from .values import as_text, caption_values, pick, plain_name

logger = logging.getLogger(__name__)
_IMAGE_KEY = re.compile(r"file_name|date_captured|license|.*url")


@register_format("coco", suffixes=[".json"])
def read_coco(file: AnnotationFile) -> Iterable[Record] | None:
    if _any_has(file, "annotations", "image_id", "caption"):
        return _captioned(file)
    if not _any_has(file, "images", "id", "file_name"):
        return None
    annotations = file.streamed_json.get("annotations")
    is_annotated = any(True for _ in annotations) if isinstance(annotations, StreamedList) else annotations
    rows = [image for image in islice(file.streamed_json["images"], SAMPLE_ROWS) if isinstance(image, dict)]
    others = [(key, value) for image in rows for key, value in image.items() if not _IMAGE_KEY.fullmatch(key)]
    may_hold_captions = any(
        CAPTION_NAME.fullmatch(plain_name(key)) or are_phrases(caption_values(value)) for key, value in others
    )
    is_plain_table = may_hold_captions or _any_has(file, "images", "caption") or _any_has(file, "images", "captions")
    return None if is_annotated or is_plain_table else ImageList(_images(file).values())


@register_format("karpathy", suffixes=[".json"])
def read_karpathy(file: AnnotationFile) -> Iterator[Record] | None:
    def record(place: str, image: dict[str, Any]) -> Record:
        name, folder = as_text(image.get("filename")), as_text(image.get("filepath"))
        found = _record(file, place, as_text(image.get("cocoid")), image)
        found.image = f"{folder}/{name}" if folder and name else name
        found.captions = caption_values(image.get("sentences"))
        return found

    if not _any_has(file, "images", "sentences", "filename"):
        return None
    return (record(place, image) for place, image in _objects(file, "images"))


def _any_has(file: AnnotationFile, key: str, *fields: str) -> bool:
    """Whether the document has a list under `key` in which some object has all of `fields`."""
    items = file.streamed_json.get(key) if isinstance(file.streamed_json, dict) else None
    is_list, wanted = isinstance(items, list | StreamedList), set(fields)
    return is_list and any(isinstance(item, dict) and item.keys() >= wanted for item in items or ())


def _objects(file: AnnotationFile, key: str) -> Iterator[Row]:
    """These files are often one long line, so a place is a position in a list."""
    items = file.streamed_json.get(key) or []
    if not isinstance(items, list | StreamedList):
        raise DataError(f"{file.name}: {key!r} should be a list.")
    return only_objects(((f"{file.name}, {key}[{at}]", item) for at, item in enumerate(items)), file.problems)


def _images(file: AnnotationFile) -> dict[str, Record]:
    images: dict[str, Record] = {}
    for place, image in _objects(file, "images"):
        if not (image_id := as_text(image.get("id"))):
            file.problems.add(place, "unreadable row", "the image has no id")
        elif images.setdefault(image_id, record := _record(file, place, image_id, image)).image != record.image:
            raise DataError(f"{place}: two images have the id {image_id}, so their captions can't be told apart.")
    return images


def _captioned(file: AnnotationFile) -> Iterator[Record]:
    images, dropped = _images(file), 0
    unused = dict(images)
    for place, annotation in _objects(file, "annotations"):
        image_id, caption = as_text(annotation.get("image_id")), annotation.get("caption")
        if annotation.get("is_rejected") or annotation.get("is_precanned"):  # as VizWiz's own reader does
            dropped += 1
        elif images and image_id not in images:
            file.problems.add(place, "missing image", f"no image has the id {image_id!r}")
        else:
            unused.pop(image_id, None)
            image = images[image_id] if images else _record(file, place, image_id, annotation)
            captions = [caption] if isinstance(caption, str) else caption_values(caption)
            yield Record(image.image, captions, place, image.image_id, image.split, image.group)
    if dropped:
        logger.warning("%s: dropped %d captions that are marked is_rejected or is_precanned.", file.name, dropped)
    for image in unused.values():
        file.problems.add(image.place, "image without caption", image.image)


def _record(file: AnnotationFile, place: str, image_id: str, image: dict[str, Any]) -> Record:
    group = as_text(pick(image, file.options.group_column)) if file.options.group_column else None
    name, split = as_text(image.get("file_name")), as_text(image.get("split"))
    return Record(name or image_id, None, place, image_id, split, group)
