"""Reading the texts of an XMP sidecar, and those inside a photo."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..images import IMAGE_SUFFIXES
from . import filler
from .exiftool import ExifTool, Tags
from .fields import (
    ALT_TEXT,
    DESCRIPTION,
    EXIF_DESCRIPTION,
    IPTC_CAPTION,
    IPTC_KEYWORDS,
    PNG_DESCRIPTION,
    SUBJECT,
    readable,
)
from .texts import Texts
from .xmp import Packet

_CAMERA = ("IFD0:Make", "IFD0:Model")
_IN_XMP = {"XMP-dc:Description": DESCRIPTION, "XMP-dc:Subject": SUBJECT}
_READ = (
    *("XMP", *_IN_XMP, "IPTC:all", "IFD0:all", "UserComment", PNG_DESCRIPTION, "FileType", "Warning"),
    *(
        "IPTCDigest",
        "CurrentIPTCDigest",
        "JUMDLabel",
        "*ImageStart",
        "*ImageLength",
        "ThumbnailOffset",
        "ThumbnailLength",
        "HiddenData?*",
    ),
)
_MOST_COMPARED, _LEAST_REPEATS = 200, 3


def read_xmp(content: bytes | str) -> Texts:
    """Raises `ValueError` for what isn't XMP. ExifTool would read half of a damaged file, and is slower."""
    try:
        text = content.decode(json.detect_encoding(content)) if isinstance(content, bytes) else content
    except UnicodeDecodeError:
        raise ValueError("it isn't valid XMP (it isn't Unicode)") from None
    text = re.sub(r"^(<\?xml [^>]*encoding=.)(?!utf-8)[\w-]+", r"\1UTF-8", text.lstrip().rstrip("\0"), flags=re.I)
    return Texts.of(Packet(text.encode()) if text else None)


class Inside(NamedTuple):
    texts: Texts
    tags: Tags
    flaw: str = ""  # why its XMP can be read but not edited


class PhotoReader:
    def __init__(self, purpose: str) -> None:
        self.tool, self._descriptions_in = ExifTool(purpose), lru_cache(maxsize=32)(self._count_descriptions)

    def close(self) -> None:
        self.tool.close()

    def read(self, photo: Path) -> Inside:
        """A file that is no photo says nothing."""
        (tags,) = self.tool.tags(["-binary", *(f"-{name}" for name in _READ)], photo)
        xmp, flaw = self._xmp_of(photo, tags)
        fields = {name: tags[name][0] for name in (IPTC_CAPTION, EXIF_DESCRIPTION, PNG_DESCRIPTION) if name in tags}
        texts = Texts.of(xmp, fields, {IPTC_KEYWORDS: tuple(tags[IPTC_KEYWORDS])} if IPTC_KEYWORDS in tags else {})
        if (mark := texts.mark) and mark.suffix and not mark.began_in_format_1:
            # A program has exported a sidecar into this file, which may have no other copy of what that took over.
            before = dict.fromkeys(mark.wrote.keys() - {ALT_TEXT} if mark.theirs else (), mark.theirs) | {**mark.before}
            lists = dict.fromkeys(mark.copied_keywords, ())
            texts = replace(texts, mark=replace(mark, before=before, copied={}, copied_keywords=lists, suffix=""))
        return Inside(self._judged(replace(texts, iptc_encoding=_iptc_encoding(tags)), tags, photo), tags, flaw)

    def _xmp_of(self, photo: Path, tags: Tags) -> tuple[Packet | None, str]:
        packets = [values[0] for name, values in tags.items() if re.fullmatch(r"XMP:(Copy\d+:)?XMP", name)]
        # A large JPEG packet is continued in a second one.
        packets = [packet for packet in packets if "HasExtendedXMP" in packet] or packets
        try:
            contents = {packet.encode(errors="surrogateescape").strip(b"\0 \t\r\n") for packet in packets} - {b""}
            found = [Packet(content) for content in contents]
            if len(found) < 2 and all(found and name in found[0] for tag, name in _IN_XMP.items() if tag in tags):
                return next(iter(found), None), ""
            flaw = "its XMP is in several places"
        except ValueError as error:
            flaw = str(error).replace("it isn't valid XMP", "its XMP is damaged")
        printed = self.tool.run(["-quiet", "-quiet", "-m", "-xmp:all<xmp:all", "-o", "-.xmp", str(photo.absolute())])
        salvaged = re.search(r"<x:xmpmeta.*</x:xmpmeta>", printed, re.DOTALL)
        return (Packet(salvaged[0].encode()) if salvaged else None), flaw

    def _judged(self, texts: Texts, tags: Tags, photo: Path) -> Texts:
        if (stored := texts.original(EXIF_DESCRIPTION)) is None:
            return texts
        description, camera = readable(stored), _joined(tags, *_CAMERA)
        if filler.is_camera_filler(description, f"{camera} {_joined(tags, 'IFD0:Software') * bool(camera)}"):
            return replace(texts, cameras_text=description, is_filler=True)
        # The programs that people type in fill several fields.
        is_alone = list(texts.persons_texts.values()).count(description) == 1
        if filler.is_programs_data(description) or (is_alone and self._is_code(description, camera, photo.parent)):
            return replace(texts, cameras_text=description)
        return texts

    def _is_code(self, description: str, camera: str, folder: Path) -> bool:
        """A camera gives the same one to most of its photos."""
        if not (camera and filler.could_be_a_code(description)):
            return False
        if filler.is_shooting_mode(description, camera):
            return True
        counts = self._descriptions_in(folder)
        return counts[camera, description] >= max(_LEAST_REPEATS, counts[camera, None] // 2 + 1)

    def _count_descriptions(self, folder: Path) -> Counter[tuple[str, str | None]]:
        """By camera, with its total under None. In a large folder an even sample is counted."""
        counts = Counter[tuple[str, str | None]]()
        with suppress(OSError, ValueError), os.scandir(folder) as entries:
            names = sorted(each.name for each in entries if Path(each.name).suffix.lower() in IMAGE_SUFFIXES)
            sample = (folder / name for name in islice(names, 0, None, len(names) // _MOST_COMPARED + 1))
            asked = ["-quiet", "-quiet", *(f"-{name}" for name in (*_CAMERA, EXIF_DESCRIPTION))]
            for tags in self.tool.tags(asked, *filter(Path.is_file, sample)):
                camera = _joined(tags, *_CAMERA)
                counts.update([(camera, None), (camera, _joined(tags, EXIF_DESCRIPTION))])
        return counts


def _joined(tags: Tags, *names: str) -> str:
    return " ".join(readable(value) for name in names for value in tags.get(name, ())).strip()


def _iptc_encoding(tags: Tags) -> str:
    """Many programs write UTF-8 without saying so."""
    texts = "".join(value for name, values in tags.items() if name.startswith("IPTC:") for value in values)
    is_unicode = not texts.isascii() and not re.search("[\udc80-\udcff]", texts)
    return "utf-8" if is_unicode or "%G" in _joined(tags, "IPTC:CodedCharacterSet") else "cp1252"
