"""What the captions that were added to a memory may say of other photos.

One photo's caption is a correction, and is true of that photo alone. A word that several like photos have is a lesson.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import regex

from ..text.kinds import is_known
from ..text.noun_phrases import BETWEEN_PHRASES, noun_phrases
from ..text.words import caption_words
from .segment import MemoryEntry
from .sharing import is_correction

AGREEING, AGREEING_ON_A_NAME = 3, 5  # photos; a name such as "Paris" is more often true of its own photo alone
NEAR, LIKE = 0.5, 0.69  # an agreeing photo's likeness, and the mean of the best two
_SHARE_OF_NEAR, _SHARPNESS = 0.3, 50.0


@dataclass(frozen=True)
class Lessons:
    nearby: Sequence[str] = ()  # the captions of all added photos that are like this one, the nearest first
    offered: Sequence[str] = ()  # those of the nearest few, whose words were put to the vote
    agreed: dict[str, float] = field(default_factory=dict)  # each word that won, with 1 if the nearest photos have it

    def is_agreed(self, caption: str) -> bool:
        return bool(self.agreed) and content_words(caption) <= self.agreed.keys()


def lessons_of(entries: Sequence[MemoryEntry], likeness: np.ndarray, may_vote: Sequence[bool]) -> Lessons:
    """`entries` are added photos."""
    near = [at for at in np.argsort(-likeness).tolist() if likeness[at] >= NEAR]
    nearby = [text for at in near if likeness[at] >= LIKE for text in entries[at].captions]
    voters = [at for at in near if may_vote[at] and not _is_personal(entries[at])]
    if len(voters) < AGREEING:
        return Lessons(nearby)
    words = {at: frozenset[str]().union(*map(content_words, entries[at].captions)) for at in voters}
    offered, agreed = [text for at in voters[:AGREEING] for text in entries[at].captions], {}
    names = frozenset[str]().union(*map(_names_in, offered))
    for word in sorted(content_words(" ".join(offered))):
        own = likeness[[at for at in voters if word in words[at]]]
        fewest = max(AGREEING_ON_A_NAME if word in names else AGREEING, _SHARE_OF_NEAR * len(near))
        if len(own) >= fewest and own[:2].mean() >= LIKE:
            agreed[word] = float(np.exp(_SHARPNESS * (own[:2].mean() - likeness[voters[:2]].mean())))
    return Lessons(nearby, offered, agreed)


def _is_personal(entry: MemoryEntry) -> bool:
    """A correction from the review page, or a caption in which "someone" stands for a tagged person."""
    return is_correction(entry.image_id, entry.digest) or "omeone" in " ".join(entry.captions)


@lru_cache(maxsize=1 << 12)
def content_words(caption: str) -> frozenset[str]:
    """In lower case, and without a plural's ending, so that "tank" and "tanks" agree."""
    words = (word for word in caption_words(caption) if word not in BETWEEN_PHRASES)
    return frozenset(regex.sub(r"(?<=\w{2}[^s])s$", "", word) for word in words)


@lru_cache(maxsize=1 << 12)
def _names_in(caption: str) -> frozenset[str]:
    """The capitalised words that stand without an article."""
    counted = [range(each.start, each.end) for each in noun_phrases(caption) if each.determiner]
    words = (word for word in regex.finditer(r"\b\p{Lu}\w+", caption) if word.start() or not is_known(word[0].lower()))
    return content_words(" ".join(word[0] for word in words if all(word.start() not in span for span in counted)))
