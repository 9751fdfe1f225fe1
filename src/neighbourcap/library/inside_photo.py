"""The metadata inside a photo. ExifTool writes it into a copy, which must pass every check in `read_back.py`."""

import errno
import hashlib
import logging
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..photos.cache.known_photos import KnownPhotos
from ..photos.metadata.containers import CONTAINERS, EXTENDED_XMP, exiftool_needed, parts_of
from ..photos.metadata.fields import EXIF_DESCRIPTION, IPTC_CAPTION, IPTC_KEYWORDS, readable
from ..photos.metadata.reading import Inside, PhotoReader
from ..photos.metadata.texts import Texts
from . import read_back
from .merging import leaving
from .replacing import ChangedMeanwhileError, Replacement, Version

logger = logging.getLogger(__name__)
ADVICE = "Use --sidecar xmp, which doesn't change the photo."
_HIDDEN_EXTENDED_XMP = EXTENDED_XMP.replace(b"http", b"keep")
_UNWRAPPED = re.compile(rb"\s*<\?xpacket[^>]*>\s*")
_IPTC_CAPTION_START, _IPTC_KEYWORD_START = b"\x1c\x02\x78", b"\x1c\x02\x19"
_WRAPPER = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n{}\n<?xpacket end="w"?>'


@lru_cache(maxsize=512)
def _look(reader: PhotoReader, path: Path, version: Version) -> Inside:
    """A photo is asked about before it is captioned, and again before it is written."""
    return reader.read(path) if version else Inside(Texts(), {})


@dataclass(frozen=True)
class InsidePhoto:
    path: Path
    reader: PhotoReader
    known: KnownPhotos

    def look(self, version: Version) -> Inside:
        return _look(self.reader, self.path, version)

    def read(self, version: Version) -> Texts:
        return self.look(version).texts

    def write(self, old: Texts, new: Texts, replacement: Replacement) -> Texts:
        before = self.look(replacement.version)
        self._check_writable(before)
        failures = []
        for wanted, options in _attempts(old, new, _type_of(before)):
            if wanted == old:
                return old
            try:
                with replacement.copy(keeps_date=True) as partial:
                    found = self._written(partial, before, wanted, options)
                    if _type_of(before) != "JPEG" and not replacement.dry_run:  # a JPEG is known without decoding
                        self.known.note_copy(self.path, partial)
            except ChangedMeanwhileError:
                raise
            except ValueError as error:
                failures.append(error)
                continue
            if wanted is not new:
                logger.warning("%s keeps its camera's filler, which Immich shows, since %s.", self.path, failures[0])
            return found
        raise failures[0]

    def _check_writable(self, photo: Inside) -> None:
        if _type_of(photo) not in CONTAINERS:
            raise ValueError("it is of a kind that can't hold a caption")
        if photo.flaw:
            raise ValueError(photo.flaw)
        if self.path.stat().st_nlink > 1:
            raise ValueError("it has hard links, which would no longer be the same file")
        if any("c2pa" in values for name, values in photo.tags.items() if name.endswith("JUMDLabel")):
            raise ValueError("it has signed Content Credentials, which any change would break")
        with read_back.mapped(self.path) as data:
            needed, kind = exiftool_needed(_type_of(photo), data)
        if (version := self.reader.tool.version) < needed:
            raise ValueError(f"{kind} needs ExifTool {needed:.2f} or later, and this is {version:.2f}")

    def _written(self, partial: Path, before: Inside, new: Texts, options: list[str]) -> Texts:
        old, file_type = before.texts, _type_of(before)
        older = {name: new.fields.get(name) for name in (EXIF_DESCRIPTION, IPTC_CAPTION)}
        older = {name: text for name, text in older.items() if text != old.fields.get(name)}
        if new.lists.get(IPTC_KEYWORDS) != old.lists.get(IPTC_KEYWORDS):
            older[IPTC_KEYWORDS] = None
        packet = new.packet().content if new.xmp or new.mark else b""
        changes = list(self._iptc_changes(before, new)) if older.keys() & {IPTC_CAPTION, IPTC_KEYWORDS} else []
        changes += (
            [f"-{EXIF_DESCRIPTION}={_escaped(older[EXIF_DESCRIPTION] or '')}"] if EXIF_DESCRIPTION in older else []
        )

        # The copy has no suffix, so ExifTool goes by the content, as our reader does.
        shutil.copyfile(self.path, partial)
        _swap_signatures(partial, file_type, EXTENDED_XMP, _HIDDEN_EXTENDED_XMP)
        self._run([f"-XMP:XMP={_escaped(_wrapped(packet.decode()))}", *changes, *options], partial)
        _swap_signatures(partial, file_type, _HIDDEN_EXTENDED_XMP, EXTENDED_XMP)

        after, rewrites = self.reader.read(partial), bool(older or options) or file_type == "TIFF"
        read_back.check_texts(new, after.texts)
        if after.flaw or _UNWRAPPED.sub(b"", packet) not in (after.texts.xmp.content if after.texts.xmp else b""):
            raise ValueError("ExifTool would lay out its XMP anew")
        read_back.check_parts(file_type, self.path, partial, rewrites)
        read_back.check_pointers(self.path, before.tags, partial, after.tags)
        if rewrites:
            read_back.check_tags(self.reader.tool, self.path, partial, older)
        if file_type == "TIFF":
            read_back.check_nothing_dropped(self.path, partial, _size_of(after.texts) - _size_of(old))
        return after.texts

    def _iptc_changes(self, before: Inside, new: Texts) -> Iterator[str]:
        """The whole block, since ExifTool adds fields of its own to one that it edits."""
        (tags,) = self.reader.tool.tags(["-binary", "-IPTC"], self.path)
        block = tags.get("IPTC:IPTC", [""])[0].encode(errors="surrogateescape")
        caption, old = new.fields.get(IPTC_CAPTION), before.texts
        gone = set(map(readable, set(old.lists.get(IPTC_KEYWORDS, ())) - set(new.lists.get(IPTC_KEYWORDS, ()))))
        text, fields, at = (caption or "").encode(errors="surrogateescape"), [], 0
        while block[at : at + 1] == b"\x1c":
            field = block[at : (at := at + 5 + int.from_bytes(block[at + 3 : at + 5]))]
            if field.startswith(_IPTC_KEYWORD_START) and readable(field[5:].decode(errors="surrogateescape")) in gone:
                continue
            is_caption = field.startswith(_IPTC_CAPTION_START) and caption != old.fields.get(IPTC_CAPTION)
            fields.append((_IPTC_CAPTION_START + len(text).to_bytes(2) + text) * bool(text) if is_caption else field)
        block, padding = b"".join(fields), block[at:]
        block += bytes(-len(block) % 4) if _type_of(before) == "TIFF" and not padding.strip(b"\0") else padding
        yield f"-IPTC:IPTC={_escaped(block.decode(errors='surrogateescape'))}"
        if before.tags.get("Photoshop:IPTCDigest", "none") == before.tags.get("File:CurrentIPTCDigest"):
            # Or Adobe's programs take it for a foreign edit.
            yield f"-Photoshop:IPTCDigest={hashlib.md5(block, usedforsecurity=False).hexdigest()}"

    def _run(self, changes: list[str], file: Path) -> None:
        printed = self.reader.tool.run(
            ["-escapeHTML", "-charset", "iptc=utf8", "-overwrite_original", *changes, str(file)]
        )
        if not re.search(r"^ +1 image files (updated|unchanged)", printed, re.MULTILINE):
            cause = printed.rpartition("Error: ")[2].strip().partition("\n")[0].partition(f" - {file}")[0]
            if re.match(r"Error (writing|closing|copying)", cause):
                raise OSError(errno.ENOSPC, "the disk is probably full")
            raise ValueError(f"ExifTool can't write it ({cause})")


def _attempts(old: Texts, new: Texts, file_type: str) -> Iterator[tuple[Texts, list[str]]]:
    yield new, []
    if old.fields.get(EXIF_DESCRIPTION) == new.fields.get(EXIF_DESCRIPTION):
        if file_type in ("JPEG", "MPO"):  # only then does ExifTool mend a camera's pointer to its preview
            yield new, ["-ForceWrite=EXIF"]
    elif old.may_lose(EXIF_DESCRIPTION):  # EXIF that can't be rewritten needn't cost the photo its caption
        yield leaving(EXIF_DESCRIPTION, old, new), []


def _type_of(photo: Inside) -> str:
    file_type = photo.tags.get("File:FileType", [""])[0]
    return "WEBP" if "WEBP" in file_type else file_type


def _size_of(texts: Texts) -> int:
    return len(texts.xmp.content if texts.xmp else b"") + len(texts.fields.get(EXIF_DESCRIPTION, ""))


def _swap_signatures(file: Path, file_type: str, old: bytes, new: bytes) -> None:
    """ExifTool drops the continuation of a packet that it replaces, but copies a segment that it doesn't know."""
    if file_type in ("JPEG", "MPO"):
        with read_back.mapped(file) as data:
            starts = [part.start + 4 for part in parts_of(file_type, data, file)]
            starts = [start for start in starts if data[start : start + len(old)] == old]
        with file.open("rb+") as stream:
            for start in starts:
                stream.seek(start)
                stream.write(new)


def _wrapped(packet: str) -> str:
    return _WRAPPER.format(packet) if packet and not packet.startswith("<?xpacket") else packet


def _escaped(value: str) -> str:
    return re.sub(r"[&\0-\x1f]|^ | $", lambda match: f"&#{ord(match[0])};", value)
