"""Signs of a degenerate model that scores against references don't show."""

from collections.abc import Sequence

from ..text.words import caption_words

# English words that need something after them.
_NEVER_LAST = frozenset(
    {"a", "an", "the", "and", "or", "but", "of", "with", "at", "to", "for", "from", "into", "onto"}
    | {"its", "their", "my", "your", "our", "while", "as", "than", "whose", "is", "are", "next", "toward", "towards"}
)
# "sits on" dangles and "looks on" doesn't, so these count unless a verb or garment shows them to be particles.
_PARTICLE_AFTER = {
    "on": frozenset(
        {"look", "looks", "looking", "looked", "watch", "watches", "watching", "turned", "switched", "going"}
        | {"hold", "holds", "holding", "hang", "hangs", "hanging", "him", "her", "them", "it"}
        | {"light", "lights", "headlights", "tv", "television", "clothes", "glasses", "sunglasses", "goggles"}
    ),
    "in": frozenset(
        {"look", "looks", "looking", "jump", "jumps", "jumping", "dive", "dives", "diving", "come", "comes"}
        | {"coming", "roll", "rolls", "rolling", "lean", "leans", "leaning", "plugged", "tucked", "zoomed"}
    ),
}
_OWNERS = frozenset({"with", "has", "have", "having", "wearing", "wears"})
_LONGEST_OWNED = 4


def _dangles(words: list[str]) -> bool:
    if not words:
        return False
    last, before = words[-1].rstrip("."), words[:-1]  # PTB takes "a." for an initial
    if last == "by":  # "surrounded by", but not "runs by"
        return not before or before[-1].endswith("ed")
    if last not in _PARTICLE_AFTER:
        return last in _NEVER_LAST and before[-1:] != ["letter"]
    if not before:
        return True
    # "a man with a red hat on", but not "a man with a dog sitting on".
    is_worn = last == "on" and not _OWNERS.isdisjoint(before[-_LONGEST_OWNED:]) and not before[-1].endswith("ing")
    return not is_worn and before[-1] not in _PARTICLE_AFTER[last]


def dangling_share(captions: Sequence[str]) -> float:
    """The share, from 0 to 1, of captions that break off on an English word such as "a", "with" or "and"."""
    return sum(_dangles(caption_words(caption)) for caption in captions) / max(len(captions), 1)
