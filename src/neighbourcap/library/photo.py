"""One photo as the library knows it: its files, its picture, a person's words and ours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..photos.metadata.fields import DESCRIPTION, TIFF_DESCRIPTION, TRANSLATION, plain, text_digest
from ..photos.metadata.mark import BY_HAND, Mark
from ..photos.metadata.texts import Texts
from .inside_photo import InsidePhoto
from .merging import marked, with_caption, with_field, with_hidden_keywords
from .place import Place
from .replacing import left_alone, version_of
from .text_sidecar import TextSidecar
from .xmp_sidecar import XmpSidecar, taking_over

_MOST_FILLER_WORDS = 6


@dataclass
class Target:
    """A file that gets the photo's caption, as it is now. Making it raises `ImageError` if it must be left alone."""

    place: Place
    file: Path  # the one of the photo's files that it belongs to
    sidecars: Sequence[Place] = ()  # the photo's others of the same kind, which may hold a person's words
    insides: Sequence[InsidePhoto] = ()  # so may these; that of `file` comes first
    hidden: Sequence[Place] = ()  # those of `sidecars` that tools read only until this one exists
    exported: str = ""  # the description in Google Takeout's file
    basis: Callable[[], str] = str  # gives a digest of the photo's files and `hidden`

    def __post_init__(self) -> None:
        with left_alone(self.place.path):
            self.version = version_of(self.place.path)
            self.texts = self.place.read(self.version)
        self.mark = self.texts.mark or Mark()
        # Programs copy a camera's filler into the sidecars that they make.
        is_short = any(len(text.split()) <= _MOST_FILLER_WORDS for text in self.texts.persons_texts.values())
        if is_short and isinstance(self.place, XmpSidecar) and self.insides:
            self.texts = _beside(self.texts, _read(self.insides[0]))

    @cached_property
    def is_up_to_date(self) -> bool:
        """Whether the photo is as it was when we wrote here. Looking into it takes longer than a renewal does."""
        return bool(self.mark.basis) and self.texts.is_ours(DESCRIPTION) and self.basis() == self.mark.basis

    @cached_property
    def others(self) -> list[Texts]:
        insides = [] if self.is_up_to_date else [_read(place) for place in self.insides]
        sidecars = [_beside(_read(place), *insides[:1]) for place in self.sidecars if place != self.place]
        insides = [texts for texts, place in zip(insides, self.insides, strict=False) if place != self.place]
        return [*sidecars, *insides, *([Texts({DESCRIPTION: self.exported})] if self.exported else [])]

    @cached_property
    def correction(self) -> str:
        """What a person has written since we wrote here, in any of the photo's files and fields."""
        if not self.texts.is_ours(DESCRIPTION):
            return self.texts.caption if self.mark.wrote else ""
        if self.mark.began_in_format_1 and not self.mark.caption_origin.picture and self.mark.mode != "skip":
            return ""  # which didn't note the texts that it left standing
        caption = plain(self.texts.caption)
        known = (*self.mark.seen, text_digest(caption), text_digest(self.mark.theirs))
        return next((text for text in self._persons_texts() if text_digest(text) not in known), "")

    @cached_property
    def has_deleted_words(self) -> bool:
        """Whether this sidecar holds our copy of a description that a person has since deleted from the photo."""
        is_copy = self.mark.theirs_is_copy and self.mark.mode != BY_HAND and self.texts.is_ours(DESCRIPTION)
        if not (is_copy and self.insides) or self.is_up_to_date or self.correction:
            return False
        # Deleting a caption of ours asks for a new one, and not for the loss of what it had joined.
        return not any(each.own_words or (each.mark and each.mark.wrote) for each in map(_read, self.insides))

    @property
    def hidden_words(self) -> str:
        """A person's description in the files that this sidecar hides."""
        return next(filter(None, (_read(place).own_words for place in (*self.hidden, *self.insides))), "")

    @property
    def own_words(self) -> str:
        """What a person has written about the photo: here, or if this place is empty, in another."""
        if self.texts.caption:
            return self.correction or self.texts.own_words
        return next((texts.own_words for texts in self.others if texts.own_words), "")

    @property
    def caption(self) -> str:
        if self.texts.caption:
            return self.correction or self.texts.caption
        return self.own_words or next((texts.caption for texts in self.others if texts.caption), "")

    @property
    def is_unedited(self) -> bool:
        return self.texts.is_unedited and not self.correction

    def start(self, gets_keywords: bool) -> Texts:
        """The texts to add ours to. They hold whatever the file would otherwise hide."""
        texts, is_sidecar = self.texts, isinstance(self.place, XmpSidecar)
        is_first_list = gets_keywords and not self.mark.keywords_origin
        if isinstance(self.place, TextSidecar) or (self.is_up_to_date and not is_first_list):
            return texts
        is_made, hidden = self.mark.created or texts.xmp is None, [_read(place) for place in self.hidden]
        # digiKam takes a RAW file's `a.xmp` for its JPEG's too.
        insides = self.insides if self.place.path.stem == self.file.stem else self.insides[:1]
        if is_sidecar and is_made:
            texts = taking_over(texts, hidden, [place.look(version_of(place.path)) for place in insides])
        hidden = [*hidden, *map(_read, insides)] if is_sidecar else []
        return marked(with_hidden_keywords(texts, hidden, is_first_list or (is_sidecar and is_made)), created=is_made)

    def captioned(self, texts: Texts, caption: str, theirs: str, alt_text: str) -> Texts:
        new = with_caption(texts, caption, theirs, "" if isinstance(self.place, TextSidecar) else alt_text)
        # Immich shows the photo's EXIF description, even a blank one, unless the sidecar has that field too.
        is_hidden = any(each.has_exif_description or TIFF_DESCRIPTION in each.fields for each in self.others)
        if isinstance(self.place, XmpSidecar) and is_hidden and not new.text(TIFF_DESCRIPTION):
            new = with_field(new, TIFF_DESCRIPTION, caption)
        return self.noted(new)

    def noted(self, texts: Texts) -> Texts:
        """With the texts by people that are known by now."""
        # Such a code counts as a person's once the photo has left the others that had it.
        codes = [each.cameras_text for each in (self.texts, *self.others) if each.cameras_text and not each.is_filler]
        seen = [
            *(self.mark.seen if self.is_up_to_date else ()),
            *map(text_digest, filter(None, [*self._persons_texts(), *codes, self.mark.theirs])),
        ]
        mark = texts.mark or Mark()
        is_copy = bool(mark.theirs) and isinstance(self.place, XmpSidecar) and DESCRIPTION not in mark.before
        if self.is_up_to_date:
            is_copy &= self.mark.theirs_is_copy
        else:
            is_copy = is_copy and any(plain(_read(each).own_words) == plain(mark.theirs) for each in self.insides)
        if self.mark.theirs_is_copy and not mark.theirs and self.has_deleted_words:  # they may be typed again
            seen = [each for each in seen if each != text_digest(self.mark.theirs)]
        return marked(texts, seen=tuple(dict.fromkeys(seen)), basis=self.basis(), theirs_is_copy=is_copy)

    def _persons_texts(self) -> list[str]:
        found = []
        for texts in (self.texts, *self.others):
            found += [text for name, text in texts.persons_texts.items() if name != TRANSLATION]
            found += [texts.own_words] if texts.mark and texts.mark.mode == BY_HAND and texts.own_words else []
        return found


@dataclass(frozen=True)
class Photo:
    files: Sequence[Path]  # such as a JPEG and its RAW file
    picture: str  # a digest of its pixels, or empty if they can't be read
    targets: Sequence[Target] = field(default_factory=list)


def _read(place: Place) -> Texts:
    with left_alone(place.path):
        return place.read(version_of(place.path))


def _beside(sidecar: Texts, photo: Texts | None = None) -> Texts:
    return replace(sidecar, cameras_text=photo.cameras_text, is_filler=photo.is_filler) if photo else sidecar
