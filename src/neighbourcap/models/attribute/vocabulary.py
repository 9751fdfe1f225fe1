"""The attribute vocabulary: the frequent words of the training captions that say something about an image."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...errors import unknown_choice
from ...text.tokenizers import SpecialTokens
from ...text.words import FUNCTION_WORDS, caption_words

SPECIAL = SpecialTokens()  # a sequence of attributes has ids of its own, whatever the tokenizer
FIRST_ATTRIBUTE_ID = SPECIAL.end + 1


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


def attribute_scores(
    vocabulary: AttributeVocabulary, predicted: Mapping[str, Sequence[str]], references: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """In percent, over all (image, attribute) pairs. An attribute is true if any reference has the word."""
    true = {image: set(map(vocabulary.word, vocabulary.ids_in(references[image]))) for image in predicted}
    true_count = sum(map(len, true.values()))
    hits = sum(len(true[image].intersection(words)) for image, words in predicted.items())
    guesses = sum(map(len, predicted.values()))
    # The baseline gives every image the most frequent attributes, as many as serves it best.
    baseline, baseline_hits = 0.0, 0
    for count, word in enumerate(vocabulary.words[:100], start=1):
        baseline_hits += sum(word in words for words in true.values())
        baseline = max(baseline, 200 * baseline_hits / (count * len(true) + true_count))
    return {
        "attribute_precision": 100 * hits / max(guesses, 1),
        "attribute_recall": 100 * hits / max(true_count, 1),
        "attribute_f1": 200 * hits / max(guesses + true_count, 1),
        "attribute_f1_of_most_frequent": baseline,
    }
