"""The words that the check can judge, and finding them in a text."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from ..text.kinds import terms
from ..text.noun_phrases import BETWEEN_PHRASES

COLOURS = (
    "black",
    "white",
    "gray",
    "silver",
    "brown",
    "tan",
    "gold",
    "red",
    "orange",
    "yellow",
    "green",
    "blue",
    "purple",
    "pink",
)
COUNTS = terms("two three four five six seven eight nine ten several many")
# They frame or place what a caption names, and claim nothing by themselves.
FRAMES = terms("""
    group bunch couple pair piece lot lots set kind type few front top side middle center background foreground
    distance area view closeup close-up picture photo photograph image shot one
""")
_SILENT = (
    (BETWEEN_PHRASES - {"asleep", "indoors", "outdoors"}) | (FRAMES - {"group", "couple"}) | terms("very filled made s")
)
_IRREGULAR = {"men": "man", "women": "woman", "children": "child", "feet": "foot", "teeth": "tooth", "geese": "goose"}
_IRREGULAR |= {"mice": "mouse", "leaves": "leaf", "shelves": "shelf", "knives": "knife", "wolves": "wolf"}
_IRREGULAR |= {"calves": "calf", "loaves": "loaf", "cacti": "cactus", "lies": "lying", "people": "person"}
_PLURALS = {single: plural for plural, single in _IRREGULAR.items()} | {
    word: word for word in ("sheep", "deer", "fish", "aircraft", "moose", "bison")
}
_LONGEST_TERM = 3  # in words
_WORD = regex.compile(r"(?i:close-up)|\w+")
_JOINT = regex.compile(r"[ -]?")


class Claim(NamedTuple):
    """A word or a compound that says something of the photo."""

    text: str  # in lower case
    start: int  # in characters
    end: int
    row: int | None  # in the lexicon, if it is there


def base_forms(word: str) -> Iterator[str]:
    """What it may be the plural of, and for a verb such as "sits", its form with -ing."""
    if word in _IRREGULAR:
        yield _IRREGULAR[word]
    elif word.endswith("s") and not word.endswith("ss") and len(word) > 3:
        stems = [word[:-1], word.removesuffix("es"), *([word[:-3] + "y"] if word.endswith("ies") else ())]
        yield from stems
        yield from (stems[0] + "ing", stems[0] + stems[0][-1] + "ing", stems[1] + "ing")


def plural_of(noun: str) -> str:
    if noun in _PLURALS:
        return _PLURALS[noun]
    if regex.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


class Lexicon:
    """Words that mean the same share a row. `broader` has each row's broader word, as "bird" for "heron", or -1."""

    def __init__(self, words: Sequence[Sequence[str]], broader: Sequence[int]) -> None:
        self.words, self.broader = words, broader
        self.terms = [own[0] for own in words]
        self.rows: Mapping[str, int] = {word: row for row, own in enumerate(words) for word in own}
        self._beginnings = {word.split()[0] for word in self.rows if " " in word}
        self.claims = lru_cache(maxsize=1 << 14)(self._claims)

    def __len__(self) -> int:
        return len(self.terms)

    def row_of(self, term: str) -> int | None:
        if term in self.rows:
            return self.rows[term]
        first, space, last = term.rpartition(" ")
        return next((self.rows[form] for base in base_forms(last) if (form := first + space + base) in self.rows), None)

    def lineage(self, row: int) -> Iterator[int]:
        """The row, and those of its ever broader words."""
        while row >= 0:
            yield row
            row = self.broader[row]

    def _claims(self, text: str) -> list[Claim]:
        """The longest term wins, so "hot dog" claims no dog."""
        found = list(_WORD.finditer(text))
        words, claims, at = [word[0].lower() for word in found], [], 0
        while at < len(found):
            size = 1
            for count in range(2, _LONGEST_TERM + 1) if words[at] in self._beginnings else ():
                last = at + count - 1
                if last >= len(found) or not _JOINT.fullmatch(text, found[last - 1].end(), found[last].start()):
                    break
                size = count if self.row_of(" ".join(words[at : last + 1])) is not None else size
            if (term := " ".join(words[at : at + size])) not in _SILENT:
                meaning = "two" if words[at : at + 2] == ["couple", "of"] else term
                claims.append(Claim(term, found[at].start(), found[at + size - 1].end(), self.row_of(meaning)))
            at += size
        return claims

    def is_colour(self, claim: Claim) -> bool:
        return claim.row is not None and self.terms[claim.row] in COLOURS

    def owner_of_colour(self, text: str, claims: Sequence[Claim], at: int) -> int | None:
        """The row of the thing that this claim gives a colour: "cat" in "a black and white cat sleeping"."""
        owner = None
        for last, claim in itertools.pairwise(claims[at:] if self.is_colour(claims[at]) else ()):
            joints = ("", "-", ",", "and", ", and") if self.is_colour(claim) and owner is None else ("", "-")
            is_verb = owner is not None and claim.text.endswith(("ing", "ed"))
            if text[last.end : claim.start].strip() not in joints or is_verb:
                break
            owner = owner if self.is_colour(claim) or claim.row is None else claim.row
        return owner
