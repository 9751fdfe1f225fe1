"""Reading predictions: COCO results, captions by id, and the JSON Lines and CSV files that `caption` writes."""

import csv
import io
import json
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import DataError
from .pairing import name_ids

logger = logging.getLogger(__name__)
_Rows = Iterator[tuple[str, Any]]  # where in the file, and what stands there


class Prediction(NamedTuple):
    image_id: str
    caption: str
    path: str | None  # with forward slashes


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if repeated := [key for key, item in pairs if value[key] is not item and value[key] != item]:
        raise ValueError(f"the key {repeated[0]!r} has two values")
    return value


def _parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError as error:
        raise DataError(f"{where} is nested too deeply") from error
    except ValueError as error:
        raise DataError(f"{where} isn't valid JSON: {error}") from error


def _json_rows(text: str) -> _Rows:
    rows = _parse_json(text, "it")
    if isinstance(rows, dict):
        captions = {key: text[0] if isinstance(text, list) and len(text) == 1 else text for key, text in rows.items()}
        if all(isinstance(text, str) for text in captions.values()):
            return ((f"key {key!r}", {"image_id": key, "caption": text}) for key, text in captions.items())
    if not isinstance(rows, list):
        raise DataError('it should hold a list like [{"image_id": 42, "caption": "a dog"}], or {"42": "a dog"}')
    return ((f"entry {number}", row) for number, row in enumerate(rows, start=1))


def _json_lines_rows(text: str) -> _Rows:
    # Not `splitlines`, which also breaks at a U+2028 within a caption.
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            yield f"line {number}", _parse_json(line, f"line {number}")


def _csv_rows(text: str) -> _Rows:
    # A spreadsheet may have saved the file again, with its own separator.
    first_line = text.lstrip().partition("\n")[0]
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=first_line.count), strict=True)
    rows = (row for row in reader if any(cell.strip() for cell in row))
    try:
        header = ["_".join(name.lower().split()) for name in next(rows, [])]
        if "caption" not in header:
            raise DataError(f"its first row should be a header with a 'caption' column, not {first_line[:80]!r}")
        for row in rows:
            if any(row[len(header) :]):
                raise DataError(f"line {reader.line_num} has more cells than the header. Put its caption in quotes")
            yield f"line {reader.line_num}", dict(zip(header, row, strict=False))
    except csv.Error as error:
        raise DataError(f"line {reader.line_num} isn't valid CSV: {error}") from error


_FORMATS: dict[str, Callable[[str], _Rows]] = {".json": _json_rows, ".jsonl": _json_lines_rows, ".csv": _csv_rows}


def _prediction(where: str, row: Any) -> Prediction:
    if not isinstance(row, dict) or not isinstance(row.get("caption"), str):
        found = f" It has: {', '.join(list(row)[:10])}" if isinstance(row, dict) and "caption" not in row else ""
        raise DataError(f"{where} has no text under 'caption'.{found}".rstrip("."))
    path = row["path"].strip().replace("\\", "/") if isinstance(row.get("path"), str) else None
    image_id = row.get("image_id")
    if path and image_id in (None, ""):
        image_id = path.rpartition("/")[2]
    if isinstance(image_id, float) and image_id.is_integer():
        image_id = int(image_id)
    if type(image_id) not in (str, int) or not str(image_id).strip():
        raise DataError(f"{where} needs an 'image_id' (text or a whole number) or a 'path'")
    return Prediction(str(image_id).strip(), row["caption"], path)


def read_predictions(path: str | Path) -> list[Prediction]:
    path = Path(path)
    if path.suffix.lower() not in _FORMATS:
        raise DataError(f"Can't read predictions from {path}: its name should end in one of {', '.join(_FORMATS)}.")
    try:
        text = path.read_bytes().decode("utf-8-sig")
        if "\0" in text[:2]:  # UTF-16 without a byte-order mark decodes with no error
            raise UnicodeError
        predictions = [_prediction(*row) for row in _FORMATS[path.suffix.lower()](text)] if text.strip() else []
    except OSError as error:
        raise DataError(f"Can't read predictions from {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise DataError(f"Can't read predictions from {path}: it isn't UTF-8 text. Save it as UTF-8.") from error
    except DataError as error:
        raise DataError(f"Can't read predictions from {path}: {error}.") from error
    if not predictions:
        raise DataError(f"{path} holds no predictions.")
    return predictions


def captions_by_id(predictions: list[Prediction]) -> dict[str, str]:
    """One caption for each image. A repeated row counts once; different captions for one image are refused."""
    captions: dict[str, list[str]] = {}
    for prediction in predictions:
        captions.setdefault(prediction.image_id, []).append(prediction.caption)
    if conflicting := [image for image, texts in captions.items() if len(set(texts)) > 1]:
        raise DataError(f"These images have repeated predictions that differ: {name_ids(conflicting)}. Keep one each.")
    if repeated := [image for image, texts in captions.items() if len(texts) > 1]:
        logger.warning("Repeated predictions, counted once (%d): %s.", len(repeated), name_ids(repeated))
    return {image: texts[0] for image, texts in captions.items()}
