"""Keywords that a person added or removed on the review page. The mark notes them, so that a renewal follows them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..photos.metadata.fields import HIERARCHY, IPTC_KEYWORDS, SUBJECT, TAGS_LIST, readable
from ..photos.metadata.mark import Mark
from ..photos.metadata.texts import Texts
from .merging import marked, removed_keywords, with_our_keywords
from .photo import Target
from .xmp_sidecar import XmpSidecar


class KeywordEdits(NamedTuple):
    added: Sequence[str] = ()
    declined: Sequence[str] = ()  # the model's
    deleted: Sequence[str] = ()  # a person's, as which they come back in an undo

    def applied_to(self, keywords: Iterable[str]) -> list[str]:
        return without(distinct([*keywords, *self.added]), [*self.declined, *self.deleted])


NO_EDITS = KeywordEdits()


class Keywords(NamedTuple):
    """What a photo's files hold."""

    own: Sequence[str] = ()  # by a person or another program
    ours: Sequence[str] = ()
    declined: Sequence[str] = ()


def keywords_in(targets: Sequence[Target]) -> Keywords:
    own, ours, declined = list[str](), list[str](), list[str]()
    for target in targets:
        is_first = isinstance(target.place, XmpSidecar) and SUBJECT not in target.texts.lists
        for texts in (target.texts, *(target.others if is_first else ())):
            mark = texts.mark or Mark()
            for word in (readable(word) for name in (SUBJECT, IPTC_KEYWORDS) for word in texts.lists.get(name, ())):
                (ours if word in mark.keywords and word not in mark.chosen else own).append(word)
            declined += removed_keywords(texts)
    return Keywords(distinct(own), distinct(ours), distinct(declined))


def with_edited_keywords(texts: Texts, old: KeywordEdits, new: KeywordEdits) -> Texts:
    """From one state of the edits to another. What `old` did already isn't done again, since a person may disagree."""
    if old == new:
        return texts
    mark = texts.mark or Mark()
    added, refused = without(new.added, old.added), [*new.declined, *new.deleted]
    removed = [*without(refused, [*old.declined, *old.deleted]), *without(old.added, new.added)]
    theirs_again, ours_again = (without(words, refused) for words in (old.deleted, old.declined))
    for path in (path for name in (HIERARCHY, TAGS_LIST) for path in texts.lists.get(name, ())):
        if (leaf := path.replace("/", "|").rpartition("|")[2]) != path and not without([leaf], removed):
            raise ValueError(
                f"“{leaf}” is part of its keyword tree, as {path}. Remove it in the program that keeps that"
            )
    lists = {name: tuple(without(words, removed)) for name, words in texts.lists.items()}
    if theirs_again:
        lists[SUBJECT] = tuple(distinct([*lists.get(SUBJECT, ()), *theirs_again]))
    edited = marked(
        replace(texts, lists={name: words for name, words in lists.items() if words or name in mark.copied_keywords}),
        keywords=tuple(without(mark.keywords, removed)),
        spared=tuple(without(mark.spared, removed)),
        chosen=tuple(distinct([*without(mark.chosen, removed), *added])),
        declined=tuple(without(distinct([*mark.declined, *refused]), [*added, *theirs_again, *ours_again])),
    )
    kept = without(mark.keywords, removed)
    return with_our_keywords(edited, [*kept, *(ours_again if mark.keywords_origin else ())], ())


def distinct(words: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for word in filter(None, words):
        first.setdefault(word.casefold(), word)
    return list(first.values())


def without(words: Iterable[str], others: Iterable[str]) -> list[str]:
    folded = {word.casefold() for word in others}
    return [word for word in words if readable(word).casefold() not in folded]
