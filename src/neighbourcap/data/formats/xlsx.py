"""Excel workbooks. Every visible sheet with images and captions is read; its name may give the split."""

import logging
import warnings
from dataclasses import replace
from typing import Any

from ...errors import DataError, import_extra
from .files import AnnotationFile, register_format
from .records import PassedOverError, Record
from .tables import read_grid
from .values import split_in_name

logger = logging.getLogger(__name__)

SUFFIXES = (".xlsx", ".xlsm")
FORMULA_ERRORS = {"#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A"}


@register_format("xlsx", suffixes=SUFFIXES, generic=True)
def read_xlsx(file: AnnotationFile) -> list[Record] | None:
    if file.path.suffix.lower() not in SUFFIXES:
        return None
    sheets = _sheets(file)
    records: list[Record] = []
    unclear = []
    sheet_of: dict[tuple[str, str | None], str] = {}
    for title, cells in sheets.items():
        sheet = replace(file, name=f"{file.name}, sheet {title!r}")
        try:
            found = read_grid(sheet, ((f"{sheet.name}, row {number}", row) for number, row in enumerate(cells, 1)))
        except PassedOverError as error:
            unclear.append(error)
            continue
        for record in found or ():
            record.split = record.split or (split_in_name(title) if len(sheets) > 1 else None)
            if record.image and (first := sheet_of.setdefault((record.image, record.split), title)) != title:
                raise DataError(f"{record.place}: sheet {first!r} describes {record.image} too. Hide one of them.")
            records.append(record)
    if unclear and not records:
        raise unclear[0]
    for reason in unclear:
        logger.warning("Not read as captions: %s", reason)
    return records or None


def _sheets(file: AnnotationFile) -> dict[str, list[tuple[Any, ...]]]:
    openpyxl = import_extra("openpyxl", package="openpyxl", purpose=f"Reading {file.name}")
    sheets = {}
    try:
        # It warns about styles and other parts that don't hold values.
        with file.path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs state a size that leaves rows out
                    sheets[sheet.title] = [tuple(map(_value, row)) for row in sheet.iter_rows(values_only=True)]
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DataError(f"{file.name} is damaged, locked by a password or isn't an xlsx workbook: {error}") from error
    return sheets


def _value(value: Any) -> Any:
    """A failed formula counts as an empty cell, and a carriage return is stored under an escape."""
    if not isinstance(value, str):
        return value
    return None if value in FORMULA_ERRORS else value.replace("_x000D_", "\r")
