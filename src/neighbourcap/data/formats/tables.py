"""Rows of any table, turned into records."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from .columns import CAPTION_NAME, IMAGE_NAME, Columns, holds_image
from .files import AnnotationFile
from .guessing import has_words, mostly
from .nested import flat_conversation, flat_task, is_conversation
from .records import Record
from .values import as_text, caption_values, is_image_name, pick, plain_name

Row = tuple[str, dict[str, Any]]  # its place, and its cells by column
Line = tuple[str, Sequence[Any]]  # its place, and its cells from left to right
SAMPLE_ROWS = 100
_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,([A-Za-z0-9+/]+)=*")


def find_header(file: AnnotationFile, rows: Sequence[Sequence[object]]) -> tuple[int, int] | None:
    """The header's position among the first rows (-1 if there is none), and how sure that is (-1 to 2)."""
    asked = plain_name(file.options.image_column)
    wide = [position for position, cells in enumerate(rows) if sum(as_text(cell) != "" for cell in cells) > 1]
    first_data = next((position for position in wide if any(map(is_image_name, rows[position]))), None)
    best = None
    for position in wide[: None if first_data is None else wide.index(first_data)]:
        names = [name for name in map(plain_name, rows[position]) if name and not name.isdigit()]
        certainty = int(any(IMAGE_NAME.fullmatch(name) or name == asked for name in names))
        certainty += any(CAPTION_NAME.fullmatch(name) for name in names)
        # Above rows of file names, a tie goes to the lower row: the upper one is a title.
        if best is None or certainty > best[1] or (certainty == best[1] and first_data is not None):
            best = (position, certainty)
    if first_data is not None or (best and best[1]):
        return best or (-1, 0)

    def starts_with_id(cells: Sequence[object]) -> bool:
        return len(as_text(cells[0]).split()) == 1 and any(map(has_words, cells[1:]))

    return (-1, -1) if wide and file.guess_columns and (asked.isdigit() or mostly(rows, starts_with_id)) else None


def read_grid(file: AnnotationFile, lines: Iterable[Line]) -> Iterator[Record] | None:
    """Read a sheet of cells, whose header may lie under a title or be missing. None if it names no images."""
    filled = (line for line in lines if any(as_text(cell) for cell in line[1]))
    start = list(islice(filled, SAMPLE_ROWS))
    if (found := find_header(file, [cells for _, cells in start])) is None:
        return None
    if found[0] >= 0:
        header, start = start[found[0]][1], start[found[0] + 1 :]
    else:
        start = start[next((i for i, (_, cells) in enumerate(start) if any(map(is_image_name, cells))), 0) :]
        widths = sorted(len(cells) for _, cells in start if len(cells) > 1) or [1]
        # Words past the end of the other rows are the rest of a caption that holds the separator.
        spills = not file.options.caption_column and any(has_words(c) for _, row in start for c in row[widths[0] :])
        header = [str(number + 1) for number in range(widths[0 if spills else -1])]
    names = [as_text(name) for name in header]
    width = max(column for column, name in enumerate(names) if name) + 1
    # Spaces keep apart the columns that share a name or have none.
    keys = [name + " " * (column + 1) if name in ("", *names[:column]) else name for column, name in enumerate(names)]

    def rows() -> Iterator[Row]:
        for place, cells in chain(start, filled):
            if len(cells) > width and any(as_text(cell) for cell in cells[width:]):
                detail = "it has more cells than the header. Put quotes around a caption that holds the separator"
                file.problems.add(place, "unreadable row", detail)
            elif cells != header:  # joined files repeat it
                yield place, dict(zip(keys, cells, strict=False))

    sample = [dict(zip(keys, cells, strict=False)) for _, cells in start]
    return _records(file, rows(), Columns(file, keys, sample, image="1" if found[1] < 0 else "", guess=False))


def read_rows(
    file: AnnotationFile, rows: Iterable[Row], header: Iterable[str], image: str = "", guess: bool = False
) -> Iterator[Record]:
    """Choose the columns now, so that an unclear table is known at once, and read the rows on demand."""
    rows, header = iter(rows), list(header)
    start = list(islice(rows, SAMPLE_ROWS))
    rows = chain(start, rows)
    talk = next((column for column in header for _, row in start if is_conversation(row.get(column))), None)
    asked = as_text(file.options.caption_column)
    if any(isinstance(row.get("data"), dict) and pick(row, "annotations.result") for _, row in start):  # Label Studio
        rows, guess = ((place, flat_task(row)) for place, row in rows), True
    elif talk and f"{talk}." not in asked and (talk in asked if asked else "caption" not in header):
        rows, guess = ((place, flat_conversation(row, talk, place, file.problems)) for place, row in rows), True
    start = list(islice(rows, SAMPLE_ROWS))
    sample = [row for _, row in start]
    return _records(file, chain(start, rows), Columns(file, chain(header, *sample), sample, image, guess))


def _records(file: AnnotationFile, rows: Iterable[Row], columns: Columns) -> Iterator[Record]:
    for place, row in rows:
        # With a column per caption, an image that has fewer than the others leaves cells blank.
        cells = [cell for column in columns.captions if as_text(cell := pick(row, column))]
        record = Record("", [caption for cell in cells for caption in caption_values(cell)], place)
        record.split, record.group = as_text(pick(row, columns.split)), as_text(pick(row, columns.group))
        image = pick(row, columns.image)
        if isinstance(image, list) and len(image) > 1:
            file.problems.add(place, "unreadable row", f"it names {len(image)} images, and a caption describes one")
            continue
        image = next(iter(image), None) if isinstance(image, list) else image
        if isinstance(image, str) and (inline := _DATA_URL.fullmatch(image)) and len(inline[1]) % 4 != 1:
            image = base64.b64decode(inline[1] + "==")
        if columns.keeps_ids or holds_image(image):
            record.image_id = as_text(pick(row, columns.image_id))
        if holds_image(image):
            record.content, image = (image.get("bytes"), image.get("path")) if type(image) is dict else (image, "")
            image = (record.content is not None and pick(row, columns.file_name)) or image
        record.image = as_text(image)
        yield record
