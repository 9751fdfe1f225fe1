"""Tables as JSON: JSON Lines, a list of objects, or an object from image names to captions."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..annotations.columns import UnclearColumnsError
from ..annotations.files import AnnotationFile, parse_json
from ..annotations.records import Record
from ..annotations.tables import read_objects
from ..annotations.values import caption_values, is_image_name, split_in_name
from .base import register_format


@register_format("json", suffixes=[".json", ".jsonl", ".ndjson"], generic=True)
def read_json_rows(file: AnnotationFile) -> Iterable[Record] | None:
    is_lines = file.path.suffix.lower() in (".jsonl", ".ndjson")
    if not is_lines and not file.head.lstrip().startswith(("{", "[")):
        return None
    document = file.json
    if document is None:
        return _read_lines(file)
    if not isinstance(document, dict | list):
        return None
    if isinstance(document, list):
        return _read_list(file, document, "")
    if any(map(is_image_name, document)):
        return _read_mapping(file, document)
    if any(map(is_image_name, document.values())) or is_lines:
        return read_objects(file, [(f"{file.name}, line 1", document)])
    tables = {key: value for key, value in document.items() if isinstance(value, list) and _has_objects(value)}
    if tables and all(map(split_in_name, tables)):
        return [record for key, items in tables.items() for record in _read_split(file, items, key)]
    if len(tables) > 1:
        raise UnclearColumnsError(f"{file.name} holds several lists ({', '.join(tables)}) in no known layout.")
    return next((_read_list(file, items, key) for key, items in tables.items()), None)


def _has_objects(items: list[Any]) -> bool:
    return any(isinstance(item, dict) for item in items)


def _read_list(file: AnnotationFile, items: list[Any], key: str) -> Iterator[Record] | None:
    return read_objects(file, [(f"{file.name}, {key}[{position}]", item) for position, item in enumerate(items)])


def _read_split(file: AnnotationFile, items: list[Any], split: str) -> Iterator[Record]:
    for record in _read_list(file, items, split) or ():
        record.split = split
        yield record


def _read_mapping(file: AnnotationFile, document: dict[str, Any]) -> Iterable[Record] | None:
    places = {name: f"{file.name}, key {name!r}" for name in document}
    if all(isinstance(value, dict) for value in document.values()):
        return read_objects(file, [(places[name], {"image": name, **value}) for name, value in document.items()])
    return [Record(name.strip(), caption_values(value), places[name]) for name, value in document.items()]


def _read_lines(file: AnnotationFile) -> Iterator[Record] | None:
    objects, faults = [], []
    for number, line in enumerate(file.text.split("\n"), 1):
        place = f"{file.name}, line {number}"
        try:
            if line.strip():
                objects.append((place, parse_json(line, place)))
        except json.JSONDecodeError as error:
            faults.append((place, f"the JSON is invalid or cut off ({error.msg})"))
    # Only a file that turns out to hold captions has problems worth reporting.
    records = read_objects(file, objects)
    for place, detail in faults if records is not None else ():
        file.problems.add(place, "unreadable row", detail)
    return records
