"""Finding photos by what their owner has said of them: tagged people, captions and keywords."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import regex

from ..photos.metadata.labels import Labels
from ..text.kinds import is_known, singular
from ..text.noun_phrases import ADJECTIVES, BETWEEN_PHRASES
from ..text.words import FUNCTION_WORDS
from .search_query import read_query

_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"  # these scripts put no space between words
_ACCENTS = dict.fromkeys(range(0x300, 0x370))


class _Person(NamedTuple):
    text: str
    kind: str = "person"


class OwnWords:
    """Photos are known by their place in `labels`."""

    def __init__(self, labels: Sequence[Labels]) -> None:
        said = ((*each.people.names, *each.captions, *each.keywords) for each in labels)
        self._texts = {row: _folded("\n".join(texts)) for row, texts in enumerate(said) if texts}
        self._tagged = defaultdict[str, set[int]](set)  # by whole name and by first name
        for row, each in enumerate(labels):
            for name in (form for whole in each.people.names for form in _forms(whole)):
                self._tagged[name].add(row)

    def people_in(self, query: str, taught: Collection[str]) -> tuple[set[int] | None, str]:
        """The photos of all the tagged people that a query names, or None, and what else it asks for.

        A person who is named after an everyday word, as Rose is, must be typed with a capital.
        """
        folded, others = query.casefold(), set(map(str.casefold, taught))
        names = (name for name in self._tagged if name in folded and name not in others)
        asked = [_Person(name) for name in names if not (_is_everyday(name) and name in query)]
        if not asked or not (read := read_query(query, cast(Any, asked))).names:
            return None, query
        photos = [self._tagged[each.text] | self.holding(each.text, {}) for each in read.names]
        return set.intersection(*photos), read.words

    def holding(self, query: str, more: Mapping[int, Sequence[str]]) -> set[int]:
        """The photos whose texts, with any `more`, have every word of the query, in the singular or the plural."""
        typed = regex.findall(r"\w+", _folded(query).replace("'s", ""))
        words = [word for word in typed if word not in FUNCTION_WORDS] or typed
        texts = self._texts | {
            row: "\n".join([self._texts.get(row, ""), *map(_cached, own)]) for row, own in more.items()
        }
        for word in words:
            stem = singular(word) or word
            forms = regex.compile(rf"(?V1)(?<!{_LETTER})(?:{stem}(?:e?s)?|{stem.removesuffix('y')}ies)(?!{_LETTER})")
            start = stem.removesuffix("y")
            texts = {row: text for row, text in texts.items() if start in text and forms.search(text)}
        return set(texts) if words else set()


@lru_cache(maxsize=4096)
def _forms(name: str) -> set[str]:
    first = regex.search(r"\w[\w-]+", name.rpartition(",")[2])  # also of "Roe, Anna"
    return {name.casefold(), *([first[0].casefold()] if first and first[0].lower() not in FUNCTION_WORDS else ())}


def _is_everyday(word: str) -> bool:
    return is_known(word) or word in ADJECTIVES or word in BETWEEN_PHRASES


def _folded(text: str) -> str:
    """Without case and accents."""
    if text.isascii():
        return text.lower()
    bare = unicodedata.normalize("NFKD", text.casefold().replace("\u2019", "'")).translate(_ACCENTS)
    return unicodedata.normalize("NFC", bare)


_cached = lru_cache(maxsize=2**16)(_folded)
