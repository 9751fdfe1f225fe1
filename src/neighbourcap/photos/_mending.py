"""JPEG and PNG files that have all their pixels, and a flaw outside them that Pillow refuses."""

import re
import zlib
from collections.abc import Iterator

MOST_MENDED_BYTES = 256 * 2**20
_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_SCAN, _END, _COEFFICIENTS = 0xDA, 0xD9, 64
_FRAMES, _PROGRESSIVE = (0xC0, 0xC1, 0xC2), 0xC2


def without_notes(data: bytes) -> bytes:
    """The file with only what its pixels and their orientation need. Empty for another format."""
    if data.startswith(_PNG):
        return b"".join([_PNG, *_png_picture(data), b"\0\0\0\0IEND\xaeB`\x82"])
    kept = [_JPEG]
    for code, start, end in _jpeg_segments(data):
        if code == _SCAN:
            return b"".join([*kept, data[start:]])
        if code < 0xE0 or data.startswith((b"JFIF", b"Exif", b"Adobe"), start + 4):
            kept.append(data[start:end])
    return b""


def with_other_endings(data: bytes) -> list[bytes]:
    """Files that decode to one and the same picture only if `data` holds all of it. None if a scan is missing.

    libjpeg silently paints grey what is missing before an end marker. So each file has other made-up data there.
    """
    if data.startswith(_PNG):
        return [data]
    lacking, is_progressive = 0, False
    for code, start, end in _jpeg_segments(data):
        if code in _FRAMES:
            lacking, is_progressive = _COEFFICIENTS * data[start + 9], code == _PROGRESSIVE
        elif code == _SCAN:
            first, last, bits = data[end - 3 : end] if is_progressive else (0, _COEFFICIENTS - 1, 0)
            lacking -= 0 if bits & 15 else data[start + 4] * (last - first + 1)
            if lacking == 0:
                stop = marker.start() if (marker := _MARKER.search(data, end)) else len(data)
                picture = data[:stop].rstrip(b"\xff")
                restart = bytes([0xFF, 0xD0 + len(_RESTART.findall(picture, end)) % 8])
                return [picture + bits * 512 + restart + bits * 512 + b"\xff\xd9" for bits in (b"\x00", b"\xa7")]
    return []


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind, start and end of each whole segment."""
    end = len(_JPEG)
    while data.startswith(_JPEG) and (marker := _MARKER.search(data, end)) and marker[0][1] != _END:
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if end <= len(data):
            yield marker[0][1], marker.start(), end


def _png_picture(data: bytes) -> Iterator[memoryview]:
    start, view = len(_PNG), memoryview(data)
    while (kind := data[start + 4 : start + 8]).isalpha() and kind != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"eXIf"):
            if zlib.crc32(view[start + 4 : end - 4]).to_bytes(4) == data[end - 4 : end]:
                yield view[start:end]
            elif kind != b"eXIf":
                return
        start = end
