"""Tables as JSON: JSON Lines, a list of objects, or an object from images' names to their captions."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ...photos.images import IMAGE_SUFFIXES
from ...photos.metadata.takeout import is_takeout, photo_name
from .files import AnnotationFile, parse_json, register_format, without_tokens
from .guessing import has_words
from .json_stream import StreamedList
from .nested import is_conversation, objects_in
from .records import PassedOverError, Problems, Record
from .tables import Row, read_rows
from .values import caption_values, is_image_name, is_url, pick, split_in_name

Items = Iterable[tuple[str, Any]]  # each with its place


@register_format("json", suffixes=[".json", ".jsonl", ".ndjson"], generic=True)
def read_json(file: AnnotationFile) -> Iterable[Record] | None:
    is_lines = file.path.suffix.lower() in (".jsonl", ".ndjson")
    if not is_lines and not file.head.lstrip().startswith(("{", "[")):
        return None
    document = file.streamed_json if isinstance(file.streamed_json, StreamedList) else file.json
    if document is None:
        return _read_objects(file, lambda problems: parsed_lines(file, problems))
    if isinstance(document, dict) and not any(map(is_image_name, document)):
        place, names = f"{file.name}, line 1", [value for value in document.values() if is_image_name(value)]
        if "caption" in document and all(map(is_url, names)):  # the metadata of the image beside it
            suffixes = [""] if is_image_name(file.path.stem) else IMAGE_SUFFIXES
            for image in (path for path in map(file.path.with_suffix, suffixes) if path.is_file()):
                return read_rows(file, [(place, document | {"image": image.name})], document, image="image")
        if names or is_lines:
            return _read_objects(file, lambda _: [(place, document)])
    return _read_value(file, document, "")


def _read_value(file: AnnotationFile, value: Any, key: str) -> Iterable[Record] | None:
    def items(_: Problems) -> Items:
        for position, item in enumerate(map(without_tokens, value)):
            yield f"{file.name}, {key}[{position}]", {"messages": item} if is_conversation(item) else item

    if isinstance(value, list | StreamedList):
        are_results = (type(item) is dict and {*item} == {"image_id", "caption"} for item in value)
        if not file.guess_columns and next(are_results, False) and all(are_results):
            raise PassedOverError(f"{file.name} looks like a model's predictions, and other captions lie beside it.")
        return _read_objects(file, items)
    if not isinstance(value, dict):
        return None
    parts: dict[str, Any] = {name: part for name, part in value.items() if objects_in(part)}
    parts = parts or {k: v for k, v in value.items() if isinstance(v, dict) and any(map(is_image_name, v))}
    if any(map(is_image_name, value)) or not parts:
        return _read_mapping(file, value)
    if all(map(split_in_name, parts)):
        return [replace(row, split=name) for name in parts for row in _read_value(file, parts[name], name) or ()]
    if len(parts) > 1:
        raise PassedOverError(f"{file.name} holds several lists ({', '.join(list(parts)[:10])}) in no known layout.")
    return next(_read_value(file, part, name) for name, part in parts.items())


def _read_mapping(file: AnnotationFile, mapping: dict[str, Any]) -> Iterator[Record] | None:
    """Without suffixes, the keys could be any program's settings, so the values have to tell."""
    named = any(map(is_image_name, mapping))
    if mapping and all(isinstance(value, dict) for value in mapping.values()):
        if not (named or file.guess_columns or any("caption" in value for value in mapping.values())):
            return None
        return _read_objects(
            file, lambda _: ((f"{file.name}, key {k!r}", {"image": k} | v) for k, v in mapping.items())
        )
    if not (named or (file.guess_columns and any(map(has_words, caption_values(list(mapping.values())))))):
        return None
    rows = ((f"{file.name}, key {name!r}", {"image": name, "value": value}) for name, value in mapping.items())
    return read_rows(file, rows, ["image", "value"], image="image", guess=True)


def only_objects(items: Items, problems: Problems) -> Iterator[Row]:
    for place, item in items:
        if isinstance(item, dict):
            yield place, item
        else:
            problems.add(place, "unreadable row", "it isn't a JSON object")


def _read_objects(file: AnnotationFile, items: Callable[[Problems], Items]) -> Iterator[Record] | None:
    """The rows are read twice, and never kept: first for their columns and problems, and then for their values."""
    header = dict.fromkeys(key for _, row in only_objects(items(file.problems), file.problems) for key in row)
    return read_rows(file, only_objects(items(Problems()), Problems()), header) if header else None


def parsed_lines(file: AnnotationFile, problems: Problems) -> Iterator[tuple[str, Any]]:
    for place, line in file.lines():
        try:
            yield place, parse_json(line, place)
        except json.JSONDecodeError as error:
            problems.add(place, "unreadable row", f"the JSON is invalid or cut off ({error.msg})")


@register_format("takeout", suffixes=[".json"])
def read_takeout(file: AnnotationFile) -> list[Record] | None:
    """Google Takeout has a JSON file beside each photo and video."""
    if '"photoTakenTime"' not in file.head or not is_takeout(file.json):
        return None
    name, asked = photo_name(file.path, file.json["title"]), file.options.caption_column or "description"
    captions = [pick(file.json, column) for column in (asked.split(",") if isinstance(asked, str) else asked)]
    group = str(pick(file.json, file.options.group_column) or "") if file.options.group_column else None
    return [Record(name, captions, f"{file.name}, line 1", group=group)] if is_image_name(name) else []
