"""Tables as text, separated by commas, semicolons, tabs or pipes."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ...errors import DataError
from ..annotations.files import AnnotationFile
from ..annotations.records import Record
from ..annotations.tables import SAMPLE_ROWS, Row, find_header, read_grid
from ..annotations.values import is_image_name
from .base import register_format

DELIMITERS = "\t,;|"
# Bottom-up features are a TSV too, of many gigabytes.
_FEATURES_ROW = re.compile(r"^[^\t\n]+(\t\d+){3}\t[^\t\n]{16,}\t[\w+/=']{64}", re.MULTILINE)


@register_format("delimited", suffixes=[".csv", ".tsv", ".txt", ".tab", ".psv"], generic=True)
def read_delimited(file: AnnotationFile) -> Iterator[Record] | None:
    if _FEATURES_ROW.search(file.head) or file.head.lstrip().startswith(('{"', "[{")):
        return None
    delimiter = max(DELIMITERS, key=lambda delimiter: _fit(file, delimiter))
    if not _fit(file, delimiter)[0]:
        return None
    # The limit is global, and its default would fail the whole file for one caption that is too long.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    try:
        rows = list(_rows(file, delimiter, csv.QUOTE_MINIMAL))
    except DataError:
        if delimiter in ",;":
            raise
        # Files with tabs or pipes are often written with no quoting, so that a quote is part of the caption.
        rows = list(_rows(file, delimiter, csv.QUOTE_NONE))
    return read_grid(file, rows)


def _reader(text: str, delimiter: str, **settings: Any) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter in ",;", **settings)


def _fit(file: AnnotationFile, delimiter: str) -> tuple[bool, int, int]:
    """Whether the delimiter gives a table, how sure its header is, and how many rows name an image."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice((row for row in _reader(file.head, delimiter) if "".join(row).strip()), SAMPLE_ROWS))
    header = find_header(rows, file.options)
    if header is None:
        return False, 0, 0
    return True, header[1], sum(len(row) > 1 and any(map(is_image_name, row)) for row in rows)


def _rows(file: AnnotationFile, delimiter: str, quoting: int) -> Iterator[Row]:
    reader = _reader(file.text, delimiter, quoting=quoting, strict=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and any(_holds_rows(cell, delimiter) for cell in cells):
                raise csv.Error("it runs on into the next rows")
            yield f"{file.name}, line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{file.name}, line {line}: a quote isn't closed properly ({error}). "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from error


def _holds_rows(cell: str, delimiter: str) -> bool:
    """Two stray quotes make one valid cell of all the rows between them."""
    return any(delimiter in line and any(map(is_image_name, line.split(delimiter))) for line in cell.split("\n")[1:])
