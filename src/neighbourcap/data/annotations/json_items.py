"""What the JSON layouts share. Their files are often one long line, so a place is a position in a list."""

from collections.abc import Iterator
from typing import Any

from ...errors import DataError
from .files import AnnotationFile
from .values import as_text


def list_of_objects(file: AnnotationFile, document: dict[str, Any], key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects in the list `document[key]`, each with its place."""
    items = document.get(key) or []
    if not isinstance(items, list):
        raise DataError(f"{file.name}: {key!r} should be a list.")
    for position, item in enumerate(items):
        place = f"{file.name}, {key}[{position}]"
        if isinstance(item, dict):
            yield place, item
        else:
            file.problems.add(place, "unreadable row", "it isn't a JSON object")


def group_of(file: AnnotationFile, image: dict[str, Any]) -> str | None:
    return as_text(image.get(file.options.group_column)) if file.options.group_column else None
