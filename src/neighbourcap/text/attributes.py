"""The attribute vocabulary: the frequent words of the training captions that say something about an image."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..errors import unknown_choice
from .tokenizers import EOS_ID
from .words import caption_words

FIRST_ATTRIBUTE_ID = EOS_ID + 1
# Spatial prepositions ("under", "front", "near") aren't listed: they describe the scene.
_FUNCTION_WORDS = """
    a an the this that these those some any each every another other such
    and or but nor so as if than then while when where who whom whose which what
    of to with for from by at in on about
    i you he she it we they me him her us them his hers its our their my your himself herself itself themselves
    is are was were be been being am has have had having do does did can could will would may might
    there here not no very also just 's n't 're
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def frequent_attributes(captions: Iterable[str], limit: int) -> list[str]:
    counts = Counter(word for caption in captions for word in caption_words(caption))
    words = [word for word in counts if word not in FUNCTION_WORDS and any(map(str.isalnum, word.strip("-")))]
    words = [word for word in words if not (word.startswith("-") and word.endswith("-"))]  # brackets: -lrb-
    return sorted(words, key=lambda word: (-counts[word], word))[:limit]


class AttributeVocabulary:
    """Ids rise as words get rarer, so sorting ids puts the most frequent attribute first."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: FIRST_ATTRIBUTE_ID + rank for rank, word in enumerate(words)}

    @property
    def size(self) -> int:
        return FIRST_ATTRIBUTE_ID + len(self.words)

    def word(self, attribute_id: int) -> str:
        return self.words[attribute_id - FIRST_ATTRIBUTE_ID]

    def ids(self, words: Iterable[str]) -> list[int]:
        names = [word.strip().lower() for word in words]
        for name in names:
            if name not in self._ids:
                raise unknown_choice("attribute", name, self._ids)
        return sorted({self._ids[name] for name in names})

    def ids_in(self, captions: Iterable[str]) -> list[int]:
        return sorted({self._ids[word] for text in captions for word in caption_words(text) if word in self._ids})
