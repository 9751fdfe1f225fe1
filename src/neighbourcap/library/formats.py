"""Output formats. Each has a row per line, so that it can be added to, and mended after a kill."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.coco_ids import coco_id
from ..errors import SettingError
from .sink import Row

COLUMNS = ("path", "image_id", "caption")
EVIDENCE_COLUMNS = ("confidence", "familiarity", "copied_words")

# Cells that already begin with apostrophes get one more, so that the escape can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@])")


def spreadsheet_safe(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _escaped(cell: Any) -> Any:
    return spreadsheet_safe(cell) if isinstance(cell, str) else cell


def _flat(cell: Any) -> Any:
    if isinstance(cell, list):  # of names or keywords
        return "; ".join(each if isinstance(each, str) else each["name"] for each in cell)
    return "; ".join(f"{key}: {value}" for key, value in cell.items()) if isinstance(cell, Mapping) else cell


class JsonLines:
    """A JSON object per line. The other formats override what differs."""

    key_column = "path"
    header = footer = ""
    is_ascii = False

    def __init__(self, columns: Sequence[str]) -> None:
        self.wanted = list(columns)  # the columns that we fill

    def cells(self, result: Row) -> Row:
        return {column: result[column] for column in self.wanted if column in result}

    def as_read(self, cells: Row) -> Row:
        """What `rows` will give for these cells."""
        return cells

    def line(self, cells: Row, *, is_first: bool) -> str:
        return json.dumps(cells, ensure_ascii=self.is_ascii) + "\n"

    def rows(self, lines: Iterable[str]) -> Iterator[Row | None]:
        """Read all but the footer, with None for a header or a blank. Raises `ValueError` at a line that is neither."""
        for line in lines:
            if not isinstance(row := json.loads(line) if line.strip() else None, dict) and line.strip():
                raise ValueError(f"the row has no {self.key_column}")
            yield row

    def rewritten(self, text: str, row: Row | None, changes: Row | None) -> str:
        """`text` is what `rows` took for `row`."""
        if not row or not changes:
            return text
        changed = json.dumps({**row, **changes}, ensure_ascii=self.is_ascii)
        return text[: text.index("{")] + changed + text[text.rindex("}") + 1 :]

    def is_torn(self, last_line: str) -> bool:
        """Whether a line without a line break is the start of a row of ours, and not a whole one."""
        start = f'{{"{self.key_column}": '
        if not last_line.startswith(start):
            return start.startswith(last_line)
        try:
            json.JSONDecoder().raw_decode(last_line)
        except ValueError:
            return True
        return False


class CocoResults(JsonLines):
    """A JSON list. Commas lead their lines, so that adding a row changes no earlier one."""

    key_column = "image_id"
    header, footer = "[\n", "]\n"
    is_ascii = True  # pycocotools opens the file in the platform's encoding

    def cells(self, result: Row) -> Row:
        return {"image_id": coco_id(result["image_id"]), "caption": result["caption"]}

    def line(self, cells: Row, *, is_first: bool) -> str:
        return (" " if is_first else ",") + super().line(cells, is_first=is_first)

    def rows(self, lines: Iterable[str]) -> Iterator[Row | None]:
        lines = (line.strip() for line in lines)
        if next(filter(None, lines), "[") != "[":
            raise ValueError("expected an opening bracket on a line of its own")
        yield None
        yield from super().rows(line.removeprefix(",") for line in lines)

    def is_torn(self, last_line: str) -> bool:
        return super().is_torn(last_line.lstrip(", "))


class Csv(JsonLines):
    """Every cell is quoted, which is what tells a torn row from a short caption.

    It takes on the columns and the separator of the file that it reads.
    """

    _CELL = r'"(?:[^"]|"")*'

    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__(columns)
        self.header = ",".join(columns) + "\n"
        self._columns, self._separator = list(columns), ","
        self._header_is_next = True

    def cells(self, result: Row) -> Row:
        return {column: _flat(cell) for column, cell in super().cells(result).items()}

    def as_read(self, cells: Row) -> Row:
        return {column: cell for column, cell in cells.items() if column in self._columns}

    def line(self, cells: Row, *, is_first: bool) -> str:
        return self._joined(_escaped(cells.get(column)) for column in self._columns) + "\n"

    def rows(self, lines: Iterable[str]) -> Iterator[Row | None]:
        lines = iter(lines)
        try:
            if (first := next((line for line in lines if line.strip()), None)) is None:
                return
            self._read_header(first)
            self._header_is_next = True
            yield None
            for record in csv.reader(lines, delimiter=self._separator, strict=True):
                cells = (cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in record)
                yield dict(zip(self._columns, cells, strict=False)) if any(map(str.strip, record)) else None
        except csv.Error as error:
            raise ValueError(error) from error

    def _read_header(self, line: str) -> None:
        if "\r" in line.rstrip():
            raise ValueError("its lines end in a carriage return alone; save it as CSV UTF-8")
        for separator in ",;\t":
            names = [name.strip().lower() for name in next(csv.reader([line], delimiter=separator))]
            if names.count("path") == names.count("caption") == 1:
                # Of two columns with one name, the second is a person's.
                self._columns = [name if names.index(name) == at else f"{name} {at}" for at, name in enumerate(names)]
                self._separator = separator
                return
        raise ValueError("expected a header with one path column and one caption column")

    def rewritten(self, text: str, row: Row | None, changes: Row | None) -> str:
        body = text.rstrip("\r\n")
        if self._header_is_next:
            added = [column for column in self.wanted if column not in self._columns]
            self._columns, self._header_is_next = self._columns + added, False
            return self._separator.join([body, *added]) + text[len(body) :]
        if not row:
            return text
        cells = next(csv.reader(io.StringIO(text, newline=""), delimiter=self._separator))
        lacking = [""] * (len(self._columns) - len(cells))
        if not changes:
            return self._separator.join([body, *lacking]) + text[len(body) :]
        by_place = {self._columns.index(column): _escaped(cell) for column, cell in changes.items()}
        return self._joined(by_place.get(at, cell) for at, cell in enumerate(cells + lacking)) + text[len(body) :]

    def _joined(self, cells: Iterable[Any]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator, quoting=csv.QUOTE_ALL, lineterminator="").writerow(cells)
        return text.getvalue()

    def is_torn(self, last_line: str) -> bool:
        whole_cells, last = rf'(?:{self._CELL}"{self._separator})', len(self._columns) - 1
        if whole := re.fullmatch(rf'{whole_cells}{{{last}}}({self._CELL})"', last_line):
            # A cut between the halves of a doubled quote looks like the end of the cell.
            return whole[1].endswith(" ") or whole[1].count('"') % 4 == 3
        start_of_row = rf'{whole_cells}{{0,{last}}}(?:{self._CELL}"?)?'
        return self.header.startswith(last_line) or bool(re.fullmatch(start_of_row, last_line))


_FORMATS = {".jsonl": JsonLines, ".csv": Csv, ".json": CocoResults}


def format_for(path: Path, columns: Sequence[str] = COLUMNS) -> JsonLines:
    if path.suffix.lower() not in _FORMATS:
        raise SettingError(f"The output file's name must end in .jsonl, .csv or .json (COCO results), unlike {path}.")
    return _FORMATS[path.suffix.lower()](columns)
