"""Whether a caption joins its words as captions do. Each word of "A tent with a night" may be true of a photo."""

import itertools
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from ..text.noun_phrases import BETWEEN_PHRASES, noun_phrases
from .lexicon import FRAMES, Lexicon, base_forms

ANY, ANYHOW = -1, "*"  # in place of a row, and of the words between two nouns
# How sound a link is that captions have with a broader subject, only with other nouns, or not at all.
_WITH_BROADER, _WITH_OTHERS, _UNHEARD_OF = 0.95, 0.8, 0.3
_SAID_TWICE, _FURTHER_LINK = 0.4, 0.92
_DROPPED = regex.compile(r"\b(?:a|an|the|some|is|are)\b|[^\w ]")


class Link(NamedTuple):
    """In "A dog running on a beach" they are (dog, running) and (dog, on, beach)."""

    subjects: tuple[int, ...]  # rows of the lexicon: the noun before it, and the caption's first
    words: str
    object: int | None

    def key(self, subject: int) -> int:
        return zlib.crc32(f"{subject} {self.words} {self.object}".encode()) >> 1


def nouns_and_links(lexicon: Lexicon, text: str) -> tuple[list[int], list[Link]]:
    heads = {claim.end: claim.row for claim in lexicon.claims(text)}
    nouns, links, subjects, end = list[int](), list[Link](), tuple[int, ...](), 0
    for phrase in (*(each for each in noun_phrases(text) if each.words[-1] not in FRAMES), None):
        between = _DROPPED.sub("", text[end : phrase.start if phrase else len(text)].lower()).split()
        if subjects and between and between[0] not in BETWEEN_PHRASES and between[0] not in FRAMES:
            links.append(Link(subjects, between[0], None))
            between = between[1:] or between * bool(phrase)
        row = heads.get(phrase.end) if phrase else None
        if phrase and row is not None:
            if between and (subjects or not end):
                article = " a" * (phrase.determiner in ("a", "an"))
                links.append(Link(subjects or (ANY,), " ".join(between) + article, row))
            nouns.append(row)
        elif not phrase and between and subjects:
            links.append(Link(subjects, " ".join(between), None))
        subjects, end = () if row is None else (row, nouns[0]), phrase.end if phrase else end
    return nouns, links


class Usage:
    """`keys` are those of the links that the training captions have, under the subject and its broader words."""

    def __init__(self, lexicon: Lexicon, keys: Iterable[int]) -> None:
        self._lexicon, self._keys = lexicon, frozenset(keys)
        self.soundness = lru_cache(maxsize=1 << 14)(self._soundness)

    def _soundness(self, text: str) -> float:
        """From 0 to 1."""
        nouns, links = nouns_and_links(self._lexicon, text)
        # Nothing checks how two things relate, so each further relation is a further risk.
        value = _FURTHER_LINK ** max(0, len(nouns) - 2)
        for link in links:
            value *= max(self._usual(link, subject) for subject in link.subjects)
        return value * (_SAID_TWICE if self._repeats_itself(text, nouns) else 1)

    def _usual(self, link: Link, subject: int) -> float:
        """The narrowest word for the subject that captions join to this object at all decides."""
        rows = [ANY] if subject == ANY else list(self._lexicon.lineage(subject))
        for row in rows:
            if link.key(row) in self._keys:
                return 1.0 if row == subject or link.object is None else _WITH_BROADER
            if link._replace(words=ANYHOW).key(row) in self._keys:
                return _UNHEARD_OF
        loosely = [link.key(ANY), *map(link._replace(object=ANY).key, rows)]
        return _UNHEARD_OF if self._keys.isdisjoint(loosely) else _WITH_OTHERS

    def _repeats_itself(self, text: str, nouns: list[int]) -> bool:
        """As "a squirrel on an animal", "a flower with flowers" and "a lizard iguana" do."""
        lexicon = self._lexicon
        singular = [lexicon.rows.get(next(base_forms(lexicon.terms[row]), ""), row) for row in nouns]
        is_twice = any(one in lexicon.lineage(other) for one, other in itertools.permutations(singular, 2))
        return is_twice or any(
            second.start == first.end + 1 and second.row is not None and first.row in set(lexicon.lineage(second.row))
            for first, second in itertools.pairwise(lexicon.claims(text))
        )


def keys_of(lexicon: Lexicon, link: Link) -> Iterator[int]:
    for subject in link.subjects:
        yield from map(link.key, lexicon.lineage(subject) if subject != ANY else [subject])
