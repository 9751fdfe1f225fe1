"""A quick look at the texts inside a photo. It reads only the headers, and needs no ExifTool."""

import mmap
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from PIL import ExifTags, Image

from .containers import EXTENDED_XMP, OLDER_METADATA, XMP, parts_of
from .fields import EXIF_DESCRIPTION, IPTC_CAPTION, IPTC_KEYWORDS, readable
from .filler import is_camera_filler, is_programs_data
from .texts import Texts
from .xmp import Packet

_FILE_TYPE = re.compile(
    rb"(?P<JPEG>\xff\xd8)|(?P<PNG>\x89PNG)|(?P<WEBP>RIFF)|(?P<GIF>GIF8)|(?P<HEIC>.{4}(?:ftyp|jP  ))|(?P<TIFF>II|MM)",
    re.DOTALL,
)
_GRAPH = re.compile(rb"<rdf:RDF\b.*</rdf:RDF>", re.DOTALL)
_OUTER_NAMESPACE = re.compile(rb"""\sxmlns:\w+=["'][^"']*["']""")
_TIFF_START = re.compile(rb"II\*\0|MM\0\*")
_IPTC_FIELD = re.compile(rb"\x1c\x02([\x19\x78])(..)", re.DOTALL)  # a keyword or the caption, and its length
_MOST_BYTES = 2**24
_TAG = ExifTags.Base
Field = tuple[str, str]  # a name and its text


def texts_inside(photo: Path, only_xmp: bool = False) -> Texts:
    """What is damaged says nothing. Reading the photo, or writing to it, names the cause."""
    xmp, older = b"", list[Field]()
    with suppress(OSError, ValueError, zlib.error):
        xmp, older = _blocks(photo, only_xmp) if photo.is_file() else (xmp, older)
    fields = {name: text for name, text in older if name != IPTC_KEYWORDS}
    keywords = [text for name, text in older if name == IPTC_KEYWORDS]
    lists = {IPTC_KEYWORDS: tuple(keywords)} if keywords else {}
    with suppress(ValueError):
        return Texts.of(Packet(b"<all>%b</all>" % xmp) if xmp else None, fields, lists)
    return Texts(fields, lists)


def _blocks(photo: Path, only_xmp: bool) -> tuple[bytes, list[Field]]:
    """The XMP, and the fields of EXIF and of IPTC."""
    with photo.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        file_type = (match := _FILE_TYPE.match(data[:8])) and match.lastgroup
        if file_type == "TIFF":  # as most RAW files are
            with suppress(Exception):  # Pillow has no one error for a damaged directory
                (exif := Image.Exif()).load_from_fp(stream)
                return _graph(bytes(exif.get(_TAG.XMLPacket, b""))), [] if only_xmp else [*_description_in(exif)]
        parts = parts_of(file_type, data, photo) if file_type and file_type != "TIFF" else []  # type: ignore[arg-type]
        packets = [data[start:end] for kind, start, end, _ in parts if kind == XMP]
        if file_type == "JPEG":  # a large packet goes on in further segments, each after a digest and two numbers
            rest = (
                data[start + 4 : end] for _, start, end, _ in parts if data.find(EXTENDED_XMP, start, start + 40) > 0
            )
            packets.append(b"".join(each[len(EXTENDED_XMP) + 40 :] for each in rest))
        older = [data[start:end] for kind, start, end, _ in parts if kind == OLDER_METADATA and not only_xmp]
    if file_type == "PNG":
        packets, older = [*map(_unpacked, packets)], [*map(_unpacked, older)]
    return b"".join(map(_graph, packets)), [*chain(*map(_older_fields, older))]


def _graph(packet: bytes) -> bytes:
    """Without the wrapper and the padding, so that several can stand in a row."""
    graph = _GRAPH.search(packet)
    return (
        b"<one%b>%b</one>" % (b"".join(_OUTER_NAMESPACE.findall(packet, 0, graph.start())), graph[0]) if graph else b""
    )


def _unpacked(chunk: bytes) -> bytes:
    """A PNG's text may be compressed, and ImageMagick's is in hexadecimal."""
    kind, (keyword, _, text) = chunk[4:8], chunk[8:-4].partition(b"\0")
    if kind == b"eXIf":
        return chunk[8:-4]
    if kind == b"zTXt" or (kind == b"iTXt" and text[:1] == b"\1"):
        packed = text[1:] if kind == b"zTXt" else text[2:].split(b"\0", 2)[-1]
        text = zlib.decompressobj().decompress(packed, _MOST_BYTES)
    return bytes.fromhex(text.split(b"\n", 3)[-1].decode()) if keyword.startswith(b"Raw") else text


def _older_fields(block: bytes) -> Iterator[Field]:
    if not (start := _TIFF_START.search(block, 0, 32)):
        for field in _IPTC_FIELD.finditer(block):
            text = block[field.end() : field.end() + int.from_bytes(field[2])].decode(errors="surrogateescape")
            yield IPTC_KEYWORDS if field[1] == b"\x19" else IPTC_CAPTION, text
        return
    with suppress(Exception):
        (exif := Image.Exif()).load(block[start.start() :])
        yield from _description_in(exif)


def _description_in(exif: Image.Exif) -> Iterator[Field]:
    stored = exif.get(_TAG.ImageDescription, "").encode("latin-1").decode(errors="surrogateescape")
    camera = " ".join(str(exif.get(tag, "")) for tag in (_TAG.Make, _TAG.Model, _TAG.Software))
    if not (is_camera_filler(readable(stored), camera) or is_programs_data(stored)):
        yield EXIF_DESCRIPTION, stored
