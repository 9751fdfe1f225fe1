"""Rows of a bottom-up TSV file: an id first, and last the number of boxes, the boxes and their features in base64."""

import base64
import binascii
import codecs
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from ..errors import DataError

MAX_ROW_BYTES = 64 * 2**20
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{16,}={0,2}")


def holds_regions(path: Path) -> bool:
    if not path.is_file():
        return False
    rows = (_cells(line) for _, line in islice(_lines(path), 10))
    return any(len(cells) >= 6 and cells[-3].isdigit() and _BASE64.fullmatch(cells[-2]) for cells in rows)


def row_offsets(path: Path) -> Iterator[tuple[str, int]]:
    """Damaged rows are listed too, so that reading them names the damage."""
    for offset, line in _lines(path):
        if b"\r" in line.rstrip():
            raise DataError(f"{path} ends its rows with CR alone. Save it with LF or CRLF line breaks.")
        is_header = len(line) < 1000 and line.rstrip().strip(b'"').lower().endswith(b"features")
        if not is_header:
            yield _image_id(line), offset


def read_row(path: Path, offset: int, image_id: str) -> np.ndarray:
    with path.open("rb") as stream:
        stream.seek(offset)
        line = stream.readline(MAX_ROW_BYTES)
    if _image_id(line) != image_id:
        raise ValueError("the file has changed since it was indexed")
    cells = _cells(line)
    # LXMERT's files have four more columns. Any other count means that a torn row has run into the next one.
    has_known_columns = len(cells) == 6 or (len(cells) == 10 and not cells[3].isdigit())
    if not has_known_columns or not cells[-3].isdigit():
        raise ValueError("the row is cut off, or isn't image_id, image_w, image_h, num_boxes, boxes and features")
    count = int(cells[-3])
    try:
        features = base64.b64decode(cells[-1], validate=True)
    except binascii.Error as error:
        raise ValueError("its features are cut off, or aren't base64") from error
    if not count or len(features) % (4 * count):
        raise ValueError(f"{len(features)} bytes of features don't divide into {count} boxes")
    return np.frombuffer(features, dtype="<f4").reshape(count, -1)


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    offset = 0
    try:
        with path.open("rb", buffering=2**20) as stream:
            while line := stream.readline(MAX_ROW_BYTES):
                if len(line) == MAX_ROW_BYTES:
                    raise DataError(f"{path} has a row longer than the limit of {MAX_ROW_BYTES >> 20} MiB.")
                if line.removeprefix(codecs.BOM_UTF8).strip():
                    yield offset, line
                offset += len(line)
    except OSError as error:
        raise DataError(f"Couldn't read {path}: {error.strerror}.") from error


def _image_id(line: bytes) -> str:
    first_cell = line[:500].removeprefix(codecs.BOM_UTF8).partition(b"\t")[0]
    return _unwrapped(first_cell).decode(errors="replace")


def _cells(line: bytes) -> list[bytes]:
    return [_unwrapped(cell) for cell in line.rstrip().split(b"\t")]


def _unwrapped(cell: bytes) -> bytes:
    """Without quotes, or the b'...' that the original extractor writes when it is run on Python 3."""
    cell = cell.strip().strip(b'"')
    return cell[2:-1] if cell.startswith(b"b'") and cell.endswith(b"'") else cell
