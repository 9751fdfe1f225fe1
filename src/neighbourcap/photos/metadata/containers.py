"""An image file taken apart without decoding it, to show that a write has left all but the metadata as it was."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import TiffImagePlugin

XMP, OLDER_METADATA = "XMP", "EXIF or IPTC"
_PICTURE, _ATTACHED = "picture", "video or other attachment"
EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_JPEG_SEGMENTS = {b"http://ns.adobe.com/xap/1.0/\0": XMP, b"Exif\0": OLDER_METADATA, b"Photoshop 3.0\0": OLDER_METADATA}
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_EXIF_ITEM = re.compile(rb".{4}(Exif\0\0)?(II\*\0|MM\0\*)", re.DOTALL)


class Part(NamedTuple):
    kind: str
    start: int
    end: int
    position: int = 0  # for one that programs find by where it is


Parts = Iterator[Part]


def _jpeg_parts(data: bytes, _: Path) -> Parts:
    at = 2
    while data[at + 1] != 0xDA:
        if data[at] != 0xFF or data[at + 1] == 0xFF:  # padding
            at += 1
            continue
        end = at + 2 + _number(data, at + 2, 2)
        kinds = (kind for start, kind in _JPEG_SEGMENTS.items() if data[at + 4 : at + 4 + len(start)] == start)
        yield Part(next(kinds, "header"), at, end)
        at = end
    yield Part(f"{_PICTURE} or what is attached to it", at, len(data))


def _png_parts(data: bytes, _: Path) -> Parts:
    at, kind, index = 8, b"", 0
    while kind != b"IEND" and at + 12 <= len(data):
        end, kind, text = at + 12 + _number(data, at, 4), data[at + 4 : at + 8], data[at + 8 : at + 40]
        index = index or (at if kind == b"iDOT" else 0)  # Apple's list of where the picture's chunks are
        if kind.endswith(b"Xt") and text.startswith((b"XML:com.adobe.xmp", b"Raw profile type xmp")):
            yield Part(XMP, at, end)
        elif kind == b"eXIf" or (kind.endswith(b"Xt") and text.startswith(b"Raw profile type")):
            yield Part(OLDER_METADATA, at, end)
        else:
            yield Part(_PICTURE, at, end, at - index if index and kind == b"IDAT" else 0)
        at = end
    yield Part(_ATTACHED, at, len(data))


def _webp_parts(data: bytes, _: Path) -> Parts:
    at, last = 12, min(8 + int.from_bytes(data[4:8], "little"), len(data))
    while at + 8 <= last:
        size, kind = int.from_bytes(data[at + 4 : at + 8], "little"), data[at : at + 4]
        # The header says whether there is XMP.
        yield Part({b"XMP ": XMP, b"VP8X": XMP, b"EXIF": OLDER_METADATA}.get(kind, _PICTURE), at, at + 8 + size)
        at += 8 + size + size % 2
    yield Part(_ATTACHED, at, len(data))


def _gif_parts(data: bytes, _: Path) -> Parts:
    def skip_colours(flags: int) -> int:
        return 3 << (flags & 7) + 1 if flags & 0x80 else 0

    yield Part("header", 6, at := 13 + skip_colours(data[10]))
    while at < len(data) and data[at] in b"!,":
        end = at + 2 if data[at] == ord("!") else at + 11 + skip_colours(data[at + 9])
        while data[end]:
            end += data[end] + 1
        yield Part(XMP if data[at + 3 : at + 14] == b"XMP DataXMP" else _PICTURE, at, end + 1)
        at = end + 1
    yield Part(_ATTACHED, at, len(data))


def _tiff_parts(_: bytes, file: Path) -> Parts:
    with TiffImagePlugin.TiffImageFile(file) as image:
        first = last = None
        is_stack = str(image.tag_v2.get(270)).startswith("ImageJ=")  # which is read as one block
        for frame in range(image.n_frames):
            image.seek(frame)
            tags = image.tag_v2
            for start, size in zip(tags.get(273) or tags[324], tags.get(279) or tags[325], strict=True):
                first = first or start
                last = start + size if is_stack and tags.get(259, 1) == 1 and last in (None, start) else 0
                yield Part(_PICTURE, start, start + size, start - first if last else 0)


def _box_parts(data: bytes, _: Path) -> Parts:
    """HEIC, AVIF and JPEG 2000."""
    boxes = list(_boxes(data, 0, len(data)))
    names = [name for name, *_ in boxes]
    for at, (name, start, inside, end) in enumerate(boxes):
        if name == b"meta":
            yield from _items(data, {name: (start, end) for name, _, start, end in _boxes(data, inside + 4, end)})
        elif name == b"uuid" and data[inside : inside + 16] == _XMP_UUID:
            yield Part(XMP, start, end)
        elif name == b"uuid" and b"meta" not in names:
            yield Part(OLDER_METADATA, start, end)
        elif name in (b"mpvd", b"sefd", b"") or (name != b"mdat" and b"mdat" in names[:at] and b"meta" in names[:at]):
            # A video is found from the end of the file, and Samsung's list also gives its distance from the start.
            yield Part(_ATTACHED, inside, end, len(data) - end)
            yield Part(_ATTACHED, inside, inside + 1, inside if b"sefd" in names and name == b"mpvd" else 0)
        elif name != b"mdat":
            yield Part(_PICTURE, inside, end)


def _boxes(data: bytes, at: int, last: int) -> Iterator[tuple[bytes, int, int, int]]:
    """Each one's name and start, its content's start, and its end. What is left over has no name."""
    while at < last:
        size, inside = _number(data, at, 4) or last - at, at + 8
        if size == 1:
            size, inside = _number(data, inside, 8), inside + 8
        if not inside - at <= size <= last - at:
            yield b"", at, at, last
            return
        yield data[at + 4 : at + 8], at, inside, at + size
        at += size


def _items(data: bytes, boxes: dict[bytes, tuple[int, int]]) -> Parts:
    """Where the `iloc` box says that the tiles, the gain map and the metadata are."""
    yield from (
        Part("header", *span) for name, span in boxes.items() if name not in (b"iloc", b"iinf", b"iref", b"idat")
    )
    at = boxes[b"iloc"][0]

    def take(size: int) -> int:
        nonlocal at
        if (at := at + size) > boxes[b"iloc"][1]:
            raise EOFError
        return _number(data, at - size, size)

    version, sizes = take(4) >> 24, take(2)
    offset_size, length_size, base_size, index_size = (sizes >> shift & 15 for shift in (12, 8, 4, 0))
    for _ in range(take(4 if version == 2 else 2)):
        item, method, _ = take(4 if version == 2 else 2), take(2 if version else 0) & 15, take(2)
        base = take(base_size) + (boxes[b"idat"][0] if method == 1 else 0)
        for _ in range(take(2)):
            _, start, size = take(index_size if version else 0), base + take(offset_size), take(length_size)
            head = data[start : start + min(size, 64)]
            is_xmp = head.lstrip().startswith((b"<?xpacket", b"<x:xmpmeta", b"<?xml"))
            yield Part(
                XMP if is_xmp else OLDER_METADATA if _EXIF_ITEM.match(head) else _PICTURE, start, start + size, item
            )


def _number(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size])


class Container(NamedTuple):
    parts: Callable[[bytes, Path], Parts]
    oldest_exiftool: float = 12.40


# By ExifTool's name for the file's type.
CONTAINERS = {
    **dict.fromkeys(("JPEG", "MPO"), Container(_jpeg_parts)),
    **dict.fromkeys(("PNG", "APNG"), Container(_png_parts)),
    **dict.fromkeys(("HEIC", "HEIF", "AVIF", "JP2"), Container(_box_parts)),
    "WEBP": Container(_webp_parts, 12.46),
    "GIF": Container(_gif_parts),
    "TIFF": Container(_tiff_parts),
}


def parts_of(file_type: str, data: bytes, file: Path) -> list[Part]:
    try:
        return list(CONTAINERS[file_type].parts(data, file))
    except (LookupError, SyntaxError, EOFError, TypeError):
        raise ValueError("its layout is unusual, so a write can't be checked") from None


def exiftool_needed(file_type: str, data: bytes) -> tuple[float, str]:
    """The oldest version that writes this file soundly, by ExifTool's history, and what kind of file it is."""
    if CONTAINERS[file_type].parts is _box_parts:
        boxes = {name: (inside, end) for name, _, inside, end in _boxes(data, 0, len(data))}
        if b"mpvd" in boxes:
            return 13.49, f"a {file_type} Motion Photo"
        if b"tmap" in data[slice(*boxes.get(b"meta", (0, 0)))]:
            return 13.09, f"a {file_type} photo with an HDR gain map"
    if file_type == "WEBP" and data[12:16] == b"VP8L" and data[24] & 0x10:
        return 13.15, "a lossless WebP image with transparency"
    return CONTAINERS[file_type].oldest_exiftool, f"a {file_type} file"
