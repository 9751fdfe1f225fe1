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


def _flat(cell: Any) -> Any:
    if isinstance(cell, list):  # of names or keywords
        return "; ".join(each if isinstance(each, str) else each["name"] for each in cell)
    return "; ".join(f"{key}: {value}" for key, value in cell.items()) if isinstance(cell, Mapping) else cell


class JsonLines:
    """A JSON object per line. The other formats override what differs."""

    key_column = "path"
    header = footer = ""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(columns)

    def line(self, row: Row, *, is_first: bool) -> str:
        return json.dumps({column: row[column] for column in self.columns}, ensure_ascii=False) + "\n"

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Read everything but the footer. Raises `ValueError` at a line that doesn't belong."""
        return (json.loads(line) for line in lines if line.strip())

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

    def line(self, row: Row, *, is_first: bool) -> str:
        result = {"image_id": coco_id(row["image_id"]), "caption": row["caption"]}
        return f"{' ' if is_first else ','}{json.dumps(result)}\n"

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        lines = (line.strip() for line in lines if line.strip())
        if next(lines, "[") != "[":
            raise ValueError("expected an opening bracket on a line of its own")
        return super().rows(line.removeprefix(",") for line in lines)

    def is_torn(self, last_line: str) -> bool:
        return super().is_torn(last_line.lstrip(", "))


class Csv(JsonLines):
    """Every cell is quoted, which is what tells a torn row from a short caption."""

    _CELL = r'"(?:[^"]|"")*'

    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__(columns)
        self.header = ",".join(columns) + "\n"

    def line(self, row: Row, *, is_first: bool) -> str:
        cells = (_flat(row[column]) for column in self.columns)
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in cells)
        return text.getvalue()

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        try:
            records = (record for record in csv.reader(lines, strict=True) if any(map(str.strip, record)))
            if next(records, self.columns) != self.columns:
                raise ValueError(f"expected the header {self.header.strip()}")
            for record in records:
                cells = (cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in record)
                yield dict(zip(self.columns, cells, strict=False))
        except csv.Error as error:
            raise ValueError(error) from error

    def is_torn(self, last_line: str) -> bool:
        whole_cells = rf'(?:{self._CELL}",)'
        if whole := re.fullmatch(rf'{whole_cells}{{{len(self.columns) - 1}}}({self._CELL})"', last_line):
            # A cut between the halves of a doubled quote looks like the end of the cell.
            return whole[1].endswith(" ") or whole[1].count('"') % 4 == 3
        start_of_row = rf'{whole_cells}{{0,{len(self.columns) - 1}}}(?:{self._CELL}"?)?'
        return self.header.startswith(last_line) or bool(re.fullmatch(start_of_row, last_line))


_FORMATS = {".jsonl": JsonLines, ".csv": Csv, ".json": CocoResults}


def format_for(path: Path, columns: Sequence[str] = COLUMNS) -> JsonLines:
    if path.suffix.lower() not in _FORMATS:
        raise SettingError(f"The output file's name must end in .jsonl, .csv or .json (COCO results), unlike {path}.")
    return _FORMATS[path.suffix.lower()](columns)
