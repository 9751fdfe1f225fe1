"""A photo's keywords: the nouns that pass the check, beginning with those that name its subject."""

from collections.abc import Callable, Mapping

from .lexicon import COLOURS
from .sight import Sight

LISTED_FROM, MOST_LISTED = 0.75, 5
_ADDED_FROM = 0.4


def added_keywords(sight: Sight, shares: Mapping[str, float]) -> dict[str, float]:
    """The check doesn't know a keyword that a user added, so its share of the photo among all keywords decides."""
    unknown = (word for word in shares if sight.lexicon.row_of(word) is None)
    return {word: shares[word] for word in unknown if shares[word] >= _ADDED_FROM}


def keywords_of(sight: Sight, shares: Mapping[str, float], is_offered: Callable[[str], bool]) -> dict[str, float]:
    """Each with its chance. `shares` are those of the model's own best keywords."""
    chances, listed = sight.with_granted(), added_keywords(sight, shares)
    passing = [] if sight.blank else [row for row in sight.shortlist if chances[row] >= LISTED_FROM]
    # An orange cat isn't filed under oranges.
    passing = [row for row in passing if sight.lexicon.terms[row] not in COLOURS or sight.subject[row] >= LISTED_FROM]
    for row in sorted(passing, key=lambda row: -sight.subject[row] * (0.5 + sight.language.rarity[row])):
        if len(listed) < MOST_LISTED and (word := next(filter(is_offered, sight.lexicon.words[row]), None)):
            listed[word] = float(chances[row])
    return listed
