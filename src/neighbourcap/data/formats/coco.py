"""COCO's caption annotations, and the image_info files of its test server."""

from collections.abc import Iterator
from typing import Any

from ...errors import DataError
from ..annotations.files import AnnotationFile
from ..annotations.json_items import group_of, list_of_objects
from ..annotations.records import Record
from ..annotations.values import as_text, caption_values, split_in_name
from .base import register_format


@register_format("coco", suffixes=[".json"])
def read_coco(file: AnnotationFile) -> Iterator[Record] | None:
    document = file.json
    if not isinstance(document, dict):
        return None
    annotations, images = document.get("annotations"), document.get("images")
    if _any_has(annotations, "image_id", "caption"):
        return _captioned(file, document)
    if not annotations and _any_has(images, "id", "file_name") and split_in_name(file.path.stem) == "test":
        if _any_has(images, "caption") or _any_has(images, "captions"):  # a plain table
            return None
        return (_record(file, place, image, None) for place, image in _images(file, document).values())
    return None


def _any_has(items: Any, *keys: str) -> bool:
    """Whether `items` is a list in which some object has all of `keys`."""
    return isinstance(items, list) and any(isinstance(item, dict) and item.keys() >= set(keys) for item in items)


def _images(file: AnnotationFile, document: dict[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    images: dict[str, tuple[str, dict[str, Any]]] = {}
    for place, image in list_of_objects(file, document, "images"):
        if not (image_id := as_text(image.get("id"))):
            file.problems.add(place, "unreadable row", "the image has no id")
        elif images.setdefault(image_id, (place, image))[1].get("file_name") != image.get("file_name"):
            raise DataError(f"{place}: two images have the id {image_id}, so their captions can't be told apart.")
    return images


def _captioned(file: AnnotationFile, document: dict[str, Any]) -> Iterator[Record]:
    images = _images(file, document)
    records: dict[str, Record] = {}
    for place, annotation in list_of_objects(file, document, "annotations"):
        image_id, caption = as_text(annotation.get("image_id")), annotation.get("caption")
        if images and image_id not in images:
            file.problems.add(place, "missing image", f"no image has the id {image_id!r}")
            continue
        if (first := records.get(image_id)) is None:
            image = images[image_id][1] if images else {**annotation, "id": image_id}
            first = records[image_id] = _record(file, place, image, None)
        captions = [caption] if isinstance(caption, str) else caption_values(caption)
        yield Record(first.image, captions, place, image_id, first.split, first.group)
    for image_id, (place, image) in images.items():
        if image_id not in records:
            file.problems.add(place, "image without caption", as_text(image.get("file_name") or image_id))


def _record(file: AnnotationFile, place: str, image: dict[str, Any], captions: list[object] | None) -> Record:
    image_id = as_text(image["id"])
    name = as_text(image.get("file_name")) or image_id
    return Record(name, captions, place, image_id, as_text(image.get("split")), group_of(file, image))
