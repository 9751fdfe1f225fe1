"""What the check sees in one photo, and its judgement of any text about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import regex

from .lexicon import COLOURS, Claim, Lexicon
from .usage import Usage

BLANKS = ("A black picture.", "A blank picture.", "A blurred picture.")
_UNSEEN_COLOUR = 0.4  # nearly every photo has some white, which doesn't make it "on a white background"
_FRUIT = regex.compile(r"(?i).{0,3}oranges|an orange\b(?! background| and white)")


class Judged(NamedTuple):
    claim: Claim
    chance: float | None  # None for a word that the check doesn't know, such as a name


class Language(NamedTuple):
    """What is the same for every photo."""

    lexicon: Lexicon
    usage: Usage
    rarity: Sequence[float]  # for each word, from 0 for the commonest to 1


@dataclass
class Sight:
    language: Language
    true: np.ndarray  # (words,): the chance that each is true of the photo
    subject: np.ndarray  # (words,): the chance that each names its main subject
    colours: np.ndarray  # (shortlist, colours): the chance that a thing has each colour
    shortlist: Mapping[int, int]  # from a word's row to its place in `colours`
    similar: Sequence[Sequence[str]]  # the captions of the nearest written scenes
    blank: str | None  # the caption of a picture with nothing in it
    cells: np.ndarray | None = None  # (cells, words): how well each cell of the grid shows each word, as logits
    granted: dict[str, float] = field(default_factory=dict)  # chances from elsewhere, as for words that were taught
    asked_for: frozenset[str] = frozenset()  # words that stay in a caption, true or not
    has_lenders: bool = False  # whether entries of the memory are close enough to lend their words
    is_taught: bool = False  # whether this very photo is in the memory

    @property
    def lexicon(self) -> Lexicon:
        return self.language.lexicon

    def words_of(self, text: str) -> frozenset[str]:
        return frozenset(claim.text for claim in self.lexicon.claims(text))

    def with_granted(self) -> np.ndarray:
        """`true`, raised to the granted chances."""
        chances = self.true.copy()
        for word, chance in self.granted.items():
            if (row := self.lexicon.row_of(word)) is not None:
                chances[row] = max(chances[row], chance)
        return chances

    def judge(self, text: str) -> list[Judged]:
        claims = self.lexicon.claims(text)
        if text == self.blank:
            return [Judged(claim, 1.0) for claim in claims]
        return [Judged(claim, self._chance(text, claims, at)) for at, claim in enumerate(claims)]

    def _chance(self, text: str, claims: Sequence[Claim], at: int) -> float | None:
        claim = claims[at]
        if claim.row is None:
            return self.granted.get(claim.text)
        chance = float(self.true[claim.row])
        if (owner := self.lexicon.owner_of_colour(text, claims, at)) is not None and owner in self.shortlist:
            chance = float(self.colours[self.shortlist[owner], COLOURS.index(self.lexicon.terms[claim.row])])
        elif self.lexicon.is_colour(claim) and not _FRUIT.match(text, max(0, claim.start - 3)):
            chance = min(chance, _UNSEEN_COLOUR)
        return max(chance, self.granted.get(claim.text, 0.0))
