"""Of all that the drafts can become, the caption that is likeliest to be true and to name the subject."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .lexicon import FRAMES, base_forms
from .mending import alone, as_likeness, mended, shortened, tidied, with_subject
from .sight import Sight

# These were chosen on validation photos. A surely true caption that names the subject is worth about 1.
WORD_WORTH, RARITY_WORTH = 0.36, 0.35  # of one more true word, and what its rarity adds
SUBJECT_RARITY_WORTH = 1.2  # so that a heron isn't called an animal merely because that is safer
LATER_DRAFT, BORROWED, CHANGED = 0.02, 0.34, 0.15  # what a caption loses for not being the writer's own first choice
UNSEEN_PLURAL = 0.4
MOST_WORDS, BORROWED_SCENES = 6, 6
_MENDED_BELOW = 0.5
_MISSPELLED = 0.2
_BEINGS, _BEING_FROM, _WITHOUT_THE_BEING = ("person", "animal"), 0.8, 0.6


def worth(text: str, sight: Sight, unknown: float) -> float:
    """A word that the check doesn't know multiplies it by `unknown`."""
    lexicon, rarity = sight.lexicon, sight.language.rarity
    is_true, is_sound, named, told = 1.0, sight.language.usage.soundness(text), 0.0, dict[int, float]()
    for claim, chance in sight.judge(text):
        if claim.row is None or chance is None:
            is_sound *= unknown if chance is None else chance
        elif claim.row not in told:
            is_true, named = is_true * chance, max(named, _naming(sight, claim.row))
            own = chance * (WORD_WORTH + RARITY_WORTH * rarity[claim.row] * chance)
            told[claim.row] = 0 if claim.text in FRAMES else own
    # People look for their family and their pets, and not for the snow that those stand in.
    beings = {row for word in _BEINGS if sight.subject[row := lexicon.rows[word]] >= _BEING_FROM}
    has_being = not beings or any(beings.intersection(lexicon.lineage(row)) for row in told)
    value = is_true * named + sum(sorted(told.values())[-MOST_WORDS:])
    return value * is_sound * (1 if has_being else _WITHOUT_THE_BEING)


def _naming(sight: Sight, row: int) -> float:
    """How well a word names the subject, if it is true."""
    is_subject = min(1.0, float(sight.subject[row] / sight.true[row]))
    return is_subject * (1 + SUBJECT_RARITY_WORTH * (sight.language.rarity[row] - 0.5))


def _has_new_plural(text: str, seen: set[str], sight: Sight) -> bool:
    """Whether it has several of a thing that the drafts have one of."""
    return any(word not in seen and not seen.isdisjoint(base_forms(word)) for word in sight.words_of(text))


def best_captions(drafts: Sequence[str], sight: Sight, borrows: bool, allows: Callable[[str], bool]) -> list[str]:
    """The best first. `drafts` are in the writer's own order. It `borrows` from the check's written scenes."""
    sources = [(tidied(text), LATER_DRAFT * rank) for rank, text in enumerate(drafts)]
    subject = max(np.argsort(-sight.subject)[:5].tolist(), key=lambda row: sight.true[row] * _naming(sight, row))
    if borrows:
        # Another scene's caption says nothing of how many things this photo has.
        seen = {word for text in drafts for word in sight.words_of(text)}
        for text in (text for own in sight.similar[:BORROWED_SCENES] for text in own):
            sources.append((text, BORROWED + UNSEEN_PLURAL * _has_new_plural(text, seen, sight)))
        sources.append((alone(sight.lexicon.terms[subject]), BORROWED))
    losses: dict[str, float] = {}
    for source, loss in sources:
        versions = {source, mended(source, sight, _MENDED_BELOW)}
        for version in versions | {with_subject(text, subject, sight) for text in versions if borrows}:
            for cut in shortened(version):
                text = as_likeness(cut, sight)
                losses[text] = min(losses.get(text, math.inf), loss + CHANGED * (cut != source))
    # A writer that borrows learned the check's own words, so any other is a slip. Others have words of their own.
    unknown = _MISSPELLED if borrows else 1.0
    return sorted(filter(allows, losses), key=lambda text: (losses[text] - worth(text, sight, unknown), text))
