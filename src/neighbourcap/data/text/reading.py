"""A file of captions without photos, as groups of captions that describe one scene."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import DataError
from ...storage import digest_json
from ...text.caption_limits import MAX_CAPTIONS_PER_PHOTO
from ..formats.columns import CAPTION_NAME
from ..formats.delimited import rows_with_captions
from ..formats.files import AnnotationFile
from ..formats.json_tables import parsed_lines
from ..formats.merging import clean_captions
from ..formats.records import Problems
from ..formats.values import as_text, caption_values, plain_name
from ..options import DataOptions

Groups = dict[str, list[str]]  # by an id that follows from the captions
Rows = Iterable[tuple[str, Any]]  # a place, and a caption, a list of captions or a row with them


def read_text(source: Any, strict: bool = False, encoding: str | None = None) -> Groups:
    """`source` is a file, or anything that yields captions, lists of captions or rows with `captions`."""
    problems, is_file = Problems(strict), isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_file else "The text"
    if is_file and not Path(source).is_file():
        raise DataError(
            f"{name} isn't a file. --text takes a file with a caption on each line, or rows with `captions`."
        )
    if is_file:
        rows = _rows(AnnotationFile(Path(source), name, DataOptions(encoding=encoding), problems))
    else:
        rows = ((f"text[{number}]", row) for number, row in enumerate(source))
    scenes: dict[str, list[str]] = {}
    for place, row in rows:
        scene, cells = _cells(place, row) if isinstance(row, dict) else ("", row)
        scenes.setdefault(scene or place, []).extend(clean_captions(caption_values(cells), place, "the row", problems))
    for scene, captions in scenes.items():
        if len(captions) > MAX_CAPTIONS_PER_PHOTO:
            raise DataError(
                f"{scene} has {len(captions)} captions of one scene. The limit is {MAX_CAPTIONS_PER_PHOTO}."
            )
    problems.log()
    if not any(scenes.values()):
        raise DataError(f"{name} holds no caption.")
    return {f"text-{digest_json(captions)[:16]}": captions for captions in scenes.values() if captions}


def _cells(place: str, row: dict[str, Any]) -> tuple[str, list[Any]]:
    """The scene that a row names, if any, and its cells of captions."""
    names = {key: plain_name(key) for key in row}
    kinds = {key: match[2] for key, name in names.items() if (match := CAPTION_NAME.fullmatch(name))}
    columns = [key for key, kind in kinds.items() if kind == "caption"] or list(kinds)
    if len({kinds[key] for key in columns}) != 1:
        raise DataError(f"{place}: name one column `captions`. This row has: {', '.join(map(str, row)) or 'none'}.")
    scene = next((as_text(row[key]) for key, name in names.items() if name in ("imageid", "group")), "")
    return scene and f"The id {scene}", [
        text for key in columns if as_text(row[key]) for text in caption_values(row[key])
    ]


def _rows(file: AnnotationFile) -> Rows:
    suffix = file.path.suffix.lower()
    if suffix == ".parquet":
        try:
            rows = pq.read_table(file.path).to_pylist()
        except pa.ArrowException as error:
            raise DataError(f"{file.name} is damaged or isn't a Parquet file: {error}") from error
    elif "\0" in file.head:
        raise DataError(f"{file.name} isn't text. Save it as a .txt, .csv, .jsonl or .parquet file.")
    elif not file.head.strip():
        return file.lines()
    elif suffix in (".csv", ".tsv"):
        return rows_with_captions(file, "`captions`. For a caption on each line, name the file .txt.")
    elif suffix not in (".json", ".jsonl", ".ndjson") and not file.head.lstrip().startswith('{"'):
        return file.lines()
    elif suffix != ".json" or (document := file.json) is None:
        return parsed_lines(file, file.problems)
    else:  # COCO keeps its rows under `annotations`
        rows = document.get("annotations", [document]) if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise DataError(f"{file.name} should hold a list of captions, or of rows with `captions`.")
    return ((f"{file.name}, row {number}", row) for number, row in enumerate(rows, 1))
