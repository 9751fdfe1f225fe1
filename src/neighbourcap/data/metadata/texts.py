"""What one file says about a photo, and the mark that tells our words in it from a person's."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from ...storage import digest_bytes

_VERSION = 1
_LISTS = ("keywords", "declined", "tail")

# Lists of keywords, by ExifTool's names. The last is only read.
SUBJECT, HIERARCHY, TAGS_LIST = "XMP-dc:Subject", "XMP-lr:HierarchicalSubject", "XMP-digiKam:TagsList"
IPTC_KEYWORDS = "IPTC:Keywords"


def text_digest(text: str) -> str:
    """Saving a text again with other line ends or other forms of its accents isn't an edit."""
    return digest_bytes(" ".join(normalize("NFC", text).split()).encode(errors="replace"))[:16]


@dataclass(frozen=True)
class Mark:
    """Stored with the text, so that it moves with the photo."""

    digest: str = ""  # of the whole caption, as we left it
    words: int = 0  # how many at its end are ours
    alt_digest: str = ""  # of the alt text, if we wrote it
    keywords: tuple[str, ...] | None = None  # those that we added; None if none were asked for
    declined: tuple[str, ...] = ()  # those of ours that a person has removed
    tail: tuple[str, ...] = ()  # in a text file, all the keywords that follow the caption
    mode: str = ""  # the `if_captioned` that wrote the caption, or "hand"
    source: str = ""  # a digest of the model, its memory and its settings
    suffix: str = ""  # the photo's, since `a.txt` could be for `a.jpg` or for `a.png`

    def dumps(self) -> str:
        stored = {name: value for name, value in vars(self).items() if value != getattr(Mark, name)}
        return json.dumps({"format_version": _VERSION, **stored}, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str | bytes) -> "Mark | None":
        """Without a mark that we can read, all of the text counts as a person's, which is the safe side."""
        try:
            stored = json.loads(text)
            if stored.pop("format_version") != _VERSION:
                return None
            fields: dict[str, Any] = {
                name: tuple(map(str, value)) if name in _LISTS else type(getattr(cls, name))(value)
                for name, value in stored.items()
            }
            return cls(**fields)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return None


@dataclass(frozen=True)
class Texts:
    caption: str = ""
    keyword_lists: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # none is empty
    mark: Mark | None = None
    alt_text: str = ""
    copies: Mapping[str, str] = field(default_factory=dict)  # older fields for the caption, which some tools prefer
    rating: str = ""

    @property
    def keywords(self) -> list[str]:
        return list(dict.fromkeys(word for words in self.keyword_lists.values() for word in words))

    @property
    def is_unedited(self) -> bool:
        """Whether the caption, or its end, is ours, and nobody has changed it since."""
        return bool(self.mark and self.mark.words > 0 and self.mark.digest == text_digest(self.caption))

    @property
    def own_words(self) -> str:
        """The part of the caption that a person wrote or edited."""
        if not (self.mark and self.is_unedited):
            return self.caption
        parts = self.caption.rsplit(maxsplit=self.mark.words)
        return parts[0] if len(parts) > self.mark.words else ""
