"""Reading predictions: COCO results, captions by id, and the JSON Lines and CSV files that `caption` writes."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import DataError
from ..metrics.pairing import name_ids
from .formats.delimited import rows_with_captions
from .formats.files import AnnotationFile
from .formats.json_tables import parsed_lines
from .formats.records import Problems
from .options import DataOptions

logger = logging.getLogger(__name__)
_SUFFIXES = (".json", ".jsonl", ".csv")


class Prediction(NamedTuple):
    image_id: str
    caption: str
    path: str | None  # with forward slashes


def _rows(file: AnnotationFile) -> Iterable[tuple[str, Any]]:
    """Where in the file, and what stands there."""
    suffix = file.path.suffix.lower()
    if suffix == ".csv":
        rows = rows_with_captions(file, "a column `caption`.")
        return ((place, {"_".join(name.lower().split()): row[name] for name in row}) for place, row in rows)
    if suffix == ".jsonl" or (document := file.json) is None:
        return parsed_lines(file, file.problems)
    if isinstance(document, list):
        return ((f"{file.name}, entry {number}", row) for number, row in enumerate(document, start=1))
    if isinstance(document, dict):
        texts = {key: text[0] if isinstance(text, list) and len(text) == 1 else text for key, text in document.items()}
        if all(isinstance(text, str) for text in texts.values()):
            return ((f"{file.name}, key {key!r}", {"image_id": key, "caption": text}) for key, text in texts.items())
    raise DataError(file.name + ' should hold a list like [{"image_id": 42, "caption": "a dog"}], or {"42": "a dog"}.')


def _prediction(where: str, row: Any) -> Prediction:
    if not isinstance(row, dict) or not isinstance(row.get("caption"), str):
        found = f" It has: {', '.join(list(row)[:10])}" if isinstance(row, dict) and "caption" not in row else ""
        raise DataError(f"{where} has no text under 'caption'.{found}")
    path = row["path"].strip().replace("\\", "/") if isinstance(row.get("path"), str) else None
    image_id = row.get("image_id")
    if path and image_id in (None, ""):
        image_id = path.rpartition("/")[2]
    if isinstance(image_id, float) and image_id.is_integer():
        image_id = int(image_id)
    if type(image_id) not in (str, int) or not str(image_id).strip():
        raise DataError(f"{where} needs an 'image_id' (text or a whole number) or a 'path'.")
    return Prediction(str(image_id).strip(), row["caption"], path)


def read_predictions(path: str | Path) -> list[Prediction]:
    file = AnnotationFile(Path(path), str(path), DataOptions(), Problems())
    if file.path.suffix.lower() not in _SUFFIXES:
        raise DataError(f"Can't read predictions from {path}: its name should end in one of {', '.join(_SUFFIXES)}.")
    try:
        predictions = [_prediction(*row) for row in _rows(file)] if file.head.strip() else []
    except OSError as error:
        raise DataError(f"Can't read predictions from {path}: {error.strerror}.") from error
    for place, kind, detail in file.problems.found:  # a skipped row or a wrong guess would change the scores
        cause = "this isn't Unicode. Save it as UTF-8" if kind == "guessed encoding" else detail
        raise DataError(f"{place}: {cause}.")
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
