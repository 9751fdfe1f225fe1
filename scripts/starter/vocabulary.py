"""Chooses the check's words, and says which of them mean the same and which are broader."""

from collections import Counter
from collections.abc import Iterable, Sequence

from neighbourcap.checking.lexicon import COLOURS, COUNTS, Lexicon, base_forms
from neighbourcap.text.keywords import general_keywords

from .scenes import TEXT, Scene, lines_of

_FEWEST_IN_COCO, _FEWEST_WRITTEN = 30, 2


def _relations() -> tuple[dict[str, str], list[list[str]]]:
    lines = lines_of(TEXT / "broader.txt")
    middle = lines.index("[same]")
    broader = {word: keyword.kind for word, keyword in general_keywords().items() if keyword.kind != word}
    for head, _, listed in (line.partition(": ") for line in lines[1:middle]):
        broader |= dict.fromkeys(listed.split(", "), head)
    return broader, [line.split(", ") for line in lines[middle + 1 :]]


def _frequent(texts: Iterable[str], fewest: int) -> set[str]:
    counts = Counter(claim.text for text in texts for claim in Lexicon([], []).claims(text))
    return {word for word, count in counts.items() if count >= fewest and word.isalpha() and len(word) > 1}


def make_lexicon(coco_captions: Iterable[str], scenes: Sequence[Scene]) -> Lexicon:
    broader, same = _relations()
    written = (text for scene in scenes for text in {scene.description, *scene.captions, *scene.also_true})
    listed = {*general_keywords(), *broader, *broader.values(), *COLOURS, *COUNTS, *(w for own in same for w in own)}
    found = _frequent(coco_captions, _FEWEST_IN_COCO) | _frequent(written, _FEWEST_WRITTEN)
    found -= {word for word in found if any(base in found or base in listed for base in base_forms(word))}
    words = same + [[word] for word in sorted((listed | found) - {word for own in same for word in own})]
    rows = {word: row for row, own in enumerate(words) for word in own}
    lexicon = Lexicon(words, parents := [-1] * len(words))
    for word, head in broader.items():  # but an orange sky is no fruit
        if word not in COLOURS and parents[rows[word]] < 0 and rows[word] not in lexicon.lineage(rows[head]):
            parents[rows[word]] = rows[head]
    return lexicon
