"""The record of what we wrote into one file, and of what was there before. It is stored with the text."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from .fields import ALT_TEXT, DESCRIPTION, XMP_LISTS, readable, text_digest

_VERSION = 2
BY_HAND = "hand"
_SENTENCE_START = re.compile(r"(?<!\S)(?:An?|The|Two|Three|Some|Several|There) ")
Words = tuple[str, ...]


class Origin(NamedTuple):
    """What a text of ours was made from. An empty part is unknown."""

    source: str = ""  # a digest of the model, its memory and its settings
    picture: str = ""

    def shows_another_picture(self, now: "Origin") -> bool:
        return bool(self.picture and now.picture) and self.picture != now.picture

    def is_due(self, now: "Origin", renew: bool) -> bool:
        """Whether an unedited text is written again, be it in a photo, a sidecar or a table."""
        return self.shows_another_picture(now) or (renew and not (now.source and self.source == now.source))


@dataclass(frozen=True)
class Mark:
    wrote: Mapping[str, str] = field(default_factory=dict)  # for each field, a digest of the text that we left there
    before: Mapping[str, str] = field(default_factory=dict)  # what those fields held, if anything
    theirs: str = ""  # the part of that caption which is a person's
    theirs_is_copy: bool = False  # in a sidecar: that part is the description inside the photo
    seen: Words = ()  # digests of the texts by people that the photo had then, by which a new one is noticed
    mode: str = ""  # the `if_captioned` that wrote the caption, or `BY_HAND`
    prefix: str = ""
    caption_origin: Origin = field(default_factory=Origin)
    writer: str = ""  # the name of the model that wrote the caption
    language: str = ""  # that the caption was asked for in
    translations: Mapping[str, Words] = field(default_factory=dict)  # for each further one, its origin and its writer
    was_taught: bool = False  # the model had another memory than its own
    before_review: str = ""  # in JSON, the fields and the mark that the review page replaced

    keywords: Words = ()  # those that we added
    chosen: Words = ()  # those that a person added on the review page, which stay among them
    lists: Words = ()  # where we added them
    spared: Words = ()  # those that we would have added, had they not been there
    declined: Words = ()  # those of either kind that a person has removed since
    keywords_only: bool = False  # they were asked for whoever wrote the caption
    keywords_origin: Origin | None = None  # None until keywords are asked for

    created: bool = False  # there was no XMP
    copied: Mapping[str, str] = field(default_factory=dict)  # digests of the properties that a new sidecar took over
    copied_keywords: Mapping[str, Words] = field(default_factory=dict)  # and the words, for each list that we began
    basis: str = ""  # a digest of the files that those came from
    suffix: str = ""  # in a sidecar, the photo's, since `a.txt` could be for `a.jpg` or for `a.png`
    began_in_format_1: bool = False  # which kept nothing that it replaced

    def dumps(self) -> str:
        stored = {name: value for name, value in vars(self).items() if value}
        return json.dumps({"format_version": _VERSION, **stored}, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str | bytes, texts: Mapping[str, str], lists: Mapping[str, Words]) -> "Mark | None":
        """With a damaged mark all of the text counts as a person's, which is the safe side."""
        try:
            stored = json.loads(text)
            if (version := stored.pop("format_version")) <= _VERSION:
                stored = _migrated(stored, texts, lists) if version == 1 else stored
                kinds = {each.name: each.type for each in fields(cls)}
                return cls(**{name: _READERS[kinds[name]](value) for name, value in stored.items()})
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return None
        raise ValueError("a later release wrote it. Upgrade neighbourcap")


def _words(stored: Any) -> Words:
    return tuple(map(str, stored))


_READERS: dict[Any, Any] = {
    str: str,
    bool: bool,
    Words: _words,
    Origin: lambda stored: Origin(*_words(stored)),
    Origin | None: lambda stored: Origin(*_words(stored)),
    Mapping[str, str]: lambda stored: {name: str(value) for name, value in stored.items()},
    Mapping[str, Words]: lambda stored: {name: _words(value) for name, value in stored.items()},
}


def _migrated(old: dict[str, Any], texts: Mapping[str, str], lists: Mapping[str, Words]) -> dict[str, Any]:
    """Format 1 had a digest of the caption, and counted the words at its end that were ours."""
    new = {name: old[name] for name in ("mode", "suffix", "declined") if name in old} | {"began_in_format_1": True}
    digests = {DESCRIPTION: old.get("digest") if old.get("words") else None, ALT_TEXT: old.get("alt_digest")}
    new["wrote"] = {name: digest for name, digest in digests.items() if digest}
    caption, alt_text = (readable(texts.get(name, "")) for name in (DESCRIPTION, ALT_TEXT))
    if digests[DESCRIPTION] == text_digest(caption):
        parts = caption.rsplit(maxsplit=old["words"])
        theirs = parts[0] if len(parts) > old["words"] else ""
        new |= {"theirs": theirs, "before": {DESCRIPTION: theirs} if theirs else {}}
        new["prefix"] = _prefix_of(caption.removeprefix(theirs).strip(), alt_text if digests[ALT_TEXT] else "")
    if "keywords" in old:
        ours, there = old["keywords"], [name for name in XMP_LISTS if name in lists]
        new |= {"keywords": ours, "lists": there, "keywords_origin": ()}
        new["copied_keywords"] = {name: () for name in there if set(lists[name]) <= set(ours)}
    return new


def _prefix_of(caption: str, alt_text: str) -> str:
    """The alt text is the caption without it. A text file has none, and there it is what precedes the sentence."""
    if alt_text and alt_text in caption:
        return caption[: caption.rindex(alt_text)]
    start = _SENTENCE_START.search(caption) or re.search(r"(?<!\S)[A-Z][a-z]", caption)
    return caption[: start.start()] if start else ""
