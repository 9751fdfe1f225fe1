"""Tables as text, separated by commas, semicolons, tabs or pipes, and Flickr8k's `photo.jpg#0<TAB>caption`."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from ...errors import DataError
from .columns import CAPTION_NAME
from .files import AnnotationFile, register_format
from .guessing import mostly
from .records import Record
from .tables import SAMPLE_ROWS, Line, Row, find_header, read_grid
from .values import is_image_name, plain_name

DELIMITERS = "\t,;|"
_TITLE_ROWS = 20
# Bottom-up features are a TSV too, of many gigabytes.
_FEATURES_ROW = re.compile(r"^[^\t\n]+(\t\d+){3}\t[^\t\n]{16,}\t[\w+/=']{64}", re.MULTILINE)
# Translations put a language before the number: photo.jpg#zhc#0.
_TOKEN_LINE = re.compile(r"([^\t]{1,1000}?\.[\w.]{3,8}|[\w-]+)(?:#[A-Za-z_-]+)?#\d+(?:\s+(.*))?")
# That format has no quoting, but a spreadsheet adds it to a caption with a quote or a tab.
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


@register_format("flickr", suffixes=[".txt", ".token", ".tsv"])
def read_flickr(file: AnnotationFile) -> Iterator[Record] | None:
    def records() -> Iterator[Record]:
        for place, line in file.lines():
            match = _TOKEN_LINE.fullmatch(line)
            caption = match[2] or "" if match else ""
            if match and _QUOTED.fullmatch(caption) and ('""' in caption or "\t" in caption):
                yield Record(match[1], [caption[1:-1].replace('""', '"')], place)
            elif match and "\t" not in caption:
                yield Record(match[1], [caption], place)
            else:
                file.problems.add(place, "unreadable row", "expected NAME#NUMBER, one tab and the caption")

    lines = [line.strip() for line in file.head.split("\n") if line.strip()]
    return records() if mostly(lines[:20], _TOKEN_LINE.fullmatch) else None


@register_format("delimited", suffixes=[".csv", ".tsv", ".txt", ".tab", ".psv"], generic=True)
def read_delimited(file: AnnotationFile) -> Iterator[Record] | None:
    if _FEATURES_ROW.search(file.head) or file.head.lstrip().startswith(('{"', "[{")):
        return None
    delimiter = max(DELIMITERS, key=lambda delimiter: _fit(file, delimiter))
    if not _fit(file, delimiter)[0]:
        return None
    try:
        deque(_rows(file, delimiter, csv.QUOTE_MINIMAL), maxlen=0)  # checks all rows, and keeps none
    except DataError:
        if delimiter in ",;":
            raise
        # Files with tabs or pipes are often written with no quoting, so that a quote is part of the caption.
        return read_grid(file, _rows(file, delimiter, csv.QUOTE_NONE))
    return read_grid(file, _rows(file, delimiter, csv.QUOTE_MINIMAL))


def rows_with_captions(file: AnnotationFile, advice: str) -> Iterator[Row]:
    """The rows of a table that need name no image. Its header is the first line that names a column of captions."""
    for above, line in enumerate(file.head.split("\n")[:_TITLE_ROWS], 1):  # noqa: B007
        readings = {delimiter: next(_reader([line], delimiter), list[str]()) for delimiter in DELIMITERS}
        delimiter, names = max(readings.items(), key=lambda reading: len(reading[1]))
        if any(CAPTION_NAME.fullmatch(plain_name(name)) for name in names):
            break
    else:
        raise DataError(f"{file.name} has no header with {advice}")
    for place, cells in _rows(file, delimiter, csv.QUOTE_MINIMAL, above):
        cells = [delimiter.join(cells)] if len(names) == 1 else cells  # with one column, a separator is text
        if any(cells[len(names) :]):
            file.problems.add(place, "unreadable row", "it has more cells than the header. Put its caption in quotes")
        elif any(map(str.strip, cells)):
            yield place, dict(zip_longest(names, cells[: len(names)]))


def _reader(lines: Iterable[str], delimiter: str, **settings: Any) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter in ",;", **settings)


def _fit(file: AnnotationFile, delimiter: str) -> tuple[bool, int, int]:
    """Whether the delimiter gives a table, how sure its header is, and how many rows name an image."""
    reader, rows = _reader(io.StringIO(file.head), delimiter), list[list[str]]()
    with suppress(csv.Error):
        rows.extend(islice((row for row in reader if "".join(row).strip()), SAMPLE_ROWS))
    header = find_header(file, rows)
    named = sum(len(row) > 1 and any(map(is_image_name, row)) for row in rows)
    return (False, 0, 0) if header is None else (True, header[1], named)


def _rows(file: AnnotationFile, delimiter: str, quoting: int, skipped: int = 0) -> Iterator[Line]:
    # The limit is global, and its default would fail the whole file for one caption that is too long.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    stream, line = file.open_text(), skipped + 1
    reader = _reader(islice(stream, skipped, None), delimiter, quoting=quoting, strict=True)
    try:
        for cells in reader:
            # Two stray quotes make one valid cell of all the rows between them.
            inner = (text for cell in cells for text in cell.split("\n")[1:] if delimiter in text)
            if any(is_image_name(cell) for text in inner for cell in text.split(delimiter)):
                raise csv.Error("it runs on into the next rows")
            yield f"{file.name}, line {line}", cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        advice = 'Put the whole cell in quotes, and write a quote inside it as "".'
        raise DataError(f"{file.name}, line {line}: a quote isn't closed properly ({error}). {advice}") from error
    finally:
        stream.close()
