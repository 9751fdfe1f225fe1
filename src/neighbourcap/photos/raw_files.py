"""Telling a camera's RAW file by its content, since files get renamed and most RAW files are also valid TIFFs."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

RAW_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw".split()  # noqa: SIM905
)
_RAW_START = re.compile(
    rb"FUJIFILM|\0MRM|FOVb|IIR[OS]|MMOR|IIU\0|IIII|.{4}ftypcrx |.{6}HEAPCCDR"
    rb"|(II\*\0|MM\0\*).{4}(CR\x02\0|\xba\xb0\xac\xbb|IIII|MMMM)",
    re.DOTALL,
)
_OTHER_START = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF|BM|P[1-6]\s|.{4}(ftyp|jP  )", re.DOTALL)
_TIFF_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_MAKE, _SUB_DIRECTORIES, _SHORT, _MOST_DIRECTORIES = 271, 330, 3, 16
_RAW_TAGS = (50706, 50740)  # DNGVersion, and DNGPrivateData, which Sony uses too
_RAW_VALUES = {
    262: (32803, 34892),  # the pixels are a sensor's mosaic, or its linear values
    259: (32767, 32769, 32770, 32772, 32867, 34713, 65000, 65535),  # the camera makers' own compressions
}


def is_raw(file: Path) -> bool:
    """Whether `file` holds a camera's RAW data, whatever its name. The suffix decides if it can't be read."""
    try:
        if file.is_file():  # opening a named pipe would wait for ever
            with file.open("rb") as stream:
                return holds_raw(stream, file.suffix)
    except OSError:
        pass
    return file.suffix.lower() in RAW_SUFFIXES


def holds_raw(stream: BinaryIO, suffix: str) -> bool:
    """The suffix counts only where the content leaves it open. The stream is left at its start."""
    is_named_raw = suffix.lower() in RAW_SUFFIXES
    stream.seek(0)
    head = stream.read(16)
    try:
        if _RAW_START.match(head):
            return True
        if order := _TIFF_BYTE_ORDERS.get(head[:4]):
            return any(
                tag in _RAW_TAGS or value in _RAW_VALUES.get(tag, ()) or (is_named_raw and tag == _MAKE)
                for tag, value in _tiff_tags(stream, order)
            )
        return is_named_raw and not _OTHER_START.match(head)
    except struct.error:  # a TIFF that is cut off
        return is_named_raw
    finally:
        stream.seek(0)


def _tiff_tags(stream: BinaryIO, order: str) -> Iterator[tuple[int, int]]:
    """Each tag of the first few directories, with its value if that is one number. Pillow refuses a sensor's."""

    def read(layout: str, at: int) -> tuple:
        stream.seek(at)
        return struct.unpack(order + layout, stream.read(struct.calcsize(order + layout)))

    waiting = list(read("I", 4))
    for _ in range(_MOST_DIRECTORIES):
        if not waiting:
            return
        start = waiting.pop(0)
        end = start + 2 + 12 * read("H", start)[0]
        for at in range(start + 2, end, 12):
            tag, kind, count = read("HHI", at)
            (value,) = read("H" if kind == _SHORT else "I", at + 8)
            yield tag, value
            if tag == _SUB_DIRECTORIES:
                waiting += read(f"{min(count, _MOST_DIRECTORIES)}I", value) if count > 1 else [value]
        waiting += filter(None, read("I", end))
