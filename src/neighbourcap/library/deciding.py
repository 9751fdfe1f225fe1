"""What a run gives to one file, and what it leaves."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..errors import SettingError, unknown_choice
from ..photos.metadata.fields import DESCRIPTION, plain
from ..photos.metadata.mark import BY_HAND, Origin
from ..photos.metadata.text_marks import on_first_line
from ..photos.metadata.texts import Texts
from ..photos.metadata.xmp import NOT_XML
from .languages import is_in_another_language, translated, wants_translation
from .merging import following, marked, with_our_keywords, without_appended, without_theirs
from .photo import Target
from .sink import Row
from .text_sidecar import TextSidecar
from .xmp_sidecar import XmpSidecar

IF_CAPTIONED = ("skip", "append", "replace")
_MAX_PREFIX_CHARACTERS = 1000


def keywords_of(row: Row) -> list[str]:
    """Taught names come first."""
    first: dict[str, str] = {}
    for word in filter(None, map(plain, [*_names_of(row), *(row.get("keywords") or ())])):
        first.setdefault(word.casefold(), word)
    return list(first.values())


def _names_of(row: Row) -> Iterable[str]:
    return (each["name"] for each in row.get("names") or ())


def _lost_its_words(target: Target, picture: str) -> bool:
    """Another picture under the same name lacks the description too, but nobody has deleted it."""
    origins = filter(None, (target.mark.caption_origin, target.mark.keywords_origin))
    return target.has_deleted_words and not any(each.shows_another_picture(Origin("", picture)) for each in origins)


@dataclass(frozen=True)
class Writing:
    """A run's settings, and the rules that follow from them."""

    keywords: bool = False
    keywords_only: bool = False
    prefix: str = ""
    keeps_prefixes: bool = True  # none was given, so a caption of ours keeps the one that it has
    if_captioned: str = "skip"
    renew: bool = False
    renews_captions: bool = False  # even with `keywords_only`, which was only remembered
    source: str = ""  # a digest of the model, its memory and its settings
    language: str = ""
    was_taught: bool = False  # the model has another memory than its own

    def __post_init__(self) -> None:
        if self.if_captioned not in IF_CAPTIONED:
            raise unknown_choice("if_captioned", self.if_captioned, IF_CAPTIONED)
        if (
            len(self.prefix) > _MAX_PREFIX_CHARACTERS
            or NOT_XML.search(self.prefix)
            or re.search(r"[\t\r\n]", self.prefix)
        ):
            raise SettingError(
                f"The prefix must be one line of text, of at most {_MAX_PREFIX_CHARACTERS:,} characters."
            )

    @property
    def lead(self) -> str:
        """What goes before a caption."""
        return f"{self.prefix.strip()} ".lstrip()

    def lead_for(self, target: Target) -> str:
        return target.mark.prefix if self.keeps_prefixes and DESCRIPTION in target.mark.wrote else self.lead

    def wants_caption(self, target: Target, picture: str) -> bool:
        if is_in_another_language(target, self.language, picture):
            is_asked = not self.keywords_only and self.language
            return bool(is_asked) and wants_translation(target, self.language, Origin(self.source, picture), self.renew)
        if self.keywords_only:
            return self.renews_captions and self._is_due(target, picture)
        is_vacant = self._is_vacant(target) or (self.renew and _lost_its_words(target, picture))
        return self._takes_their_place(target) or self._is_due(target, picture) or is_vacant

    def wants_keywords(self, target: Target, picture: str) -> bool:
        """A photo that a person has described or corrected gets none, unless they were asked for by themselves."""
        origin, is_asked = target.mark.keywords_origin, self.keywords or self.keywords_only
        now = Origin(self.source, picture)
        if not (is_asked if origin is None else origin.is_due(now, self.renew) or self._is_first_alone(target)):
            return False
        is_alone = self.keywords_only or target.mark.keywords_only or (origin and origin.shows_another_picture(now))
        return bool(is_alone) or target.is_unedited or self.wants_caption(target, picture)

    def merged(self, target: Target, picture: str, row: Row) -> Texts:
        wants_caption, wants_keywords = self.wants_caption(target, picture), self.wants_keywords(target, picture)
        if not wants_caption and not wants_keywords:
            return self.tidied(target, picture)
        new, origin = target.start(wants_keywords), Origin(self.source, picture)
        caption, writer = row["caption"].removeprefix(self.lead).strip(), row.get("writer", "")
        if wants_caption and is_in_another_language(target, self.language, picture):
            new = translated(new, self.language, self.lead_for(target), caption, (*origin, writer))
        elif wants_caption:
            new = without_theirs(new) if _lost_its_words(target, picture) else new
            new = marked(new, language="" if isinstance(target.place, TextSidecar) else self.language)
            new = marked(self._captioned(new, target, caption), caption_origin=origin, writer=writer)
        else:
            new = self._corrected(new, target, picture)
        if wants_keywords:
            new = self.with_keywords(new, target, origin, keywords_of(row))
        return marked(new, was_taught=self.was_taught or (target.mark.was_taught and not wants_caption))

    def with_keywords(self, texts: Texts, target: Target, origin: Origin, keywords: Sequence[str]) -> Texts:
        if (earlier := target.mark.keywords_origin) and earlier.shows_another_picture(origin):
            new = with_our_keywords(texts, (), ())  # what a person removed from that picture may be right for this one
            texts, others = marked(new, declined=(), spared=()), []
        else:
            others = target.others
        new = with_our_keywords(texts, keywords, others)
        return marked(new, keywords_origin=origin, keywords_only=self.keywords_only or target.mark.keywords_only)

    def tidied(self, target: Target, picture: str) -> Texts:
        """What a renewal changes without the model: our copies of a person's texts follow those."""
        is_due = target.texts.mark and self._follows(target, picture)
        if not is_due or (target.is_up_to_date and not target.correction):
            return target.texts
        return self._corrected(target.start(gets_keywords=False), target, picture)

    def forgotten_lessons(self, target: Target, picture: str, vocabulary: Collection[str]) -> str:
        """What a renewal by a model without a memory of the user's would strip from this file."""
        if not (self.renew and (self.wants_caption(target, picture) or self.wants_keywords(target, picture))):
            return ""
        origin = target.mark.keywords_origin if self.keywords_only else target.mark.caption_origin
        is_renewal = target.is_unedited or bool(target.mark.keywords)
        if not is_renewal or (origin and origin.shows_another_picture(Origin("", picture))):
            return ""
        if target.mark.was_taught:
            return "it was written with a memory of yours"
        if target.mark.began_in_format_1 and not target.mark.caption_origin.picture:
            ours = target.texts.caption.removeprefix(target.mark.theirs).strip().removeprefix(target.mark.prefix)
            words = re.findall(r"[^\W\d]{2,}", " ".join([ours, *target.mark.keywords]))
            if names := [word for word in words if not word.islower() and word.lower() not in vocabulary]:
                return f"it has the name {names[0]}, which this model wasn't taught"
        return ""

    def _is_first_alone(self, target: Target) -> bool:
        return self.keywords_only and not target.mark.keywords_only and not target.is_unedited

    def _is_vacant(self, target: Target) -> bool:
        return not target.texts.caption and not target.own_words

    def _takes_their_place(self, target: Target) -> bool:
        """We append or replace once. What a person does after that is a correction."""
        is_done = target.texts.caption and target.mark.mode in (self.if_captioned, BY_HAND)
        return self.if_captioned != "skip" and not is_done and bool(target.own_words)

    def _is_due(self, target: Target, picture: str) -> bool:
        has_other_prefix = self.renew and self.lead_for(target) != target.mark.prefix
        is_due = has_other_prefix or target.mark.caption_origin.is_due(Origin(self.source, picture), self.renew)
        return is_due and target.is_unedited

    def _captioned(self, texts: Texts, target: Target, caption: str) -> Texts:
        is_renewal = target.is_unedited and not self._takes_their_place(target)
        theirs = "" if self.if_captioned == "replace" and not is_renewal else target.own_words
        theirs = "" if target.mark.theirs and not (texts.mark and texts.mark.theirs) else theirs  # deleted since
        ours = (lead := self.lead_for(target)) + caption
        if plain(caption) in plain(theirs):  # as when a tool has removed our mark
            whole = theirs
        else:
            whole = (
                on_first_line(theirs, ours) if isinstance(target.place, TextSidecar) else f"{theirs}\n{ours}".strip()
            )
        new = target.captioned(texts, whole, theirs, caption)
        return marked(new, prefix=lead, mode=target.mark.mode if is_renewal else self.if_captioned, before_review="")

    def _follows(self, target: Target, picture: str) -> bool:
        """A caption of another picture mustn't wait for a renewal, and hide this one's description until then."""
        return self.renew or target.mark.caption_origin.shows_another_picture(Origin("", picture))

    def _corrected(self, texts: Texts, target: Target, picture: str) -> Texts:
        if self.renew and _lost_its_words(target, picture):
            return target.noted(without_theirs(texts))
        is_ours = isinstance(target.place, XmpSidecar) and (target.texts.xmp is None or target.mark.created)
        if is_ours and not (target.texts.caption or DESCRIPTION in target.mark.wrote) and target.own_words:
            return target.captioned(texts, target.own_words, target.own_words, "")  # or it would hide those
        if not (self._follows(target, picture) and (caption := target.correction)):
            return texts
        new = following(without_appended(texts), caption, caption, caption.removeprefix(target.mark.prefix))
        return texts if new == texts else target.noted(new)
