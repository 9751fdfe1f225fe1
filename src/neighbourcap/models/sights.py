"""What the check of words sees in a batch of photos, together with what the user has taught or asked for."""

from collections import Counter
from collections.abc import Sequence

from ..checking.sight import Sight
from ..memory.retriever import Retrieved

_TAUGHT = 0.9  # the chance of a word that several close entries of the memory have, or of a recognised name's kind


def add_knowledge(sight: Sight, found: Retrieved | None, wanted: Sequence[str], trusted: Sequence[str]) -> None:
    """A caption may hold the `wanted` words whatever the photo shows. `trusted` words belong to a model's style."""
    sight.asked_for = sight.words_of(", ".join([*wanted, *trusted]))
    sight.granted = dict.fromkeys(trusted, 1.0)
    if found is None:
        return
    lent = Counter(word for entry in found.lenders for word in sight.words_of(". ".join(entry.captions)))
    sight.has_lenders = bool(lent)
    sight.granted = {word: _TAUGHT for word, count in lent.items() if count > 1} | sight.granted
    for row in (sight.lexicon.row_of(each.name.kind or "") for each in found.names):
        if row is not None:
            sight.true[row], sight.subject[row] = (max(own[row], _TAUGHT) for own in (sight.true, sight.subject))
    sight.granted |= {word: 1.0 for each in found.names for word in sight.words_of(each.name.text)}
    if found.same_photo is not None and found.same_photo.captions:
        sight.is_taught = True
        sight.granted |= dict.fromkeys(sight.words_of(found.same_photo.captions[-1]), 1.0)
