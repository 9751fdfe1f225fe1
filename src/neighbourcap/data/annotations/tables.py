"""Rows of any table, turned into records."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from .columns import CAPTION_NAME, IMAGE_NAME, ColumnFinder, Columns, holds_image
from .files import AnnotationFile
from .options import DataOptions
from .records import Record
from .values import as_text, caption_values, is_image_name, plain_name

Row = tuple[str, Sequence[Any]]  # its place, and its cells
SAMPLE_ROWS = 100


def find_header(rows: Sequence[Sequence[object]], options: DataOptions) -> tuple[int, int] | None:
    """The header's position among the first rows (-1 if there is none), and how sure that is (0 to 2)."""
    asked = {plain_name(options.image_column)} - {""}
    wide = [position for position, cells in enumerate(rows) if sum(as_text(cell) != "" for cell in cells) > 1]
    first_data = next((position for position in wide if any(map(is_image_name, rows[position]))), None)
    best = None
    for position in wide:
        if position == first_data:
            break
        names = [plain_name(cell) for cell in rows[position]]
        certainty = int(any(IMAGE_NAME.fullmatch(name) or name in asked for name in names))
        certainty += any(CAPTION_NAME.fullmatch(name) for name in names)
        # Above rows of file names, a tie goes to the lower row: the upper one is a title.
        if best is None or certainty > best[1] or (certainty == best[1] and first_data is not None):
            best = (position, certainty)
    if first_data is None:
        return best if best and best[1] else None
    return best or (-1, 0)


def read_grid(file: AnnotationFile, rows: Iterable[Row]) -> Iterator[Record] | None:
    """Read a sheet of cells, whose header may lie under a title or be missing. None if it names no images."""
    filled = (row for row in rows if any(as_text(cell) for cell in row[1]))
    start = list(islice(filled, SAMPLE_ROWS))
    found = find_header([cells for _, cells in start], file.options)
    if found is None:
        return None
    if found[0] >= 0:
        header, start = start[found[0]][1], start[found[0] + 1 :]
    else:
        start = start[next(i for i, (_, cells) in enumerate(start) if any(map(is_image_name, cells))) :]
        header = [str(number + 1) for number in range(max(len(cells) for _, cells in start))]
    return read_rows(file, header, _fitting_rows(file, header, chain(start, filled)), sample=start)


def _fitting_rows(file: AnnotationFile, header: Sequence[object], rows: Iterable[Row]) -> Iterator[Row]:
    width = max(column for column, name in enumerate(header) if as_text(name)) + 1
    for place, cells in rows:
        if len(cells) > width and any(as_text(cell) for cell in cells[width:]):
            detail = "it has more cells than the header. Put quotes around a caption that holds the separator"
            file.problems.add(place, "unreadable row", detail)
        elif cells != header:  # joined files repeat it
            yield place, cells


def read_objects(file: AnnotationFile, objects: Sequence[tuple[str, Any]]) -> Iterator[Record] | None:
    """Read JSON objects, each with its place, as the rows of a table."""
    header = list(dict.fromkeys(key for _, item in objects if isinstance(item, dict) for key in item))
    if not header:
        return None

    def rows() -> Iterator[Row]:
        for place, item in objects:
            if isinstance(item, dict):
                yield place, [item.get(key) for key in header]
            else:
                file.problems.add(place, "unreadable row", "it isn't a JSON object")

    return read_rows(file, header, rows())


def read_rows(
    file: AnnotationFile, header: Sequence[object], rows: Iterator[Row], sample: Sequence[Row] | None = None
) -> Iterator[Record]:
    """Choose the columns now, so that an unclear table is known at once, and read the rows on demand."""
    if sample is None:
        sample = list(islice(rows, SAMPLE_ROWS))
        rows = chain(sample, rows)
    finder = ColumnFinder(file.name, header, [cells for _, cells in sample])
    columns = finder.find(file.options, file.guess_columns)
    return (_record(place, [*cells, *[None] * (len(header) - len(cells))], columns) for place, cells in rows)


def _record(place: str, cells: Sequence[Any], columns: Columns) -> Record:
    def text(column: int | None) -> str:
        return "" if column is None else as_text(cells[column])

    # With a column per caption, an image that has fewer than the others leaves cells blank.
    filled = [cells[column] for column in columns.captions if text(column)]
    captions = [caption for cell in filled for caption in caption_values(cell)]
    record = Record("", captions, place, split=text(columns.split), group=text(columns.group))
    image = cells[columns.image]
    if holds_image(image):
        stored = image if isinstance(image, dict) else {"bytes": image}
        record.content, record.image_id = stored.get("bytes"), text(columns.image_id)
        record.image = (text(columns.file_name) if record.content is not None else "") or as_text(stored.get("path"))
    else:
        record.image = as_text(image)
    return record
