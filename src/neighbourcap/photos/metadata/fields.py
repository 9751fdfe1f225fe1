"""The fields that hold a photo's caption and keywords, and how their bytes are read."""

import codecs
import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

from ...storage import digest_bytes
from .xmp import NOT_XML

# XMP's fields have their names in XMP, and the others have ExifTool's.
DESCRIPTION, TIFF_DESCRIPTION, ALT_TEXT = "dc:description", "tiff:ImageDescription", "Iptc4xmpCore:AltTextAccessibility"
EXIF_DESCRIPTION, IPTC_CAPTION, PNG_DESCRIPTION = "IFD0:ImageDescription", "IPTC:Caption-Abstract", "PNG:Description"
TRANSLATION = "dc:description in another language"
SUBJECT, HIERARCHY, TAGS_LIST = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"
IPTC_KEYWORDS, MARK = "IPTC:Keywords", "neighbourcap:Written"

XMP_TEXTS, XMP_LISTS = (DESCRIPTION, TIFF_DESCRIPTION, ALT_TEXT), (SUBJECT, HIERARCHY, TAGS_LIST)
COPIES = (TIFF_DESCRIPTION, IPTC_CAPTION, EXIF_DESCRIPTION)  # older fields for the caption, which some tools prefer
CAPTIONS = (DESCRIPTION, TRANSLATION, *COPIES, PNG_DESCRIPTION)  # best first
UNREADABLE = "\ufffd"
# Western text has few accents in a row. Other alphabets, and the Mac's accents, give themselves away.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3}|[\x81-\x84\x86-\x90\x98-\x9f]")


def in_language(name: str, language: str) -> str:
    """The name of a text's alternative in XMP. Only those that we wrote count as fields."""
    return f"{name}@{language}"


def alternatives(names: Iterable[str]) -> list[str]:
    return [name for name in names if "@" in name and name.partition("@")[0] in XMP_TEXTS]


@lru_cache(maxsize=256)
def readable(stored: str) -> str:
    """EXIF, text files and much IPTC name no encoding. What is neither Unicode nor Western becomes `UNREADABLE`."""
    content = stored.encode(errors="surrogateescape")
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("ascii" if _NOT_WESTERN.search(content) else "cp1252", errors="replace")
    return text.strip("\0").strip()


@lru_cache(maxsize=256)
def text_digest(text: str) -> str:
    """Saving a text again with other line ends or other forms of its accents isn't an edit."""
    return digest_bytes(plain(text).encode())[:16]


def plain(text: str) -> str:
    return " ".join(normalize("NFC", NOT_XML.sub(" ", text)).split())
