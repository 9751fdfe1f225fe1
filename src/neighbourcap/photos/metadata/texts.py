"""What one file says about a photo, and whose words those are."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .fields import (
    ALT_TEXT,
    CAPTIONS,
    DESCRIPTION,
    EXIF_DESCRIPTION,
    IPTC_CAPTION,
    MARK,
    TRANSLATION,
    XMP_LISTS,
    XMP_TEXTS,
    alternatives,
    readable,
    text_digest,
)
from .filler import is_stock_phrase
from .mark import Mark, Words
from .xmp import DEFAULT_LANGUAGE, Item, Packet


@dataclass(frozen=True)
class Texts:
    fields: Mapping[str, str] = field(default_factory=dict)  # as they are stored
    lists: Mapping[str, Words] = field(default_factory=dict)
    mark: Mark | None = None
    xmp: Packet | None = None  # as it was read; `packet` has the changes
    cameras_text: str | None = None  # the photo's EXIF description, if no person wrote it
    is_filler: bool = False  # and it surely says nothing, so that a caption may take its place
    iptc_encoding: str = "utf-8"

    @classmethod
    def of(cls, xmp: Packet | None, fields: Mapping[str, str] = {}, lists: Mapping[str, Words] = {}) -> "Texts":
        """From the XMP, and any fields and lists outside it."""
        if xmp is None:
            return cls(fields, lists)
        texts = {name: items[0].text for name in XMP_TEXTS if (items := list(filter(is_default, xmp.items(name))))}
        words = {name: tuple(item.text for item in xmp.items(name)) for name in XMP_LISTS if name in xmp}
        mark = Mark.loads(xmp.text(MARK), texts, words) if MARK in xmp else None
        for name in alternatives(mark.wrote if mark else ()):
            texts.update((name, item.text) for item in xmp.items(name.partition("@")[0]) if is_item_of(name, item))
        found = cls(texts, mark=mark)
        if translations := [item.text for item in found.others_items(DESCRIPTION, xmp) if item.text.strip()]:
            texts[TRANSLATION] = translations[0]
        return cls({**texts, **fields}, {**words, **lists}, mark, xmp)

    def packet(self) -> Packet:
        xmp, stored = self.xmp or Packet(), Texts.of(self.xmp)
        for name in XMP_TEXTS:
            if (text := self.fields.get(name)) != stored.fields.get(name):
                items = xmp.items(name)
                at = next((at for at, item in enumerate(items) if is_default(item)), len(items))
                items = [Item(text or "", DEFAULT_LANGUAGE)] * (text is not None) + items[:at] + items[at + 1 :]
                xmp = xmp.with_items(name, "Alt", items) if items else xmp.without(name)
        for name in alternatives({**stored.fields, **self.fields}):
            if (text := self.fields.get(name)) != stored.fields.get(name):
                whole, _, language = name.partition("@")
                items = [item for item in xmp.items(whole) if not is_item_of(name, item)]
                items += [Item(text or "", language)] * (text is not None)
                xmp = xmp.with_items(whole, "Alt", items) if items else xmp.without(whole)
        for name in XMP_LISTS:
            if (words := self.lists.get(name)) != stored.lists.get(name):
                kind = "Seq" if name.startswith("digiKam") else "Bag"
                xmp = xmp.without(name) if words is None else xmp.with_items(name, kind, [*map(Item, words)])
        return xmp.with_text(MARK, self.mark.dumps()) if self.mark else xmp.without(MARK)

    def others_items(self, name: str, xmp: Packet) -> list[Item]:
        """A text's further languages, without ours."""
        ours = [each for each in alternatives(self.fields) if each.startswith(name) and self.is_ours(each)]
        return [item for item in xmp.items(name) if not (is_default(item) or any(is_item_of(n, item) for n in ours))]

    def text(self, name: str) -> str:
        return readable(self.fields.get(name, ""))

    def is_ours(self, name: str) -> bool:
        """Whether the field is as we left it, or holds a program's copy of the caption that we left."""
        if not (self.mark and name in self.fields):
            return False
        digest, wrote = text_digest(self.text(name)), self.mark.wrote
        is_copy = name != ALT_TEXT and digest == wrote.get(DESCRIPTION) and digest not in self.mark.seen
        return digest == wrote.get(name) or is_copy

    def original(self, name: str) -> str | None:
        """What the field would hold without us."""
        if not (self.mark and self.is_ours(name)):
            return self.fields.get(name)
        return self.mark.before.get(name) if name in self.mark.wrote else self.mark.theirs or None

    def is_cameras(self, name: str) -> bool:
        return name in self.fields and (self.text(name) == self.cameras_text or is_stock_phrase(self.text(name)))

    def may_lose(self, name: str) -> bool:
        """Whether the field holds filler, which would hide a caption."""
        is_sure = self.is_filler or is_stock_phrase(self.text(name))
        is_shown = self.text(name) if name == IPTC_CAPTION else self.fields.get(name)  # Immich shows EXIF's blanks
        return bool(is_shown) and self.is_cameras(name) and is_sure

    @property
    def persons_texts(self) -> dict[str, str]:
        """By field, the best first."""
        found = {name: self.text(name) for name in CAPTIONS if not (self.is_ours(name) or self.is_cameras(name))}
        return {name: text for name, text in found.items() if text}

    @property
    def caption(self) -> str:
        return self.text(DESCRIPTION) if self.is_ours(DESCRIPTION) else next(iter(self.persons_texts.values()), "")

    @property
    def own_words(self) -> str:
        """The part of the caption that a person wrote or edited."""
        return self.mark.theirs if self.mark and self.is_ours(DESCRIPTION) else self.caption

    @property
    def is_unedited(self) -> bool:
        """Whether the caption, or a part of it, is the model's, and nobody has changed it since."""
        return text_digest(self.caption) != text_digest(self.own_words)

    @property
    def keywords(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (readable(word) for words in self.lists.values() for word in words))))

    @property
    def has_exif_description(self) -> bool:
        return bool(self.fields.get(EXIF_DESCRIPTION))


def is_item_of(alternative: str, item: Item) -> bool:
    return alternative.partition("@")[2].lower() == item.language.lower()


def is_default(item: Item) -> bool:
    return item.language in ("", DEFAULT_LANGUAGE)
