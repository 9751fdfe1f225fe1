"""An XMP sidecar, and the metadata inside a photo. ExifTool edits both, and keeps all that we don't name."""

import errno
import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..data.metadata.exiftool import ExifTool
from ..data.metadata.reading import ALT_TEXT, DESCRIPTION, MARK, RATING, TIFF_DESCRIPTION, read_photo, read_xmp
from ..data.metadata.texts import HIERARCHY, SUBJECT, TAGS_LIST, Texts
from .plain_xmp import plain_xmp
from .replacing import Version, replacing

EMBEDDABLE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif mpo png apng webp gif tif tiff avif jp2 heic heif hif".split()  # noqa: SIM905
)
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class XmpSidecar:
    path: Path
    tool: ExifTool

    def read(self, version: Version) -> Texts:
        text = self._text() if version else ""
        return read_xmp(text) if text else Texts()

    def write(self, old: Texts, new: Texts, version: Version) -> None:
        text = self._text() if version else ""
        with replacing(self.path, version, ".xmp") as partial:
            if text in ("", plain_xmp(old).strip()):
                partial.write_bytes(_NOT_XML.sub(" ", plain_xmp(new)).encode(errors="replace"))
            else:
                partial.write_bytes(text.encode())
                _edit(self.tool, partial, old, new)
        if not new.mark and self._text() == plain_xmp(Texts()).strip():  # an undo has emptied it
            self.path.unlink()

    def _text(self) -> str:
        content = self.path.read_bytes()
        try:
            text = content.decode(json.detect_encoding(content))
        except UnicodeDecodeError:
            raise ValueError("it isn't valid XMP (it isn't Unicode)") from None
        return re.sub(r"^<\?xml [^>]*\?>\s*", "", text.strip("\0 \t\r\n"))  # ExifTool edits only UTF-8


@dataclass(frozen=True)
class InsidePhoto:
    path: Path
    tool: ExifTool

    def read(self, version: Version) -> Texts:
        return _read_photo(self.tool, self.path, version) if version else Texts()

    def write(self, old: Texts, new: Texts, version: Version) -> None:
        # The copy has no suffix, so ExifTool goes by the content, as our reader does.
        with replacing(self.path, version) as partial:
            shutil.copyfile(self.path, partial)
            _edit(self.tool, partial, old, new)


@lru_cache(maxsize=1024)
def _read_photo(tool: ExifTool, path: Path, version: Version) -> Texts:
    """A photo is asked about before it is captioned, and again before it is written."""
    return read_photo(tool, path)


def _edit(tool: ExifTool, file: Path, old: Texts, new: Texts) -> None:
    changes = [f"-{tag}={_escaped(value)}" for tag, value in _changes(old, new)]
    printed = tool.run(["-escapeHTML", "-n", "-overwrite_original", *changes, str(file)])
    if re.search(r"^ +1 (image|output) files (updated|created|unchanged)", printed, re.MULTILINE):
        return
    cause = printed.rpartition("Error: ")[2].strip().partition("\n")[0].partition(f" - {file}")[0]
    if re.match(r"Error (writing|closing|copying)", cause):
        raise OSError(errno.ENOSPC, "the disk is probably full")
    raise ValueError(f"ExifTool can't write it ({cause})")


def _changes(old: Texts, new: Texts) -> Iterator[tuple[str, str]]:
    """Naming the default language keeps the others, and a list loses and gains single items."""
    if new.caption != old.caption:
        yield f"{DESCRIPTION}-x-default", new.caption
    if new.alt_text != old.alt_text:
        yield f"{ALT_TEXT}-x-default", new.alt_text
    if new.rating != old.rating:
        yield RATING, new.rating
    for tag, text in new.copies.items():
        if text != old.copies.get(tag):
            yield f"{tag}-x-default" if tag == TIFF_DESCRIPTION else tag, text
    for tag in (SUBJECT, HIERARCHY, TAGS_LIST):
        before, after = old.keyword_lists.get(tag, ()), new.keyword_lists.get(tag, ())
        yield from ((f"{tag}-", word) for word in before if word not in after)
        yield from ((f"{tag}+", word) for word in after if word not in before)
    yield MARK, new.mark.dumps() if new.mark else ""


def _escaped(value: str) -> str:
    return re.sub(r"[&\r\n]", lambda match: f"&#{ord(match[0])};", _NOT_XML.sub(" ", value))
